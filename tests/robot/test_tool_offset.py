"""A tool frame that the URDF lacks."""

import numpy as np
import pytest

import cml_robot as cml


def test_the_xarm_s_tool_points_down_between_its_fingertips():
    robot = cml.Robot.load("xarm_gripper")
    poses = dict(zip(robot.link_names, robot.link_poses(robot.home), strict=True))
    tool = robot.tool_pose(robot.home)
    assert tool[:3, 2] == pytest.approx([0, 0, -1], abs=1e-4)
    assert tool[:3, 3] == pytest.approx(poses["link6"][:3, 3] - [0, 0, 0.16], abs=1e-4)
    across = poses["left_finger"][:3, 3] - poses["right_finger"][:3, 3]
    assert abs(across[1]) == pytest.approx(np.linalg.norm(across))
    assert not robot.notes and not robot.missing_geometry
    laden = robot.holding(cml.Sphere((0, 0, 0.05), 0.01, name="ball"))
    assert laden.tool_pose(robot.home) == pytest.approx(tool)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("tool_offset: [0, 0, 0.1]", "tool_offset needs 'tool'"),
        ("tool: link6\ntool_offset: [0, 0.1]", "tool_offset"),
        ("tool: link_6\ntool_offset: [0, 0, 0.1]", "no link 'link_6'"),
    ],
)
def test_a_bad_offset_is_named(tmp_path, keys, message):
    profile = tmp_path / "arm.yaml"
    profile.write_text(f"urdf: pybullet://xarm/xarm6_robot.urdf\n{keys}\n")
    with pytest.raises(cml.InputError, match=message):
        cml.Robot.load(profile)
