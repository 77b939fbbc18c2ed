"""Arms other than the Panda profile, from loading to simulation."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml

import cml_robot as cml
from cml_robot.collision.checker import CollisionChecker
from cml_robot.geometry.distance_kernels import distances_to_points
from cml_robot.geometry.meshes import read_mesh
from cml_robot.geometry.poses import pose_matrix, transform
from cml_robot.reference.fitting import fit_reference
from cml_robot.robot.urdf import origin_pose, read_urdf
from cml_robot.scene.scene import Scene
from cml_robot.simulation.world import World

EXAMPLES = "example-robot-data/robots"
PUBLISHED = {
    "ur5e": ("ur5e/ur_description/urdf/ur5e.urdf", None, [0, -1.4, 1.4, -1.57, -1.57, 0]),
    "xarm7": (
        f"{EXAMPLES}/xarm_description/urdf/xarm7.urdf",
        f"{EXAMPLES}/xarm_description/srdf/xarm7.srdf",
        [0, 0, 0, 1.2, 0, 1.2, 0],
    ),
    "franka": (
        f"{EXAMPLES}/panda_description/urdf/panda.urdf",
        f"{EXAMPLES}/panda_description/srdf/panda.srdf",
        [0, -0.3, 0, -2, 0, 1.8, 0.8],
    ),
}


@pytest.fixture(scope="module", params=["iiwa", "xarm", *PUBLISHED])
def arm(request, tmp_path_factory):
    if request.param not in PUBLISHED:
        return cml.Robot.load(request.param)
    robots, folder = request.getfixturevalue("data_dir") / "robots", tmp_path_factory.mktemp("profile")
    urdf, srdf, home = PUBLISHED[request.param]
    bare = cml.Robot.load(robots / urdf)
    CollisionChecker(bare, Scene()).require_clear(bare.home, "at home")
    limits = {name: {"has_acceleration_limits": True, "max_acceleration": 4} for name in bare.joint_names}
    (folder / "joint_limits.yaml").write_text(yaml.safe_dump({"joint_limits": limits}))
    profile = {"urdf": str(robots / urdf), "home": home, "joint_limits": "joint_limits.yaml"}
    (folder / "arm.yaml").write_text(yaml.safe_dump(profile | ({"srdf": str(robots / srdf)} if srdf else {})))
    robot = cml.Robot.load(folder / "arm.yaml")
    assert (robot.limits.acceleration == 4).all()
    return robot


def test_kinematics_agree_with_pybullet(arm):
    world = World(arm, gui=False)
    for q in np.random.default_rng(0).uniform(arm.limits.lower, arm.limits.upper, (5, len(arm.home))):
        for name, value in zip(arm.joint_names, q, strict=True):
            world.resetJointState(world.arm, world.joints[name], value)
        for name, pose in zip(arm.link_names[1:], arm.link_poses(q)[1:], strict=True):
            state = world.getLinkState(world.arm, world.links[name], computeForwardKinematics=True)
            assert np.allclose(pose_matrix(*state[4:6]), pose, atol=1e-5)
    world.close()


def test_the_body_encloses_every_mesh(arm):
    checked = 0
    for index, link in enumerate(read_urdf(arm.profile).links):
        hulls = [hull for hull in arm.hulls if hull.link == index]
        for part in (part for part in link.collisions if hasattr(part.geometry, "filename")):
            vertices = np.vstack([v[np.unique(f)] for v, f in read_mesh(Path(part.geometry.filename))])
            points = transform(origin_pose(part.origin), vertices * (part.geometry.scale or 1))
            outside = [distances_to_points(np.array(h.vertices), points) - h.radius for h in hulls]
            assert np.min(outside, axis=0).max() <= 0
            checked += 1
    assert checked >= 7


def test_a_generated_swing_bends_round_a_ball_in_simulation(arm):
    times = np.linspace(0, 4, 80)
    positions = np.tile(arm.home, (len(times), 1))
    positions[:, 0] -= 0.9 * np.cos(np.pi * times / 4)
    reference = fit_reference(
        [cml.Demonstration(joint_names=arm.joint_names, times=times, positions=positions)]
    )
    ball = cml.Sphere(arm.tool_pose(arm.home)[:3, 3] - [0, 0, 0.03], 0.04, name="ball")
    with pytest.raises(cml.PlanningError, match="ball"):
        cml.certify(arm, cml.plan(cml.Task(arm, reference)).trajectory, Scene([ball]))
    plan = cml.plan(cml.Task(arm, reference, [ball]), budget=60)
    with cml.Simulator(arm, [ball]) as simulator:
        run = simulator.execute(plan)
    assert run.collisions == 0 and run.min_clearance + 1e-3 >= plan.certificate.clearance >= 0.01
    assert run.positions[-1] == pytest.approx(plan.trajectory.positions[-1], abs=1e-3)


def test_links_that_overlap_by_design_are_ignored_and_reported(mixed):
    assert not any("overlap" in note for note in mixed().notes)
    robot = mixed(('<box size="0.2 0.2 0.1"/>', '<box size="0.1 0.1 0.8"/>'))
    assert any(note.endswith("other: base and boom.") for note in robot.notes)
    CollisionChecker(robot, Scene()).require_clear(robot.home, "at home")


def test_a_folded_arm_is_refused_even_if_its_limits_allow_nothing_else(panda):
    folded = np.array([0, 0, 0, -1.57, 0, 0, 0])
    limits = {
        name: {"min_position": value - 0.01, "max_position": value + 0.01}
        for name, value in zip(panda.joint_names, folded, strict=True)
    }
    for robot in (panda, cml.Robot(replace(panda.profile, joint_limits=limits, home=None))):
        with pytest.raises(cml.PlanningError, match="panda_link5 collides with panda_"):
            CollisionChecker(robot, Scene()).require_clear(folded, "at the start")
