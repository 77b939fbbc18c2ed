"""The nodes, and the simulator's rules, against the real controller_manager and its controllers on mock hardware."""

from pathlib import Path

import numpy as np
import pytest
from scipy.spatial import KDTree

pytest.importorskip("rclpy")

from action_msgs.msg import GoalStatus
from rclpy.action import ActionClient
from rclpy.duration import Duration
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import JointState
from std_msgs.msg import String
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint
from visualization_msgs.msg import Marker, MarkerArray

import cml_robot as cml
from cml_robot.demo.pick import PickLayout, pick_demonstration
from cml_robot.errors import InputError
from cml_robot.execution.run_log import RunLog
from cml_robot.ros.conversions.messages import demonstration_to_message, seconds
from cml_robot.simulation.trajectory_controller import TrajectoryController, Waypoint
from tests.ros import ros2_control
from tests.ros.using import ball, fails, joints, show_objects, succeeds, teach

pytestmark = ros2_control.needs_ros2_control
both_interfaces = pytest.mark.parametrize("interface", ["action", "topic"])

ARM = "joint_trajectory_controller"
FINGER = "panda_finger_joint1"
ON_THE_BLOCK = 0.015  # m
SETTINGS = ("--robot", "panda", "--gripper-controller", "gripper_controller", "--state-timeout", "1.5")
EVERY_MESSAGE = QoSProfile(depth=20_000, reliability=ReliabilityPolicy.BEST_EFFORT)


@pytest.fixture(scope="module")
def manager(start, client, panda, tmp_path_factory):
    positions = dict(zip(panda.joint_names, panda.home.tolist())) | {FINGER: 0.04}
    urdf = ros2_control.with_mock_hardware(panda.urdf.read_text(), positions, {FINGER: (ON_THE_BLOCK, 0.04)})
    ros2_control.publish_description(client, urdf)
    in_order = {"joints": list(positions), "interfaces": ["position", "velocity"]}
    controllers = {
        "joint_state_broadcaster": (ros2_control.BROADCASTER_TYPE, in_order),
        ARM: ros2_control.arm_controller(panda.joint_names),
        "gripper_controller": (ros2_control.GRIPPER_TYPE, {"joint": FINGER, "goal_tolerance": 0.001}),
    }
    manager = ros2_control.Manager(start, client, tmp_path_factory.mktemp("manager"), controllers)
    client.states = client.collect(JointState, "/joint_states", 1)
    assert tuple(client.wait_for(lambda: client.states)[0].name[:7]) == tuple(panda.joint_names)
    return manager


def test_the_doctor_passes_active_controllers_and_names_an_inactive_one(manager, start):
    def doctor():
        started = start("cml-robot", "doctor", *SETTINGS, "--wait", "20")
        return started.process.wait(120), started.output

    status, output = doctor()
    assert status == 0 and output.count("is active") == 2 and "ParallelGripperCommand" in output, output
    manager.switch(deactivate_controllers=[ARM])
    status, output = doctor()
    manager.switch(activate_controllers=[ARM])
    assert status == 1 and f"set_controller_state {ARM} active" in output, output


# The simulator's rules


class Goals:
    """The controller's action, and what it commands."""

    def __init__(self, client, names):
        from control_msgs.action import FollowJointTrajectory
        from control_msgs.msg import JointTrajectoryControllerState

        self._client, self._names, self._kind = client, list(names), FollowJointTrajectory
        self._action = ActionClient(client.node, self._kind, f"/{ARM}/follow_joint_trajectory")
        self.states = client.collect(
            JointTrajectoryControllerState, f"/{ARM}/controller_state", EVERY_MESSAGE
        )
        client.wait_for(lambda: self._action.server_is_ready() and self.states)

    def send(self, points, delay=0.0):
        """``delay`` is from now to the stamp, s; 0 leaves it out."""
        message = JointTrajectory(joint_names=self._names)
        if delay:
            message.header.stamp = (self._client.node.get_clock().now() + Duration(seconds=delay)).to_msg()
        for point in points:
            fields = {name: list(map(float, value)) for name, value in vars(point).items() if name != "time"}
            message.points.append(
                JointTrajectoryPoint(time_from_start=Duration(seconds=point.time).to_msg(), **fields)
            )
        return self._client.finish(self._action.send_goal_async(self._kind.Goal(trajectory=message)))

    def outcome(self, handle):
        answer = self._client.finish(handle.get_result_async())
        return answer.status, answer.result.error_code

    def close(self):
        self._action.destroy()
        for subscription in list(self._client.node.subscriptions):
            if subscription.topic_name.endswith("controller_state"):
                self._client.node.destroy_subscription(subscription)


@pytest.fixture
def goals(manager, client, panda):
    goals = Goals(client, panda.joint_names)
    yield goals
    goals.close()


def wiggle(start, derivatives):
    """Out and back in 1 s, with this many derivatives at each point."""
    rest = np.zeros((2, 7))
    middle = np.array([np.full(7, 0.1), np.full(7, -0.4)])
    return [
        Waypoint(0.0, start, *rest[:derivatives]),
        Waypoint(0.6, start + 0.05, *middle[:derivatives]),
        Waypoint(1.0, start, *rest[:derivatives]),
    ]


@pytest.mark.parametrize(("derivatives", "delay"), [(0, 0.0), (1, 0.0), (2, 0.0), (2, -0.1)])
def test_the_simulator_interpolates_as_the_controller_does(goals, client, panda, derivatives, delay):
    start = joints(client)
    points = wiggle(start, derivatives)
    model = TrajectoryController(panda.joint_names, start)
    model.follow(panda.joint_names, points, 0.0)
    goals.states.clear()
    assert goals.outcome(goals.send(points, delay)) == (GoalStatus.STATUS_SUCCEEDED, 0)
    moving = [
        state.reference for state in goals.states if np.abs(state.reference.positions - start).max() > 1e-9
    ]
    times = [seconds(point.time_from_start) for point in moving]
    expected = np.array([model.sample(time)[0] for time in times])
    assert np.array([point.positions for point in moving]) == pytest.approx(expected, abs=1e-7)
    assert min(times) >= -delay  # what has passed is skipped


def test_the_simulator_rejects_what_the_controller_does(goals, client, panda):
    start = joints(client)
    model = TrajectoryController(panda.joint_names, start)
    cases = {
        "empty": ([], 0.0),
        "ends in the past": ([Waypoint(0.1, start)], -1.0),
        "last point is not zero": ([Waypoint(0.1, start, np.full(7, 2e-7))], 0.0),
        "strictly increase": ([Waypoint(0.1, start), Waypoint(0.1, start)], 0.0),
        "efforts": ([Waypoint(0.1, start, effort=np.zeros(7))], 0.0),
        "6 positions": ([Waypoint(0.1, start[:6])], 0.0),
    }
    for cause, (points, delay) in cases.items():
        assert not goals.send(points, delay).accepted, cause
        with pytest.raises(InputError, match=cause):
            model.validate(panda.joint_names, points, delay)


def test_goals_end_as_the_simulators_do(goals, client):
    slow = [Waypoint(100.0, joints(client) + 0.01)]
    first = goals.send(slow)
    second = goals.send(slow)
    # Older controllers drop a replaced goal, which rclcpp then reports as cancelled.
    assert goals.outcome(first) in ((GoalStatus.STATUS_ABORTED, -1), (GoalStatus.STATUS_CANCELED, 0))
    second.cancel_goal_async()
    assert goals.outcome(second) == (GoalStatus.STATUS_CANCELED, 0)


def test_velocity_has_no_error_while_only_positions_are_commanded(goals, client):
    goals.outcome(goals.send(wiggle(joints(client), 2)))
    assert any(any(state.reference.velocities) for state in goals.states)
    assert not any(any(state.error.velocities) for state in goals.states)


# The nodes


@pytest.fixture(scope="module")
def up(manager, start, client):
    nodes = (
        "--nodes",
        "executor,adaptation,fitter",
        "--scene-timeout",
        "5",
        "--replan-wait",
        "60",
        "--budget",
        "60",
    )
    launcher = start("cml-robot", "up", "--real", *SETTINGS, *nodes)
    client.wait_for(lambda: len(client.events("ready")) == 3 or launcher.process.poll() is not None, 240)
    assert launcher.process.poll() is None, launcher.output
    client.measured = client.collect(JointState, "/joint_states", EVERY_MESSAGE)
    with cml.Client(domain_id=start.domain) as arm:
        arm.enable()
        yield arm
    assert "Traceback" not in launcher.output, launcher.output


@pytest.fixture
def user(up, client, panda, interface):
    client.set("cml_executor", interface=interface, speed=1.0, replan=False)
    client.publish("/cml/obstacles", MarkerArray(markers=[Marker(action=Marker.DELETEALL)]))
    client.publish("/cml/objects", MarkerArray(markers=[Marker(action=Marker.DELETEALL)]))
    client.publish("/cml/scene", String(data="{obstacles: [], holding: []}"))
    up.open_gripper()
    if np.abs(joints(client) - panda.home).max() > 0.01:
        up.move_to(panda.home)
    succeeds(client.call("/cml/new_task"))
    joints(client)
    client.forget_events()
    return client


def check_path(user, began):
    """From ``began`` (s) on, the hardware kept to the last run's certified path, and did not jump along it.

    Mock hardware is wherever it is told to be, and a real arm would cut across a jump.
    """
    ended = user.wait_for(lambda: user.events("run_ended"))[-1]
    trajectory = RunLog.from_bytes(Path(ended["log"]).read_bytes()).plan.trajectory
    path = trajectory.sample(np.arange(0, trajectory.duration, 1e-4))
    now = user.node.get_clock().now().nanoseconds * 1e-9
    user.wait_for(lambda: seconds(user.measured[-1].header.stamp) > now)
    measured = np.array(
        [state.position[:7] for state in user.measured if seconds(state.header.stamp) > began]
    )
    distances, places = KDTree(path).query(measured)
    assert distances.max() < 5e-4
    # A controller that was kept from the CPU leaps ahead, which is no fault of ours. So only steps back count.
    steps = np.linalg.norm(np.diff(measured, axis=0), axis=1)
    assert steps[np.diff(places) < 0].max(initial=0.0) < 0.1
    return measured


def begin(user):
    """Plan and begin a run. Returns its answer to come, and when it began, s."""
    succeeds(user.call("/cml/plan"))
    began = user.node.get_clock().now().nanoseconds * 1e-9
    run = user.begin("/cml/execute")
    user.wait_for(lambda: user.events("run_started") or run.done())
    assert not run.done(), run.result().message
    return run, began


def teach_job(user, panda):
    layout = PickLayout()
    show_objects(user, layout)
    take = pick_demonstration(panda, layout, np.random.default_rng(0))
    user.publish("/cml/demonstrations", demonstration_to_message(take, panda))


@both_interfaces
def test_a_job(user, panda, interface):
    teach_job(user, panda)
    run, began = begin(user)
    succeeds(user.finish(run))
    check_path(user, began)
    assert user.events("run_started")[0]["interface"] == interface
    fingers = [state.position[7] for state in user.measured if seconds(state.header.stamp) > began]
    assert (min(fingers), fingers[-1]) == pytest.approx((ON_THE_BLOCK, 0.04), abs=0.001)


@both_interfaces
def test_a_stop_brakes_on_the_certified_path_and_the_job_goes_on(user, panda):
    teach_job(user, panda)
    run, began = begin(user)
    user.wait_for(lambda: user.events("gripper_event") and panda.tool_pose(joints(user))[1, 3] < 0.12)
    succeeds(user.call("/cml/stop"))
    assert fails(user.finish(run)) == "stopped: /cml/stop was called"
    check_path(user, began)
    assert len(user.events("gripper_event")) == 1
    assert not any("cancelled" in event["reason"] for event in user.events("stop_repeated"))
    succeeds(user.call("/cml/resume"))
    assert [event["closes"] for event in user.events("gripper_event")] == [True, False]


@both_interfaces
def test_a_splice_goes_round_an_obstacle_on_the_certified_path(user, panda):
    user.set("cml_executor", replan=True)
    start, end = joints(user), teach(user, panda, turn=1.4, seconds=12.0)
    run, began = begin(user)
    user.wait_for(lambda: abs(joints(user)[0] - start[0]) > 0.1)
    user.publish("/cml/obstacles", ball(panda.tool_pose(start + 0.75 * (end - start))[:3, 3]))
    succeeds(user.finish(run))
    assert {event["stopped"] for event in user.events("replanned")} == {False}
    measured = check_path(user, began)
    assert measured[-1] == pytest.approx(end, abs=0.005)
    assert np.abs(measured[:, 1:] - start[1:]).max() > 0.05
