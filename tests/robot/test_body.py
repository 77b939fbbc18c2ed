from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from cml_robot.collision.checker import CollisionChecker
from cml_robot.errors import InputError, PlanningError
from cml_robot.geometry.poses import transform
from cml_robot.robot.body import SKIN
from cml_robot.scene.scene import Scene

DIRECTIONS = np.random.default_rng(0).normal(size=(3, 2000))
DIRECTIONS /= np.linalg.norm(DIRECTIONS, axis=0)
NO_BOOM = (
    '<collision><origin xyz="0.15 0 0" rpy="0 0 0"/>'
    '<geometry><box size="0.3 0.04 0.04"/></geometry></collision>',
    "",
)


def spare(robot, link, points):
    """How far the link's hulls, without their skin, stand beyond the points in each direction."""
    hulls = [hull for hull in robot.hulls if robot.link_names[hull.link] == link]
    extent = np.max([(hull.vertices @ DIRECTIONS).max(axis=0) + hull.radius for hull in hulls], axis=0)
    return extent - SKIN - (points @ DIRECTIONS).max(axis=0) + 1e-9


def test_hulls_enclose_the_pandas_meshes(panda):
    links = [link for link in ElementTree.parse(panda.urdf).findall("link") if link.findall("collision")]
    assert len(links) == 11
    for link in links:
        lines = Path(link.find("collision/geometry/mesh").get("filename")).read_text().splitlines()
        points = np.unique(
            [list(map(float, line.split()[1:4])) for line in lines if line[:2] == "v "], axis=0
        )
        for origin in link.findall("collision/origin"):
            xyz, rpy = (np.array(origin.get(key).split(), dtype=float) for key in ("xyz", "rpy"))
            points = Rotation.from_euler("xyz", rpy).apply(points) + xyz
        room = spare(panda, link.get("name"), points)
        assert room.min() >= 0 and room.max() < 0.0004


def test_a_cylinder_is_enclosed(mixed):
    angles = np.linspace(0, 7, 500)
    rims = np.c_[0.04 * np.cos(angles), 0.04 * np.sin(angles), np.resize([0, 0.3], 500)]
    assert spare(mixed(), "column", rims).min() >= 0


def test_a_scaled_mesh_is_enclosed_whatever_the_cache_holds(mixed, tmp_path, monkeypatch):
    monkeypatch.setenv("CML_ROBOT_CACHE", str(tmp_path / "cache"))
    edit = ('sphere radius="0.03"', 'mesh filename="palm.stl" scale="0.01 -0.02 0.03"')
    for radius in (1, 2, 2):
        ball = trimesh.creation.icosphere(3, radius).apply_translation([0, 1, 0])
        ball.export(tmp_path / "palm.stl")
        assert spare(mixed(edit), "palm", ball.vertices * [0.01, -0.02, 0.03]).min() > -1e-8
        if radius == 2:
            for path in (tmp_path / "cache").rglob("*.hulls"):
                path.write_bytes(path.read_bytes()[:-40])


@pytest.mark.parametrize(
    "edits",
    [
        [],
        [('lower="-0.06" upper="0"', 'lower="0" upper="0.06"')],  # a mimic's limits often have the wrong sign
        [
            (
                'upper="1.2" velocity="1" effort="1"/>',
                'upper="1.2" velocity="1" effort="1"/>'
                '<safety_controller k_velocity="1" soft_lower_limit="0.1" soft_upper_limit="0.2"/>',
            )
        ],
    ],
)
def test_a_free_gripper_is_covered_over_its_whole_travel(mixed, edits):
    free = mixed(*edits)
    for value in np.linspace(0, 1.2, 8):
        held = mixed(held_joints={"grip": float(value)})
        moves = np.linalg.solve(free.link_poses(free.home), held.link_poses(free.home))
        for hull in held.hulls[-2:]:
            assert (
                spare(free, free.link_names[hull.link], transform(moves[hull.link], hull.vertices)).min() >= 0
            )


def test_an_arm_joint_below_a_free_one_is_refused(mixed):
    with pytest.raises(InputError, match="right follows the arm but hangs from grip"):
        mixed(
            ('<parent link="palm"/><child link="right"/>', '<parent link="left"/><child link="right"/>'),
            ('mimic joint="grip"', 'mimic joint="lift"'),
            tool="tcp",
        )


def test_nothing_is_proved_of_a_link_without_geometry(mixed):
    with pytest.raises(PlanningError, match="boom of mixed has no collision geometry"):
        CollisionChecker(mixed(NO_BOOM), Scene())
    assert not mixed(NO_BOOM, links_without_geometry=["boom"]).missing_geometry
    assert mixed(("collision", "visual"), links_without_geometry=list(mixed().link_names)).missing_geometry


def test_self_pairs_leave_out_only_neighbours_and_what_is_asked(mixed, tmp_path):
    def pairs(robot):
        return {tuple(robot.link_names[robot.hulls[i].link] for i in pair) for pair in robot.self_pairs}

    every = pairs(mixed())
    assert len(every) == 14 and ("base", "boom") in every and ("base", "column") not in every
    assert {("rod", "left"), ("rod", "right")} <= every  # the wrist joins the rod to the palm alone
    (tmp_path / "mixed.srdf").write_text(
        '<robot><disable_collisions link1="boom" link2="base" reason="Default"/>'
        '<disable_collisions link1="base" link2="rod" reason="Never"/></robot>'
    )
    assert every - pairs(mixed(srdf="mixed.srdf")) == {("base", "boom")}
