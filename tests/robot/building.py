"""Generated URDFs, a link at a time."""

import trimesh

from cml_robot.robot.profile import Profile
from cml_robot.robot.robot import Robot

# In mm: a bar along y, and two prongs along x that are 160 mm apart.
_PARTS = [([40, 240, 40], [0, 0, 0]), ([300, 40, 40], [170, 100, 0]), ([300, 40, 40], [170, -100, 0])]
FORK = trimesh.util.concatenate([trimesh.creation.box(size).apply_translation(at) for size, at in _PARTS])


def fork(folder, scale=0.001, height=0.1):
    """A collision element with the fork, mirrored, scaled and raised."""
    FORK.export(folder / "fork.stl")
    mesh = f'<mesh filename="{folder}/fork.stl" scale="{scale} {-scale} {scale}"/>'
    return f'<collision><origin xyz="0 0 {height}"/><geometry>{mesh}</geometry></collision>'


def box(size, at="0 0 0"):
    return f'<collision><origin xyz="{at}"/><geometry><box size="{size}"/></geometry></collision>'


def link(name, parent, at="0 0 0", body="", axis=None, span=(-3, 3), mimic=None):
    """A link and the joint above it, which is revolute if it has an axis."""
    motion = f'<axis xyz="{axis}"/><limit lower="{span[0]}" upper="{span[1]}" velocity="1" effort="1"/>'
    motion += f'<mimic joint="to_{mimic}" multiplier="-1"/>' if mimic else ""
    return (
        f'<link name="{name}">{body}</link><joint name="to_{name}" type="{"revolute" if axis else "fixed"}">'
        f'<parent link="{parent}"/><child link="{name}"/><origin xyz="{at}"/>{motion if axis else ""}</joint>'
    )


def build(*links, base="", folder=None, **profile):
    urdf = f'<robot name="cell"><link name="base">{base}</link>{"".join(links)}</robot>'
    return Robot(Profile("cell.urdf", urdf.encode(), folder, **profile))
