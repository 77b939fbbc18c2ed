from dataclasses import replace
from pathlib import Path

import numpy as np
import pybullet
import pytest
import trimesh
from pybullet_utils.bullet_client import BulletClient
from scipy.spatial.transform import Rotation

from cml_robot.collision.checker import CollisionChecker, clearances
from cml_robot.errors import InputError, PlanningError
from cml_robot.geometry.shapes import Box, Cylinder, Mesh, Sphere
from cml_robot.motion.retiming import retime
from cml_robot.motion.trajectory import Trajectory
from cml_robot.robot.robot import Robot
from cml_robot.safety.certificate import certify
from cml_robot.scene.scene import Scene


def through(robot, *knots, seconds=4.0):
    """A motion that rests at each knot."""
    positions = np.array(knots)
    stamps = np.arange(len(knots)) * round(seconds * 1e9)
    return Trajectory(robot.joint_names, stamps, positions, 0 * positions, 0 * positions)


def swing(panda, seconds=4.0):
    return through(panda, panda.home - 1.2 * np.eye(7)[0], panda.home + np.eye(7)[0], seconds=seconds)


def random_shape(rng, position):
    size, turn = 10 ** rng.uniform(-2.5, -0.7, 3), Rotation.from_rotvec(rng.normal(0, 2, 3)).as_quat()
    kind, sizes = [(Sphere, size[:1]), (Box, [size]), (Cylinder, size[:2])][rng.integers(3)]
    return kind(position, *sizes, orientation=turn)


def measured_by_pybullet(bullet, body, robot, motion, shape):
    if isinstance(shape, Sphere):
        solid = bullet.createCollisionShape(pybullet.GEOM_SPHERE, radius=shape.radius)
    elif isinstance(shape, Box):
        solid = bullet.createCollisionShape(pybullet.GEOM_BOX, halfExtents=np.array(shape.size) / 2)
    else:
        solid = bullet.createCollisionShape(pybullet.GEOM_CYLINDER, radius=shape.radius, height=shape.height)
    obstacle = bullet.createMultiBody(0, solid, -1, shape.position, shape.orientation)
    joints = {bullet.getJointInfo(body, i)[1].decode(): i for i in range(bullet.getNumJoints(body))}
    least = 0.25
    for q in motion.sample(np.linspace(0, motion.duration, 400)):
        values = {**dict(zip(robot.joint_names, q, strict=True)), **robot.held_joints}
        values |= {"level": 0.1 - 0.5 * q[1], "panda_finger_joint2": 0.04}
        for name in joints.keys() & values.keys():
            bullet.resetJointState(body, joints[name], values[name])
        least = min([least, *(point[8] for point in bullet.getClosestPoints(body, obstacle, max(least, 0)))])
    bullet.removeBody(obstacle)
    return least


@pytest.mark.parametrize("name", ["panda", "mixed"])
def test_verdicts_agree_with_dense_pybullet_checks(name, panda):
    mixed = Robot.load(Path(__file__).parents[1] / "fixtures/robots/mixed.urdf")
    robot = panda if name == "panda" else Robot(replace(mixed.profile, held_joints={"grip": 0.0}))
    centre, spread = (panda.home, 0.55) if name == "panda" else ([0, -0.3, 0.2], np.array([2, 0.5, 0.18]))
    bullet = BulletClient(pybullet.DIRECT)
    body = bullet.loadURDF(str(robot.urdf), useFixedBase=True)
    rng, proved, refused = np.random.default_rng(0), 0, 0
    for _ in range(50):
        motion = through(robot, *(centre + spread * rng.uniform(-1, 1, (3, len(centre)))), seconds=20)
        velocities = np.outer([0, 1, 0], spread * rng.uniform(-0.01, 0.01, len(centre)))
        motion = replace(motion, velocities=velocities, accelerations=velocities / 20)
        shape = random_shape(
            rng, robot.tool_pose(motion.sample(rng.uniform(5, 35)))[:3, 3] + rng.normal(0, 0.1, 3)
        )
        scene = Scene([shape], rng.choice([0, 0.01, 0.03]))
        measured = measured_by_pybullet(bullet, body, robot, motion, shape)
        try:
            clearance = certify(robot, motion, scene).clearance
        except PlanningError as error:
            assert error.obstacle == "obstacle_0" and measured < scene.clearance + 0.005
            refused += 1
        else:
            assert scene.clearance <= clearance <= measured + 1e-5 < clearance + 0.012
            proved += 1
    assert min(proved, refused) >= 10


@pytest.mark.parametrize("kind", ["box", "triangle"])
def test_a_thin_plate_between_clear_knots_is_found(panda, kind):
    plate = Box([0.35, 0, 0.5], [0.2, 0.002, 0.2], name="plate")
    if kind == "triangle":
        plate = Mesh([0.3, 0, 0.5], [[-0.05, 0, 0], [0.1, 0, 0], [0, 0, 0.1]], [[0, 1, 2]], name="plate")
    motion, scene = swing(panda), Scene([plate], 0)
    assert clearances(panda, scene, motion.positions).min() > 0.05
    with pytest.raises(PlanningError, match="collides with plate") as caught:
        certify(panda, motion, scene)
    assert clearances(panda, scene, motion.sample([caught.value.time]))[0] == 0


def test_the_verdict_turns_within_a_tenth_of_a_millimetre(panda):
    motion, ball = swing(panda), Sphere([0.45, 0.1, 0.55], 0.01, name="ball")
    least = clearances(panda, Scene([ball]), motion.sample(np.linspace(0, 4, 4000))).min()
    certificate = certify(panda, motion, Scene([ball], least - 5e-5))
    assert least - 5e-5 <= certificate.clearance <= least and certificate.obstacle == "ball"
    with pytest.raises(PlanningError, match="mm from ball"):
        certify(panda, motion, Scene([ball], least + 1e-6))


def test_self_collision_between_clear_knots_is_found(panda):
    motion = through(
        panda, [-2.0, 1.1, -2.5, -2.9, -2.3, 0.7, 1.4], [0.9, 1.0, 1.5, -2.8, -1.4, 3.4, 0.2], seconds=8
    )
    assert CollisionChecker(panda, Scene()).slack(motion.positions, 0.01).min() > 0
    with pytest.raises(PlanningError, match=r"panda_\w+ collides with panda_\w+ at \d"):
        certify(panda, motion, Scene())


def test_an_arm_buried_in_a_concave_mesh_is_not_clear(panda):
    ring = trimesh.creation.annulus(3, 9, 6, sections=8)
    assert certify(panda, swing(panda), Scene([Mesh([0, 0, 0], ring.vertices, ring.faces)])).link is None
    with pytest.raises(PlanningError, match="is inside"):
        certify(panda, swing(panda), Scene([Mesh([6, 0.1, 0], ring.vertices, ring.faces)]))


def test_only_the_named_link_may_touch(panda):
    table = Box([0, 0, -0.05], [2, 2, 0.1], name="table")
    with pytest.raises(PlanningError, match=r"touchable_by: \[panda_link0\]"):
        certify(panda, swing(panda), Scene([table]))
    scene = Scene([replace(table, touchable_by=["panda_link0"])])
    assert certify(panda, swing(panda), scene).link == "panda_link1"
    with pytest.raises(PlanningError, match="table"):
        certify(panda, through(panda, panda.home, [0, 1.2, 0, -1.8, 0, 2.5, 0]), scene)


@pytest.mark.parametrize(
    ("rate", "distance", "seconds"),
    [("velocity", 1, 0.8), ("acceleration", 0.05, 0.1), ("jerk", 5e-5, 0.007)],
)
def test_rate_limits_hold_between_knots(panda, rate, distance, seconds):
    knots = panda.home, panda.home + distance * np.eye(7)[0]
    with pytest.raises(PlanningError, match=f"panda_joint1 passes its {rate} limit"):
        certify(panda, through(panda, *knots, seconds=seconds), Scene())
    assert certify(panda, through(panda, *knots, seconds=1.5 * seconds), Scene()).link is None


def test_an_overshoot_between_knots_passes_the_position_limit(panda):
    edge = np.r_[2.89, panda.home[1:]]
    motion = replace(through(panda, edge, edge), velocities=np.outer([0.1, 0], np.eye(7)[0]))
    with pytest.raises(PlanningError, match="panda_joint1 passes its position limit"):
        certify(panda, motion, Scene())


def test_motions_that_a_controller_would_complete_by_itself_are_refused(panda):
    motion = swing(panda)
    with pytest.raises(PlanningError, match="does not end at rest"):
        certify(panda, replace(motion, velocities=np.full((2, 7), 1e-3)), Scene())
    late = replace(motion, nanoseconds=motion.nanoseconds + 10**9, velocities=np.outer([0.1, 0], np.ones(7)))
    with pytest.raises(PlanningError, match="must start at rest"):
        certify(panda, late, Scene())


def test_joints_in_another_order_are_refused(panda):
    with pytest.raises(InputError, match="the trajectory moves"):
        certify(panda, replace(swing(panda), joint_names=panda.joint_names[::-1]), Scene())


@pytest.mark.parametrize("name", ["panda", "mixed"])
def test_the_proved_clearance_is_never_above_what_dense_samples_show(name, panda):
    """Short, curved pieces past near obstacles, which the bound for sliding decides."""
    mixed = Robot.load(Path(__file__).parents[1] / "fixtures/robots/mixed.urdf")
    robot = panda if name == "panda" else Robot(replace(mixed.profile, held_joints={"grip": 0.0}))
    centre, spread = (panda.home, 0.4) if name == "panda" else ([0, -0.3, 0.2], np.array([1, 0.4, 0.12]))
    rng = np.random.default_rng(1)
    proved = 0
    for _ in range(150):
        control = np.repeat(
            centre + spread * rng.uniform(-1, 1, (6, len(centre))), [3, 1, 1, 1, 1, 3], axis=0
        )
        motion = retime(control, np.array([0, 3.0]), robot.joint_names, robot.limits)
        positions = motion.sample(np.linspace(0, motion.duration, 2000))
        shape = random_shape(rng, robot.tool_pose(rng.choice(positions))[:3, 3] + rng.normal(0, 0.08, 3))
        least = clearances(robot, Scene([shape]), positions).min()
        if 0.001 < least < 0.2:
            with pytest.raises(PlanningError):
                certify(robot, motion, Scene([shape], least + 1e-6))
            clearance = certify(robot, motion, Scene([shape], 0.0)).clearance
            assert 0.97 * least - 0.001 < clearance <= least
            proved += 1
    assert proved > 20
