import subprocess
import sys

import numpy as np
import pytest

from cml_robot.errors import ExecutionError
from cml_robot.execution.arm_state import ArmState
from cml_robot.execution.run import Run
from cml_robot.geometry.shapes import Sphere
from cml_robot.motion.gripper import GripperEvent
from cml_robot.motion.trajectory import Trajectory
from cml_robot.safety.certificate import certify
from cml_robot.safety.plan import Plan
from cml_robot.scene.scene import Scene
from cml_robot.simulation.simulator import Simulator
from tests.execution.bench import TICK, Bench
from tests.execution.test_run import turn

both_interfaces = pytest.mark.parametrize("interface", ["topic", "action"])


class Fingers:
    must_grasp = True

    def __init__(self, failure=""):
        self.commands = []
        self.is_done = True
        self._failure = failure

    def send(self, closes, closure=None):
        self.commands.append(closes)
        self.is_done = False

    def finished(self):
        if self.commands and self._failure:
            raise ExecutionError(self._failure)
        return self.is_done


def under_way(robot, gripper_events=(), **settings):
    """At 1.4 s of the plan, where the base turns at 1.24 rad/s."""
    bench = Bench(Run(robot, turn(robot, gripper=gripper_events), 1.0), **settings)
    assert not bench.run_for(1.4 / bench.pace)
    return bench


def hop(robot):
    """The base turns by 1.2 rad in 1.6 s, while the shoulder lifts the hand 11 mm clear over a ball."""
    positions = np.tile([0.0, 0.0, 0.0, -2.1, 0.0, 2.1, 0.785], (3, 1))
    positions[:, 0] = [-0.6, 0.0, 0.6]
    positions[1, 1] = -0.3
    velocities = np.zeros((3, 7))
    velocities[1, 0] = 1.6
    accelerations = np.zeros((3, 7))
    accelerations[1, 1] = 3.6
    nanoseconds = np.array([0, 8, 16]) * 10**8
    trajectory = Trajectory(robot.joint_names, nanoseconds, positions, velocities, accelerations)
    scene = Scene([Sphere(robot.tool_pose(positions[1])[:3, 3] - [0, 0, 0.066], 0.04)])
    return Plan(trajectory, certify(robot, trajectory, scene), scene)


def stopped_short(bench):
    return bench.run_for(5.0) and bench.position[0] < bench.sent[0].positions[-1, 0] - 0.1


def test_the_supervisor_imports_no_ros():
    check = "import sys, cml_robot.execution.supervisor; sys.exit('rclpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0


@both_interfaces
def test_a_run_ends_when_the_arm_arrives(panda, interface):
    bench = under_way(panda, interface=interface)
    assert bench.run_for(1.7)
    bench.stop()
    assert bench.position == pytest.approx(bench.sent[0].positions[-1])
    assert (bench.supervisor.reason, bench.events, len(bench.sent)) == ("", [], 1)


@both_interfaces
def test_a_stop_is_sent_and_announced_once(panda, interface):
    bench = under_way(panda, interface=interface)
    bench.supervisor.stop("asked", bench.now - 0.01)
    bench.supervisor.stop("asked again", bench.now)
    assert stopped_short(bench)
    assert bench.events == [
        {"event": "stop_sent", "reason": "asked", "latency_s": 0.01, "interface": interface}
    ]
    assert len(bench.sent) == 2
    assert not bench.cancellations
    certify(panda, bench.sent[-1], bench.supervisor.run.plan.scene)


def test_without_a_stamp_a_late_stop_steps_back_by_its_delay(panda):
    bench = under_way(panda, stamps_joint_states=False)
    bench.delays = [0.04]
    bench.stop()
    assert stopped_short(bench)
    assert bench.steps[-1] == pytest.approx(-1.24 * 0.04, abs=0.008)


@pytest.mark.parametrize("delay", [0.0, 0.01, 0.2])
def test_a_goal_that_began_late_is_not_taken_for_an_arm_that_trails(panda, delay):
    bench = under_way(panda, interface="action", delays=[delay])
    bench.stop()
    assert stopped_short(bench)
    assert abs(bench.steps[-1]) < 0.005


def test_a_late_stop_throws_the_arm_into_an_obstacle_unless_it_is_stamped(panda):
    plan = hop(panda)

    def least_clearance(simulator, stamps_joint_states, delay):
        bench = Bench(Run(panda, plan, 1.0), stamps_joint_states=stamps_joint_states)
        bench.run_for(0.7)
        bench.delays = [delay, delay]
        bench.stop()
        bench.run_for(0.8)
        simulator.reset(plan.trajectory.positions[0])
        least = np.inf
        for positions, velocities in bench.commands:
            simulator.command(positions, velocities)
            simulator.step()
            least = min(least, simulator.measure().clearance)
        return least

    with Simulator(panda, plan.scene.obstacles) as simulator:
        assert least_clearance(simulator, stamps_joint_states=False, delay=0.2) <= 0
        for delay in (0.06, 0.12, 0.2):
            assert least_clearance(simulator, stamps_joint_states=True, delay=delay) > 0.01


@pytest.mark.parametrize(("pace", "skew"), [(1.0, 1e9), (1.0, 7.0), (0.7, 1e9), (0.3, 7.0)])
@pytest.mark.parametrize(("delay", "step"), [(0.0, 0.005), (0.02, 0.005), (0.04, 0.008)])
def test_a_late_stop_joins_the_motion_at_any_pace_and_on_any_clock(panda, pace, skew, delay, step):
    bench = under_way(panda, pace=pace, skew=skew)
    bench.delays = [delay]
    bench.stop()
    assert stopped_short(bench)
    assert len(bench.steps) == 2
    assert abs(bench.steps[-1]) < step


@both_interfaces
@pytest.mark.parametrize("delay", [0.2, 0.5, np.inf])
def test_a_stop_that_is_far_too_late_or_lost_is_replaced(panda, delay, interface):
    bench = under_way(panda, interface=interface)
    bench.delays = [delay, 0.05]
    bench.stop()
    assert stopped_short(bench)
    assert np.abs(bench.steps).max() < 0.005
    assert [event["event"] for event in bench.events] == ["stop_sent", "stop_repeated"]


def test_a_controller_that_rejects_every_stamp_is_stopped_without_one(panda):
    bench = Bench(Run(panda, turn(panda), 1.0))
    bench.hidden_skew = 60.0
    bench.run_for(0.8)
    bench.stop()
    assert stopped_short(bench)
    assert np.abs(bench.steps).max() < 0.005


@pytest.mark.parametrize("stamps_joint_states", [True, False])
def test_a_stop_that_went_stale_while_it_was_computed_is_not_sent(panda, monkeypatch, stamps_joint_states):
    bench = under_way(panda, stamps_joint_states=stamps_joint_states)
    braking = bench.supervisor.run.braking
    stalls = [0.0, 0.1]

    def slow_braking(*arguments):
        bench.wait(stalls.pop())
        return braking(*arguments)

    monkeypatch.setattr(bench.supervisor.run, "braking", slow_braking)
    bench.stop()
    assert stopped_short(bench)
    assert abs(bench.steps[-1]) < 0.005


def test_a_state_that_waited_in_a_queue_is_not_taken_for_the_present(panda):
    bench = under_way(panda)
    bench.wait(0.02)
    waiting = bench.position
    bench.wait(0.1)
    bench.arm.queued = 0.1
    bench.arm.update(panda.joint_names, waiting, [], bench.now)
    bench.supervisor.poll()
    bench.stop()
    assert abs(bench.steps[-1]) < 0.005


@pytest.mark.parametrize(
    ("stamps", "expected"),
    [
        (lambda now: now + 50.0, 52.0),
        (lambda now: now + 50.0 - 0.03 * (now > 0.9), 52.0),
        (lambda now: now + 50.0 - 0.02 * (round(50 * now) % 7), 52.0),
        (lambda now: 0.5 * now, None),
        (lambda now: 50.0, None),
        (lambda now: now - 50.0 * (now > 0.95), None),
    ],
    ids=["offset", "delayed", "mostly delayed", "slow", "frozen", "reset"],
)
def test_the_drivers_clock_is_used_only_while_it_keeps_step(stamps, expected):
    arm = ArmState(["a"], 0.5)
    for now in np.arange(0, 1, 0.02):
        arm.note_stamp(stamps(now), now)
    assert arm.driver_time(2.0) == pytest.approx(expected)


def test_stale_states_stop_the_arm_with_a_message_that_does_not_soon_expire(panda):
    bench = Bench(Run(panda, turn(panda), 1.0))
    bench.run_for(0.8)
    bench.silent = True
    bench.delays = [0.3]
    assert bench.run_for(0.6)
    assert "in the last 0.5 s; the cable is out; the arm was not seen to stop" in bench.supervisor.reason
    for _ in range(20):
        bench.wait(0.1)
    assert bench.position == pytest.approx(bench.sent[1].positions[-1])


@both_interfaces
def test_states_that_jump_off_the_path_are_braked_and_never_held(panda, interface):
    bench = under_way(panda, interface=interface)
    bench.offset = 0.3 * np.eye(7)[2]
    assert stopped_short(bench)
    assert "tracking error: panda_joint3 is 0.300 off" in bench.supervisor.reason
    assert bench.position[1:] == pytest.approx(panda.home[1:])


@pytest.mark.parametrize("stamps_joint_states", [True, False])
@pytest.mark.parametrize("polls", [1, 15], ids=["at once", "gradually"])
def test_states_that_are_false_along_the_path_do_not_lead_the_arm_on(panda, stamps_joint_states, polls):
    bench = Bench(Run(panda, turn(panda), 1.0), stamps_joint_states=stamps_joint_states)
    bench.run_for(1.0)
    for offset in np.linspace(0, 0.2, polls + 1)[1:]:
        bench.offset = offset * np.eye(7)[0]
        bench.run_for(5 * TICK)
    assert stopped_short(bench)
    assert "tracking error" in bench.supervisor.reason
    assert len(bench.sent) == 2


def test_a_controller_that_gives_up_ends_the_run_and_is_sent_nothing_more(panda):
    bench = under_way(panda, interface="action")
    bench.failure = "the controller gave up"
    assert stopped_short(bench)
    assert (bench.supervisor.reason, bench.events, len(bench.sent)) == (bench.failure, [], 1)


def test_a_stop_by_topic_is_repeated_however_often_it_is_lost(panda):
    bench = Bench(Run(panda, turn(panda), 0.2))
    bench.run_for(5.0)
    bench.delays = [np.inf] * 6
    bench.stop()
    assert bench.run_for(8.0) and bench.position[0] < bench.sent[0].positions[-1, 0] - 0.1
    assert len(bench.sent) == 8


@pytest.mark.parametrize(("refusals", "cancellations"), [(1, 0), (9, 1)])
def test_a_goal_is_cancelled_only_if_no_braking_goal_is_taken(panda, refusals, cancellations):
    bench = under_way(panda, interface="action")
    bench.refusals = refusals
    bench.stop()
    assert stopped_short(bench)
    assert bench.cancellations == cancellations


def test_a_cancellation_that_is_ignored_is_not_taken_for_a_stop(panda):
    bench = under_way(panda, interface="action", pace=0.2)
    bench.refusals = 9
    bench.cancel = lambda: None
    bench.stop()
    assert bench.run_for(5.1)
    assert bench.supervisor.reason.endswith("not seen to stop: the controller did not end its goal")


def test_a_gripper_event_is_sent_at_its_place_and_waited_for(panda):
    fingers = Fingers()
    bench = under_way(panda, (GripperEvent(2.0, True),), gripper=fingers)
    assert not fingers.commands
    assert not bench.run_for(2.0)
    assert fingers.commands == [True]
    assert bench.events == [{"event": "gripper_event", "closes": True, "sent": True}]
    fingers.is_done = True
    assert bench.run_for(0.1)
    assert not bench.supervisor.reason


def test_a_gripper_that_fails_stops_the_arm(panda):
    bench = under_way(panda, (GripperEvent(1.5, False),), gripper=Fingers("the gripper failed to open"))
    assert stopped_short(bench)
    assert bench.supervisor.reason == "the gripper failed to open"
