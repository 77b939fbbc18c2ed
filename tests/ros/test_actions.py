"""The executor's FollowJointTrajectory goals, against a server whose every answer the test gives."""

import pytest

pytest.importorskip("rclpy")
pytest.importorskip("control_msgs")

from action_msgs.srv import CancelGoal
from control_msgs.action import FollowJointTrajectory
from rclpy.action import CancelResponse, GoalResponse
from rclpy.task import Future

from tests.ros.cell import ARM, Cell, MockServer, start_mock_arm
from tests.ros.using import fails, succeeds


@pytest.fixture(scope="module")
def running(start, client, panda):
    start_mock_arm(start, panda.joint_names, panda.home)
    cell = Cell(start, client, panda, "/mock", interface="action", controller="/mock/arm", speed=1.0)
    cell.arm = MockServer(client, FollowJointTrajectory, "/mock/arm/follow_joint_trajectory")
    client.wait_for(lambda: len(client.events("ready")) == 2, 240)
    cell.enable(True)
    cell.show()
    yield cell
    assert "Traceback" not in cell.started.output, cell.started.output


@pytest.fixture
def mock(running, client):
    """The executor whose controller, ``arm``, is the test's."""
    running.halt()
    running.arm.reset()
    running.sent.clear()
    client.forget_events()
    return running


def move_as_asked(mock):
    """Let the arm make the motion of the mock controller's goal."""
    mock.client.publish(f"{ARM}/joint_trajectory", mock.arm.goal().request.trajectory)


def test_a_goal_succeeds_and_its_largest_feedback_error_is_reported(mock, client):
    _, end = mock.plan(0.05, 0.3)
    run = mock.begin()
    for error in 0.01, -0.03, float("nan"), float("inf"), 0.02:
        feedback = mock.arm.kind.Feedback()
        feedback.error.positions = [0.0] * 6 + [error]
        mock.arm.goal().publish_feedback(feedback)
    move_as_asked(mock)
    client.wait_for(lambda: abs(mock.states[-1].position[0] - end[0]) < 1e-3)
    mock.joints()
    assert not run.done()  # the arm is there, but the controller has not said so
    mock.arm.end("succeed")
    succeeds(client.finish(run))
    assert mock.event("run_ended")["following_error"] == 0.03
    assert [request.trajectory for request in mock.arm.requests] == mock.sent[-1:]


def test_a_success_without_the_motion_is_a_failure(mock, client):
    mock.plan(0.1, 0.5)
    run = mock.begin()
    mock.arm.end("succeed")
    assert "advanced" in fails(client.finish(run))


def test_a_rejected_goal_is_named(mock):
    mock.arm.admission = GoalResponse.REJECT
    mock.plan(0.1, 0.5)
    assert "the controller rejected the goal" in fails(mock.execute())
    assert not mock.event("run_ended")["completed"]


@pytest.mark.parametrize(
    ("code", "meaning"),
    [
        ("SUCCESSFUL", "goal was aborted"),
        ("INVALID_GOAL", "code -1, INVALID_GOAL"),
        ("INVALID_JOINTS", "code -2, INVALID_JOINTS"),
        ("OLD_HEADER_TIMESTAMP", "code -3, OLD_HEADER_TIMESTAMP"),
        ("PATH_TOLERANCE_VIOLATED", "code -4, PATH_TOLERANCE_VIOLATED"),
        ("GOAL_TOLERANCE_VIOLATED", "code -5, GOAL_TOLERANCE_VIOLATED"),
        ("of a vendor", "code -60, which is unknown"),
    ],
)
def test_every_result_code_is_named(mock, client, code, meaning):
    mock.plan(0.1, 0.5)
    run = mock.begin()
    mock.arm.end("abort", error_code=getattr(mock.arm.kind.Result, code, -60), error_string="said so")
    message = fails(client.finish(run))
    assert meaning in message and message.endswith("(said so)")


def test_a_goal_that_someone_else_cancels_is_a_failure(mock, client):
    mock.plan(0.1, 0.5)
    run = mock.begin()
    mock.arm.goal()
    assert mock.request(CancelGoal, "/mock/arm/follow_joint_trajectory/_action/cancel_goal").goals_canceling
    mock.arm.end("canceled")
    assert "goal was cancelled" in fails(client.finish(run))


@pytest.mark.parametrize("accepted", ["before the stop", "after the stop"])
def test_a_stop_replaces_the_goal_by_one_that_brakes(mock, client, accepted):
    admission = mock.arm.admission = Future(executor=client.executor)
    _, end = mock.plan(0.5, 20.0)
    run = mock.begin()
    client.wait_for(lambda: mock.arm.requests)
    mock.arm.admission = GoalResponse.ACCEPT
    if accepted == "after the stop":
        succeeds(client.call("/mock/cml/stop"))
    admission.set_result(GoalResponse.ACCEPT)
    mock.arm.goal()
    if accepted == "before the stop":
        succeeds(client.call("/mock/cml/stop"))
    client.wait_for(lambda: len(mock.arm.requests) > 1)

    def is_over():
        """The first goal ends as in joint_trajectory_controller.cpp's preempt_active_goal."""
        for goal in list(mock.arm.goals):
            is_braking = goal.request.trajectory != mock.arm.requests[0].trajectory
            mock.arm.end("succeed" if is_braking else "abort", goal, error_code=0 if is_braking else -1)
        return run.done()

    client.wait_for(is_over)
    assert fails(run.result()) == "stopped: /cml/stop was called"
    assert mock.event("stop_sent")["interface"] == "action"
    rest = mock.arm.requests[1].trajectory.points[-1]
    assert abs(rest.positions[0] - end[0]) > 0.3 and not any(rest.velocities)


def stopped_with_braking_rejected(mock):
    """The run's answer to come, and its goal."""
    mock.plan(0.5, 20.0)
    run = mock.begin()
    goal = mock.arm.goal()
    mock.arm.admission = GoalResponse.REJECT
    succeeds(mock.client.call("/mock/cml/stop"))
    return run, goal


def test_the_goal_is_cancelled_if_every_braking_goal_is_rejected(mock, client):
    run, goal = stopped_with_braking_rejected(mock)
    client.wait_for(lambda: goal.is_cancel_requested)
    assert len(mock.arm.requests) == 1 + 4
    mock.arm.end("canceled")
    assert fails(client.finish(run)) == "stopped: /cml/stop was called"
    client.wait_for(lambda: "its goal is cancelled" in mock.event("stop_repeated")["reason"])


def test_a_refused_cancellation_is_not_taken_for_a_stop(mock, client):
    mock.arm.cancellation = CancelResponse.REJECT
    run, _ = stopped_with_braking_rejected(mock)
    assert "the arm was not seen to stop" in fails(client.finish(run))
