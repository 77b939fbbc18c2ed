"""The simulator node in a process of its own, driven as joint_trajectory_controller would be."""

import sys
import time

import numpy as np
import pytest

pytest.importorskip("rclpy")

from action_msgs.msg import GoalStatus
from rcl_interfaces.srv import SetParameters
from rclpy.action import ActionClient
from rclpy.duration import Duration
from rclpy.parameter import Parameter
from sensor_msgs.msg import JointState
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

ARM = "/joint_trajectory_controller"
JOINTS = [f"panda_joint{number}" for number in range(1, 8)]
FINGER = "panda_finger_joint1"


@pytest.fixture(scope="module")
def node(start, client):
    process = start(sys.executable, "-m", "cml_robot.ros.nodes.simulator")
    client.states = client.collect(JointState, "/joint_states", 1)
    client.setter = client.node.create_client(SetParameters, "/cml_simulator/set_parameters")
    client.wait_for(lambda: client.states and client.setter.service_is_ready())
    yield
    process.end()
    assert process.process.returncode == 0 and "Traceback" not in process.output, process.output


@pytest.fixture
def user(node, client):
    client.forget_events()
    yield client
    change(client, lag=0.0, speed_scaling=1.0, noise=0.0, dropout=False)
    client.wait_for(lambda: np.abs(state(client).velocity).max() < 1e-3)


@pytest.fixture(scope="module")
def messages():
    return pytest.importorskip("control_msgs.msg")


@pytest.fixture(scope="module")
def actions():
    return pytest.importorskip("control_msgs.action")


@pytest.fixture(scope="module")
def arm(actions, node, client):
    action = ActionClient(client.node, actions.FollowJointTrajectory, f"{ARM}/follow_joint_trajectory")
    client.wait_for(action.server_is_ready)
    return action


def change(user, **values):
    request = SetParameters.Request(
        parameters=[Parameter(k, value=v).to_parameter_msg() for k, v in values.items()]
    )
    return user.finish(user.setter.call_async(request)).results


def state(user):
    user.states.clear()
    user.wait_for(lambda: len(user.states) > 1)
    return user.states[-1]


def lasting(seconds):
    return Duration(seconds=seconds).to_msg()


def turn(user, seconds=0.5, angle=0.3):
    """Of the base, towards the middle, at an even speed."""
    end = list(state(user).position[:7])
    end[0] += -angle if end[0] > 0 else angle
    point = JointTrajectoryPoint(positions=end, time_from_start=lasting(seconds))
    return JointTrajectory(joint_names=JOINTS, points=[point])


def miss(user, trajectory):
    return abs(state(user).position[0] - trajectory.points[-1].positions[0])


def outcome(user, handle):
    answer = user.finish(handle.get_result_async())
    return answer.status, answer.result.error_code


def test_speed_scaling_pauses_and_resumes_a_motion(user):
    change(user, speed_scaling=0.0)
    trajectory = turn(user, 0.1, 0.1)
    user.publish(f"{ARM}/joint_trajectory", trajectory)
    assert [miss(user, trajectory) for _ in range(8)] == pytest.approx([0.1] * 8, abs=1e-3)
    change(user, speed_scaling=0.5)
    user.wait_for(lambda: user.events("run_measured"))
    assert miss(user, trajectory) < 1e-3


def test_a_lagging_arm_trails_by_lag_times_speed(user):
    change(user, lag=0.1)
    trajectory = turn(user, 0.8, 0.4)
    user.publish(f"{ARM}/joint_trajectory", trajectory)
    user.wait_for(lambda: user.events("run_measured"))
    from std_msgs.msg import UInt8MultiArray

    from cml_robot.ros.conversions import formats
    from cml_robot.ros.runtime import names

    runs = user.collect(UInt8MultiArray, names.MEASURED_RUN, user.latched)
    run = formats.execution_from_bytes(bytes(user.wait_for(lambda: runs)[-1].data))
    left = np.abs(run.positions[:, 0] - trajectory.points[0].positions[0])
    assert np.interp(0.8, run.times, left) == pytest.approx(0.1 * 0.5, abs=0.005)
    assert left[-1] < 1e-3


def test_noise_and_silence_reach_the_joint_states(user):
    change(user, noise=0.01)
    assert np.std([state(user).position[:7] for _ in range(15)], axis=0).mean() == pytest.approx(
        0.01, rel=0.3
    )
    change(user, dropout=True)
    silent_from = user.node.get_clock().now().nanoseconds * 1e-9
    time.sleep(0.2)
    end = time.monotonic() + 0.1
    user.wait_for(lambda: time.monotonic() > end)
    stamp = user.states[-1].header.stamp
    assert stamp.sec + stamp.nanosec * 1e-9 < silent_from


@pytest.mark.parametrize("bad", [{"lag": -1.0}, {"noise": float("nan")}, {"speed_scaling": -0.5}])
def test_a_bad_setting_is_refused_by_name(user, bad):
    (result,) = change(user, **bad)
    assert not result.successful and next(iter(bad)) in result.reason


def test_the_topic_moves_the_fingers_within_their_travel(user):
    for asked, reached in (0.02, 0.02), (0.5, 0.04):
        point = JointTrajectoryPoint(positions=[asked], time_from_start=lasting(0.1))
        user.publish(
            "/gripper_controller/joint_trajectory", JointTrajectory(joint_names=[FINGER], points=[point])
        )
        user.wait_for(lambda goal=reached: abs(state(user).position[7] - goal) < 1e-4, 10)


def test_a_gripper_goal_is_reached_or_stalls(user, actions):
    gripper = ActionClient(user.node, actions.GripperCommand, "/gripper_controller/gripper_cmd")
    user.wait_for(gripper.server_is_ready)
    for asked, reached in (0.01, 0.01), (0.08, 0.04):
        goal = actions.GripperCommand.Goal()
        goal.command.position = asked
        result = user.finish(user.finish(gripper.send_goal_async(goal)).get_result_async()).result
        assert (result.reached_goal, result.stalled) == (asked == reached, asked != reached)
        assert result.position == pytest.approx(reached, abs=1e-3)


def test_a_goal_gives_feedback_and_state_in_scaled_time(user, arm, actions, messages):
    states, feedback = user.collect(messages.JointTrajectoryControllerState, f"{ARM}/controller_state"), []
    change(user, speed_scaling=0.5)
    user.wait_for(lambda: states)
    goal = actions.FollowJointTrajectory.Goal(trajectory=turn(user))
    handle = user.finish(arm.send_goal_async(goal, lambda message: feedback.append(message.feedback)))
    assert outcome(user, handle) == (GoalStatus.STATUS_SUCCEEDED, 0)
    assert miss(user, goal.trajectory) < 1e-3
    last = feedback[-1]
    scaled, real = (Duration.from_msg(p.time_from_start).nanoseconds for p in (last.desired, last.actual))
    assert scaled / real == pytest.approx(0.5)
    assert last.error.positions == pytest.approx(np.subtract(last.desired.positions, last.actual.positions))
    assert states[-1].joint_names == JOINTS
    assert states[-1].feedback.positions == pytest.approx(states[-1].reference.positions, abs=0.01)


def test_a_bad_goal_is_rejected_a_new_one_preempts_and_a_cancel_holds(user, arm, actions):
    def send(trajectory):
        return user.finish(arm.send_goal_async(actions.FollowJointTrajectory.Goal(trajectory=trajectory)))

    first = send(turn(user, 5.0, 1.0))
    assert not send(JointTrajectory(joint_names=JOINTS)).accepted
    second = send(trajectory := turn(user, 5.0, 1.0))
    assert outcome(user, first) == (GoalStatus.STATUS_ABORTED, -1)
    user.wait_for(lambda: miss(user, trajectory) < 0.95)
    second.cancel_goal_async()
    assert outcome(user, second) == (GoalStatus.STATUS_CANCELED, 0)
    user.wait_for(lambda: user.events("run_measured"))
    assert miss(user, trajectory) > 0.3 and abs(state(user).velocity[0]) < 0.01


def test_a_topic_message_replaces_the_motion_and_the_goal_succeeds_elsewhere(user, arm, actions):
    goal = actions.FollowJointTrajectory.Goal(trajectory=turn(user, 5.0, 1.0))
    handle = user.finish(arm.send_goal_async(goal))
    user.publish(f"{ARM}/joint_trajectory", turn(user, 0.1, 0.01))
    assert outcome(user, handle) == (GoalStatus.STATUS_SUCCEEDED, 0)
    assert miss(user, goal.trajectory) > 0.3


@pytest.mark.parametrize(("field", "code"), [("path_tolerance", -4), ("goal_tolerance", -5)])
def test_a_broken_tolerance_aborts_and_holds(user, arm, actions, messages, field, code):
    change(user, lag=0.3)
    goal = actions.FollowJointTrajectory.Goal(trajectory=turn(user), goal_time_tolerance=lasting(0.05))
    setattr(goal, field, [messages.JointTolerance(name=JOINTS[0], position=0.02)])
    assert outcome(user, user.finish(arm.send_goal_async(goal))) == (GoalStatus.STATUS_ABORTED, code)
    user.wait_for(lambda: user.events("run_measured"))
    assert miss(user, goal.trajectory) > 0.05
