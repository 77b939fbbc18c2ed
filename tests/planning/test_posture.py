"""Which branch of the inverse kinematics follows tool poses."""

import numpy as np
import pytest
import yaml
from scipy.spatial.transform import Rotation

import cml_robot as cml
from cml_robot.robot.inverse_kinematics import inverse_kinematics
from cml_robot.util.assets import asset_path

STROKE = np.linspace(0, 1, 60)[:, None] ** 2 * (3 - 2 * np.linspace(0, 1, 60)[:, None])


def pose_task(folder, poses, **keys):
    quaternions = Rotation.from_matrix(poses[:, :3, :3]).as_quat()
    rows = np.c_[np.arange(len(poses)) / 20, poses[:, :3, 3], quaternions]
    np.savetxt(folder / "take.csv", rows, delimiter=",", header="time,x,y,z,qx,qy,qz,qw", comments="")
    (folder / "task.yaml").write_text(yaml.safe_dump({"demonstrations": ["take.csv"], **keys}))
    return cml.read_task(folder / "task.yaml")


@pytest.mark.parametrize(
    "branch", [[0.2, -0.3, -1.0, 0.3, 1.0, 0.0], [0.2, -0.3, -1.0, 0.3 - np.pi, -1.0, -np.pi + 0.1]]
)
def test_the_branch_is_that_of_the_start(tmp_path, branch):
    robot = cml.Robot.load("xarm")
    path = np.array([0.2, -0.3, -1.0, 0.3, 1.0, 0.1]) + STROKE * [0.5, 0.2, -0.1, 0, 0, 0]
    poses = robot.tool_pose(path)
    (start,), _ = inverse_kinematics(robot, poses[0, :3, 3], poses[0, :3, :3], np.array([branch]))
    plan = cml.plan(pose_task(tmp_path, poses, robot="xarm", start={"joints": start.tolist()}))
    assert plan.approach_seconds == 0
    assert np.abs(plan.trajectory.positions - start).max() < 0.7


def test_another_branch_is_taken_when_the_elbow_is_blocked_at_an_end(tmp_path, panda):
    poses = panda.tool_pose(panda.home + STROKE * [0.4, 0.5, 0, 0.3, 0, 0, 0])
    free = cml.plan(pose_task(tmp_path, poses, robot="panda")).trajectory.positions[-1]
    elbow = panda.link_poses(free)[panda.link_names.index("panda_link4"), :3, 3]
    ball = {"shape": "sphere", "radius": 0.03, "position": (elbow + np.array([0, 0.05, 0.04])).tolist()}
    task = pose_task(tmp_path, poses, robot="panda", obstacles=[ball])
    with pytest.raises(cml.PlanningError, match="collides"):
        cml.certify(panda, cml.Trajectory.at_rest(panda.joint_names, free, 1.0), task.scene)
    end = cml.plan(task).trajectory.positions[-1]
    assert np.abs(panda.tool_pose(end) - poses[-1]).max() < 0.01


def test_five_joints_follow_a_hand_held_tool_within_a_tolerance(tmp_path):
    profile = yaml.safe_load(asset_path("sim/robots/xarm.yaml").read_text())
    profile["held_joints"] = {"joint4": 0.0}
    del profile["joint_limits"]["joint4"], profile["home"][3]
    (tmp_path / "five.yaml").write_text(yaml.safe_dump(profile))
    robot = cml.Robot.load(tmp_path / "five.yaml")
    poses = robot.tool_pose(robot.home + STROKE * [0.6, 0.3, -0.1, -0.2, 0.3])
    poses[:, :3, :3] = Rotation.from_rotvec(0.12 * STROKE * [1, 0, 0]).as_matrix() @ poses[:, :3, :3]
    assert not inverse_kinematics(robot, poses[-1, :3, 3], poses[-1, :3, :3], robot.home[None])[1].any()

    with pytest.raises(cml.InputError, match="5 joints it needs a wider 'orientation_tolerance'"):
        pose_task(tmp_path, poses, robot="five.yaml")
    plan = cml.plan(pose_task(tmp_path, poses, robot="five.yaml", orientation_tolerance=0.15))
    end = robot.tool_pose(plan.trajectory.positions[-1])
    assert np.linalg.norm(end[:3, 3] - poses[-1, :3, 3]) < 0.002
    assert Rotation.from_matrix(end[:3, :3] @ poses[-1, :3, :3].T).magnitude() < 0.15
