from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from cml_robot.collision.checker import CollisionChecker, clearances
from cml_robot.errors import ExecutionError, InputError, PlanningError
from cml_robot.execution.arm_state import ArmState
from cml_robot.execution.run import Run
from cml_robot.execution.run_log import RunLog
from cml_robot.geometry.shapes import Box, Sphere
from cml_robot.motion.gripper import GripperEvent
from cml_robot.motion.trajectory import Trajectory
from cml_robot.safety.certificate import certify
from cml_robot.safety.plan import Plan
from cml_robot.scene.scene import Scene
from tests.execution.bench import change_scene


def turn(robot, scene=None, gripper=(), start=None):
    """Two radians of the base in 3 s."""
    scene, rest = scene or Scene(), np.zeros((2, 7))
    ends = (robot.home if start is None else start) + np.outer([0, 2], np.eye(7)[0])
    trajectory = Trajectory(robot.joint_names, np.array([0, 3 * 10**9]), ends, rest, rest)
    body = robot.with_moving_gripper() if gripper else robot
    return Plan(trajectory, certify(body, trajectory, scene), scene, gripper=gripper)


def drive(run, until, pace=1.0, lag=0.0, offset=0.0):
    arm = ArmState(run.trajectory.joint_names, 0.5)
    for now in np.arange(0, until + 1e-9, 0.02):
        arm.update(arm.joint_names, run.trajectory.sample(pace * (now - lag)) + offset, [], now)
        run.follow(arm, now)
        run.check_tracking(arm)
    return run


def table(robot, gap):
    """A plate this far below the hand, all along the turn."""
    plate = Box((0, 0, 0.2), (2, 2, 0.02), name="table", touchable_by=robot.link_names[:5])
    rise = clearances(robot, Scene([replace(plate, position=(0, 0, 0.35))]), robot.home[None])[0] - gap
    return Scene([replace(plate, position=(0, 0, 0.35 + rise))])


@pytest.mark.parametrize("speed", [0, -1, 1.5, float("nan"), "fast", True])
def test_a_bad_speed_is_refused(panda, speed):
    with pytest.raises(InputError, match="speed is a share"):
        Run(panda, turn(panda), speed)


@pytest.mark.parametrize(("pace", "lag"), [(1.0, 0.0), (1.0, 0.05), (0.3, 0.0)])
def test_a_stop_starts_where_the_controller_is_and_keeps_path_and_limits(panda, pace, lag):
    run = drive(Run(panda, turn(panda, table(panda, 0.012)), 1.0), 1.4, pace, lag)
    stop = run.braking(1.4)
    certify(panda, stop, run.plan.scene)
    assert stop.positions[0] == pytest.approx(run.trajectory.sample(1.4 * pace), abs=0.01)
    assert stop.velocities[0] == pytest.approx(run.trajectory.sample(1.4 * pace, 1), abs=0.03)
    assert stop.positions[-1, 0] - stop.positions[0, 0] < 0.15


def test_a_stop_does_no_work_that_grows_with_the_scene(panda, monkeypatch):
    run = drive(Run(panda, turn(panda, table(panda, 0.012)), 1.0), 1.4)
    for method in "__init__", "require_clear":
        monkeypatch.setattr(CollisionChecker, method, lambda *_: pytest.fail("the scene was visited"))
    assert run.braking(1.4).velocities[0].any()


def test_an_error_stops_the_arm_only_when_it_eats_the_clearance_or_is_large(panda):
    sag = 0.025 * np.eye(7)[1]
    drive(Run(panda, turn(panda, table(panda, 0.05)), 1.0), 1.0, offset=sag)
    with pytest.raises(ExecutionError, match="panda_joint2.*eats the clearance.*table"):
        drive(Run(panda, turn(panda, table(panda, 0.011)), 1.0), 1.0, offset=sag)
    with pytest.raises(ExecutionError, match="max_deviation"):
        drive(Run(panda, turn(panda), 1.0), 1.0, offset=5 * sag)


@pytest.mark.parametrize("ahead", [0.3, 0.325, 0.375])
def test_an_error_is_carried_to_a_small_obstacle_wherever_that_lies_ahead(panda, ahead):
    reaching = np.array([0.0, 0.9, 0.0, -0.9, 0.0, 1.8, 0.785])
    plan = turn(panda, start=reaching)
    below_finger = panda.tool_pose(plan.trajectory.sample(1.2 + ahead))[:3, 3] - [0, 0, 0.02]
    run = drive(Run(panda, turn(panda, Scene([Sphere(below_finger, 0.001)]), start=reaching), 1.0), 1.2)
    arm = ArmState(panda.joint_names, 0.5)
    arm.update(arm.joint_names, run.trajectory.sample(1.2) + 0.02 * np.eye(7)[1], [], 1.2)
    with pytest.raises(ExecutionError, match="eats the clearance"):
        run.check_tracking(arm)


def test_states_that_jump_are_told_from_an_arm_that_trails(panda):
    run = drive(Run(panda, turn(panda), 1.0), 1.0, lag=0.1, offset=0.05 * np.eye(7)[1])
    assert not run.states_jump()
    arm = ArmState(panda.joint_names, 0.5)
    arm.update(arm.joint_names, run.trajectory.sample(0.92) - 0.05 * np.eye(7)[1], [], 1.02)
    run.follow(arm, 1.02)
    assert run.states_jump()


def test_only_the_rest_of_the_path_must_clear_a_new_obstacle(panda):
    run = drive(Run(panda, turn(panda), 1.0), 1.6)
    behind, ahead = (Sphere(p[:3, 3], 0.02, name="ball") for p in panda.tool_pose(run.trajectory.positions))
    change_scene(run, Scene([behind]))
    with pytest.raises(PlanningError, match="ball"):
        change_scene(run, Scene([ahead]))


def test_tracking_is_judged_in_the_new_scene(panda):
    run = Run(panda, turn(panda), 1.0)
    change_scene(run, table(panda, 0.011))
    with pytest.raises(ExecutionError, match="eats the clearance.*table"):
        drive(run, 1.0, offset=0.025 * np.eye(7)[1])


def test_gripper_events_follow_the_arm_and_not_the_clock(panda):
    plan = turn(panda, gripper=(GripperEvent(1.0, True),))
    assert not drive(Run(panda, plan, 0.5), 3.8, pace=0.5).due_gripper_events()
    run = drive(Run(panda, plan, 0.5), 4.2, pace=0.5)
    assert run.due_gripper_events() == [(2.0, True)]
    assert not run.due_gripper_events()


def test_a_scene_change_is_checked_for_the_fingers_whole_travel(panda):
    between = Scene([Sphere(panda.tool_pose(panda.home)[:3, 3], 0.002, name="pea")], clearance=0.001)
    rest = np.zeros((2, 7))
    still = Trajectory(panda.joint_names, np.array([0, 10**9]), rest + panda.home, rest, rest)
    change_scene(Run(panda, Plan(still, certify(panda, still, Scene()), Scene()), 1.0), between)
    proof = certify(panda.with_moving_gripper(), still, Scene())
    with pytest.raises(PlanningError, match="finger.*pea"):
        change_scene(Run(panda, Plan(still, proof, Scene(), gripper=(GripperEvent(0, True),)), 1.0), between)


def test_logs_are_read_back_and_bounded_in_number(panda, tmp_path):
    log = drive(Run(panda, turn(panda, table(panda, 0.03)), 1.0), 0.2, offset=0.01 * np.eye(7)[1]).log(
        "topic", "why"
    )
    assert log.summary["executed_clearance_m"] < log.summary["planned_clearance_m"] - 0.001
    (tmp_path / "notes.zip").touch()
    paths = [log.save(tmp_path, keep=3) for _ in range(5)]
    assert set(tmp_path.iterdir()) == {*paths[2:], tmp_path / "notes.zip"}
    assert RunLog.from_bytes(paths[-1].read_bytes()).to_bytes() == log.to_bytes()


def test_the_first_format_is_still_read():
    log = RunLog.from_bytes((Path(__file__).parents[1] / "fixtures/run-1.zip").read_bytes())
    assert (log.interface, log.speed, log.executed.shape) == ("topic", 0.5, (6, 7))
