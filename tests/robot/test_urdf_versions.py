"""What URDF 1.1 and 1.2 add."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import cml_robot as cml

ROBOT = '<robot name="mixed">'
ANGLES = 'rpy="0.3 0 0"'
BALL = '<geometry><sphere radius="0.03"/></geometry>'


def version(number):
    return ROBOT, f'<robot name="mixed" version="{number}">'


@pytest.mark.parametrize("angles", [(0.3, -0.7, 2.0), (0.4, np.pi / 2, 0.1)])
def test_a_quaternion_is_the_same_turn_as_its_angles(mixed, angles):
    quaternion = " ".join(map(str, 2 * Rotation.from_euler("xyz", angles).as_quat()))  # ROS normalises it too
    robot = mixed(version("1.1"), (ANGLES, f'quat_xyzw="{quaternion}"'))
    expected = mixed((ANGLES, f'rpy="{" ".join(map(str, angles))}"'))
    np.testing.assert_allclose(robot.link_poses(robot.home), expected.link_poses(robot.home), atol=1e-12)


def test_a_capsule_is_proved_and_simulated_to_its_tip(tmp_path):
    (tmp_path / "arm.urdf").write_text("""<robot name="arm" version="1.1"><link name="base"/><link name="bar">
        <collision><origin xyz="1 0 0" quat_xyzw="0 1 0 1"/><geometry><capsule radius="0.1" length="0.6"/></geometry>
        </collision></link>
        <joint name="turn" type="continuous"><parent link="base"/><child link="bar"/></joint></robot>""")
    robot = cml.Robot.load(tmp_path / "arm.urdf")
    still = cml.Trajectory(robot.joint_names, [0, 10**9], *np.zeros((3, 2, 1)))
    for centre in [(1.5, 0, 0), (0.5, 0, 0), (1, 0.2, 0)]:
        with cml.Simulator(robot, [cml.Sphere(centre, 0.05)]) as simulator:
            assert simulator.measure().clearance == pytest.approx(0.05, abs=0.002)
        cml.certify(robot, still, cml.Scene([cml.Sphere(centre, 0.05)]))
        with pytest.raises(cml.PlanningError):
            cml.certify(robot, still, cml.Scene([cml.Sphere(centre, 0.1)]))


def test_rates_are_read_in_version_1_2_and_outlast_an_attachment(mixed):
    rates = ('lower="-2"', 'lower="-2" acceleration="9" deceleration="7" jerk="300"')
    robot = mixed(version("1.2"), rates).holding(cml.Sphere((0, 0, 0), 0.01))
    lift = robot.joint_names.index("lift")
    assert (robot.limits.acceleration[lift], robot.limits.jerk[lift]) == (7, 300)
    assert mixed(version("1.1"), rates).fingerprint == mixed().fingerprint


@pytest.mark.parametrize(
    ("number", "old", "new", "message"),
    [
        ("1.0", ANGLES, 'quat_xyzw="0 0 1 0"', 'joint level.*version="1.1"'),
        ("1.1", ANGLES, f'{ANGLES} quat_xyzw="0 0 1 0"', "both"),
        ("1.1", ANGLES, 'quat_xyzw="0 0 0 0"', "no rotation"),
        ("1.1", ANGLES, 'quat_xyzw="0 0 1"', "4 numbers"),
        ("1.1", ANGLES, 'quat_wxyz="1 0 0 0"', "quat_wxyz"),
        ("1.1", BALL, '<geometry><capsule radius="1"/></geometry>', "length"),
        ("1.2", 'lower="-2"', 'lower="-2" jerk="0"', "joint lift.*above zero"),
        ("2.0", ANGLES, ANGLES, "version 2.0"),
    ],
)
def test_refused(mixed, number, old, new, message):
    with pytest.raises(cml.InputError, match=message):
        mixed(version(number), (old, new))
