import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

import cml_robot as cml
from cml_robot.collision.checker import CollisionChecker, clearances
from cml_robot.geometry.poses import transform
from cml_robot.geometry.shapes import Mesh
from cml_robot.reference.fitting import fit_reference
from cml_robot.scene.scene import Scene

ROD = cml.Cylinder((0, 0, 0.1), 0.01, 0.2, name="rod")


def distances(robot, obstacle):
    """At home: ours, and PyBullet's."""
    with cml.Simulator(robot, [obstacle]) as simulator:
        return clearances(robot, Scene([obstacle]), robot.home[None])[0], simulator.measure().clearance


def test_an_obstacle_that_only_a_held_rod_meets_is_avoided(panda):
    times = np.linspace(0, 4, 80)
    positions = np.tile(panda.home, (len(times), 1))
    positions[:, 0] -= 0.9 * np.cos(np.pi * times / 4)
    reference = fit_reference(
        [cml.Demonstration(joint_names=panda.joint_names, times=times, positions=positions)]
    )
    ball = cml.Sphere(transform(panda.tool_pose(panda.home), np.array([0, 0, 0.19])), 0.03, name="ball")
    robot, unaware = panda.holding(ROD), cml.plan(cml.Task(panda, reference, [ball]))
    assert robot.fingerprint != panda.fingerprint and robot.tool_link == panda.tool_link
    with pytest.raises(cml.PlanningError, match="rod .* ball"):
        cml.certify(robot, unaware.trajectory, Scene([ball]))
    plan = cml.plan(cml.Task(robot, reference, [ball]), budget=60)
    with cml.Simulator(robot, [ball]) as simulator:
        assert simulator.execute(unaware).collisions > 0
        run = simulator.execute(plan)
    assert run.collisions == 0 and run.min_clearance > 0.009


@pytest.mark.parametrize("angles", [(0.3, -0.5, 1.0), (0.4, np.pi / 2, 0), (0, -np.pi / 2, 1)])
def test_a_turned_box_is_where_it_was_put_for_pybullet_too(panda, angles):
    box = cml.Box((0.02, 0, 0.2), (0.1, 0.04, 0.02), orientation=Rotation.from_euler("xyz", angles).as_quat())
    pose = panda.tool_pose(panda.home) @ box.pose
    ours, theirs = distances(panda.holding([box]), cml.Sphere(transform(pose, np.array([0, 0.06, 0])), 0.01))
    assert 0.0285 < ours <= theirs + 1e-5 and theirs == pytest.approx(0.03, abs=1e-3)


def test_the_gap_between_the_parts_of_a_held_mesh_stays_open(panda):
    cubes = trimesh.util.concatenate(
        [trimesh.creation.box([0.04] * 3).apply_translation([x, 0, 0]) for x in (-0.07, 0.07)]
    )
    robot = panda.holding(Mesh((0, 0, 0.2), cubes.vertices, cubes.faces))
    ball = cml.Sphere(transform(panda.tool_pose(panda.home), np.array([0, 0, 0.2])), 0.01)
    assert distances(robot, ball) == pytest.approx((0.039, 0.039), abs=2e-4)


def test_a_held_object_keeps_off_the_arm_unless_it_may_touch(panda):
    def ring(**options):
        return CollisionChecker(
            panda.holding(cml.Sphere((0, 0, 0), 0.02, name="cuff", **options), "panda_link4"), Scene()
        )

    with pytest.raises(
        cml.PlanningError, match="panda_link3 collides with cuff|cuff collides with panda_link3"
    ):
        ring().require_clear(panda.home, "at home")
    assert ring(touchable_by=["panda_link3"]).slack(panda.home[None], 0.1)[0] > 0


def test_a_profile_attaches_shapes_and_names_mistakes(mixed):
    probe = {"shape": "sphere", "radius": 0.01, "position": [0.1, 0, 0], "name": "probe"}
    robot = mixed(attached=[probe | {"link": "rod"}]).holding(cml.Sphere((0, 0, 0), 0.01))
    poses = dict(zip(robot.link_names, robot.link_poses(robot.home), strict=True))
    assert poses["probe"][:3, 3] == pytest.approx(transform(poses["rod"], np.array([0.1, 0, 0])))
    assert np.allclose(poses["held_1"], poses["tcp"])
    for mistake, message in [
        ({"link": "rood"}, "'rod'"),
        ({"name": "palm"}, "needs a name"),
        ({"touchable_by": ["bom"]}, "'boom'"),
    ]:
        with pytest.raises(cml.InputError, match=message):
            mixed(attached=[probe | mistake])


def test_an_attachment_does_not_hide_a_link_without_geometry(mixed):
    palm = (
        '<collision><origin xyz="0 0 0" rpy="0 0 0"/><geometry><sphere radius="0.03"/></geometry></collision>'
    )
    robot = mixed((palm, palm.replace("collision", "visual")))
    for each in (robot, robot.holding(cml.Sphere((0, 0, 0), 0.01), "palm")):
        with pytest.raises(cml.PlanningError, match="palm .* no collision geometry"):
            CollisionChecker(each, Scene())


def test_a_moving_gripper_covers_the_space_between_the_fingers(panda):
    moving = panda.with_moving_gripper()
    assert (moving.joint_names, moving.held_joints) == (panda.joint_names, panda.held_joints)
    scene = Scene([cml.Sphere(panda.tool_pose(panda.home)[:3, 3], 0.005)])
    assert clearances(panda, scene, panda.home[None])[0] > 0.02
    assert clearances(moving, scene, panda.home[None])[0] == 0
    assert moving.holding(ROD).profile.moving_gripper
