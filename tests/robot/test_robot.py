import numpy as np
import pybullet
import pytest
from pybullet_utils.bullet_client import BulletClient
from scipy.spatial.transform import Rotation

from cml_robot.errors import InputError
from cml_robot.geometry.poses import pose_matrix, transform
from cml_robot.robot.inverse_kinematics import inverse_kinematics
from cml_robot.robot.robot import Robot
from tests.robot.building import box


@pytest.fixture(params=["panda", "mixed"])
def robot(request, panda, mixed):
    return panda if request.param == "panda" else mixed()


def configurations(robot, count):
    lower, upper = np.clip([robot.limits.lower, robot.limits.upper], -7, 7)
    return np.random.default_rng(0).uniform(lower, upper, (count, len(lower)))


def test_link_poses_match_pybullet(robot):
    bullet = BulletClient(pybullet.DIRECT)
    body = bullet.loadURDF(str(robot.urdf), useFixedBase=True)
    joints = [bullet.getJointInfo(body, index) for index in range(bullet.getNumJoints(body))]
    for q in configurations(robot, 10):
        values = {**dict(zip(robot.joint_names, q, strict=True)), **robot.held_joints}
        values |= {"level": 0.1 - 0.5 * q[1], "panda_finger_joint2": 0.04}
        for joint in joints:
            bullet.resetJointState(body, joint[0], values.get(joint[1].decode(), 0))
        for joint in joints:
            exact = pose_matrix(*bullet.getLinkState(body, joint[0], computeForwardKinematics=True)[4:6])
            assert np.allclose(
                robot.link_poses(q)[robot.link_names.index(joint[12].decode())], exact, atol=1e-6
            )


def test_jacobian_matches_finite_differences(robot):
    q = configurations(robot, 10)
    jacobians = robot.tool_jacobian(q)[1]
    for joint, step in enumerate(1e-6 * np.eye(q.shape[1])):
        after, before = robot.tool_pose(q + step), robot.tool_pose(q - step)
        turn = Rotation.from_matrix(after[:, :3, :3] @ before[:, :3, :3].transpose(0, 2, 1)).as_rotvec()
        assert np.allclose(np.c_[(after - before)[:, :3, 3], turn] / 2e-6, jacobians[..., joint], atol=1e-6)


def test_no_vertex_outruns_its_motion_bound(robot):
    q = configurations(robot, 100)
    for joint, step in enumerate(1e-6 * np.eye(q.shape[1])):
        rates = (robot.link_poses(q + step) - robot.link_poses(q)) / 1e-6
        for hull, motion_bounds in zip(robot.hulls, robot.hull_motion_bounds, strict=True):
            speed = max(
                np.linalg.norm(transform(r, hull.vertices), axis=1).max() for r in rates[:, hull.link]
            )
            assert speed <= motion_bounds[robot.tree.driver == joint].sum() + 1e-6


@pytest.mark.parametrize("oriented", [True, False])
def test_inverse_kinematics_reaches_what_it_claims(panda, oriented):
    q = configurations(panda, 30)
    goals = panda.tool_pose(q)
    goals[0, :3, 3] = 3
    found, reached = inverse_kinematics(
        panda, goals[:, :3, 3], goals[:, :3, :3] if oriented else None, q + 0.2
    )
    assert not reached[0] and reached.mean() > 0.8
    assert abs(panda.tool_pose(found) - goals)[reached, :3, 0 if oriented else 3 :].max() < 1e-5
    assert (found >= panda.limits.lower).all() and (found <= panda.limits.upper).all()


def test_the_arm_is_found_and_guesses_are_noted(mixed):
    robot = mixed()
    assert (robot.joint_names, robot.tool_link) == (("turn", "lift", "slide"), "tcp")
    assert any("tcp" in note for note in robot.notes) and any("acceleration" in note for note in robot.notes)


def test_the_tightest_limit_holds(mixed):
    lift = {"max_velocity": 9, "soft_upper_limit": 1.5, "max_acceleration": 4, "max_deceleration": -3}
    robot = mixed(joint_limits={"lift": lift, "turn": {"min_position": 1}})
    limits = robot.limits
    second = [values[1] for values in (limits.lower, limits.upper, *limits.rates)]
    assert np.allclose(second, [-1, 1.5, 1.6, 3, 100])
    assert robot.limits.upper[0] == np.inf and 1 < robot.home[0] < 8


def test_fingerprint_follows_body_and_limits(mixed):
    others = [mixed(('radius="0.03"', 'radius="0.031"')), mixed(joint_limits={"turn": {"max_jerk": 1}})]
    assert mixed().fingerprint == mixed().fingerprint not in {robot.fingerprint for robot in others}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("</robot>", "", "not valid XML"),
        ('"continuous"', '"floating"', "turn is floating"),
        ('"continuous"', '"revolute"', "turn.*no <limit>"),
        ('xyz="0 0.8 0.6"', 'xyz="0 0 0"', "lift has a zero axis"),
        ('xyz="0.22 0 0"', 'xyz="nan 0 0"', "not finite"),
        ('multiplier="-0.5"', 'multiplier="nan"', "joint level.*not finite"),
        ('mimic joint="lift"', 'mimic joint="level"', "mimics itself"),
        ('lower="-2"', 'lower="3"', "lift has a lower limit above"),
        ('<child link="rod"/>', '<child link="boom"/>', "one tree"),
        ('sphere radius="0.03"', 'cone radius="0.03" length="1"', "palm.*<cone>"),
        ('sphere radius="0.03"', 'mesh filename="package://gone/palm.stl"', "palm: cannot find"),
        ('"grip" type="revolute"', '"grip" type="continuous"', "one turn of grip"),
    ],
)
def test_bad_urdf(mixed, old, new, message):
    with pytest.raises(InputError, match=f"mixed.urdf.*{message}"):
        mixed((old, new))


@pytest.mark.parametrize(
    ("profile", "message"),
    [
        ({"tool": "tpc"}, "no link 'tpc'"),
        ({"tool": "base"}, "no joint moves"),
        ({"home": [0, 0, 1]}, "slide = 1 is outside"),
        ({"held_joints": {"follow": 0}}, "no independent joint"),
        ({"joint_limits": {"lyft": {}}}, "did you mean 'lift'"),
        ({"joint_limits": {"lift": {"max_velocty": 1}}}, "did you mean 'max_velocity'"),
        ({"version": 2}, "version 1"),
    ],
)
def test_bad_profile(mixed, profile, message):
    with pytest.raises(InputError, match=message):
        mixed(**profile)


def test_bad_arguments(panda):
    with pytest.raises(InputError, match="did you mean 'panda'"):
        Robot.load("pandda")
    with pytest.raises(InputError, match="7 joints"):
        panda.tool_pose(np.zeros(14))


def test_limits_may_be_tagged_as_degrees(mixed, tmp_path):
    limits = "joint_limits: {lift: {max_position: !degrees 90, min_position: !radians -0.5}}"
    (tmp_path / "limits.yaml").write_text(limits)
    robot = mixed(joint_limits="limits.yaml")
    assert (robot.limits.lower[1], robot.limits.upper[1]) == pytest.approx((-0.5, np.pi / 2))


def test_reach_covers_sliding_fingers_beyond_a_continuous_joint(mixed):
    robot = mixed(('<link name="right">', f'<link name="right">{box("0.1 0.1 0.1", "2 0 0")}'))
    centre, radius = robot.reach
    poses = robot.link_poses(robot.home)
    corners = np.vstack(
        [hull.vertices @ poses[hull.link, :3, :3].T + poses[hull.link, :3, 3] for hull in robot.hulls]
    )
    assert 2 < np.linalg.norm(corners - centre, axis=1).max() <= radius
