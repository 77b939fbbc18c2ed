"""Executors and the simulator as processes. The tests stand in for the planner, and share the one graph."""

import importlib.util
import os
import signal
import sys
import time
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("rclpy")

from sensor_msgs.msg import JointState
from std_msgs.msg import String
from std_srvs.srv import Trigger
from trajectory_msgs.msg import JointTrajectory
from visualization_msgs.msg import Marker, MarkerArray

from cml_robot.execution.run_log import RunLog
from cml_robot.ros.conversions.messages import seconds
from cml_robot.ros.runtime.arrivals import time_requests
from tests.ros.cell import ARM, PATIENT, Cell, MockServer
from tests.ros.using import fails, succeeds

HAS_ACTIONS = importlib.util.find_spec("control_msgs") is not None
needs_actions = pytest.mark.skipif(not HAS_ACTIONS, reason="control_msgs is not installed")
both_interfaces = pytest.mark.parametrize("interface", ["topic", pytest.param("action", marks=needs_actions)])


@pytest.fixture(scope="module")
def cells(start, client, panda):
    start(sys.executable, "-m", "cml_robot.ros.nodes.simulator")
    cells = {
        "simulated": Cell(start, client, panda, "", simulated=True, gripper_controller="gripper_controller"),
        "real": Cell(start, client, panda, "/real", use_sim_time=True),
    }
    client.wait_for(lambda: len(client.events("ready")) == len(cells) + 1, 240)
    yield cells
    for cell in cells.values():
        assert "Traceback" not in cell.started.output, cell.started.output


@pytest.fixture
def cell(cells, client):
    cell = cells["simulated"]
    cell.faults(lag=0.0, speed_scaling=1.0, noise=0.0, dropout=False)
    for each in cells.values():
        each.halt()
    assert cell.set(interface="auto", speed=1, scene_timeout=PATIENT, require_grasp=True)
    cell.show()
    cell.sent.clear()
    client.forget_events()
    return cell


def test_an_arm_that_moved_after_planning_is_refused(cell):
    cell.plan(0.2, 1.0, shift=0.3 * np.eye(7)[2])
    assert "panda_joint3 is off by 0.300" in fails(cell.execute())
    assert cell.event("run_refused") and not cell.sent


def test_bad_settings_are_refused(cell):
    assert not any(cell.set(speed=speed) for speed in (0.0, 1.5, "fast"))
    assert not cell.set(interface="both")
    assert not any(cell.set(scene_timeout=timeout) for timeout in (0.0, float("nan"), float("inf")))
    assert cell.set(interface="action") == HAS_ACTIONS


@both_interfaces
def test_a_controller_at_a_tenth_of_the_speed_is_waited_for(cell, interface):
    cell.set(interface=interface)
    cell.faults(speed_scaling=0.1)
    _, end = cell.plan(0.1, 0.35)
    succeeds(cell.execute())
    assert cell.joints() == pytest.approx(end, abs=0.005)
    assert cell.event("run_started")["interface"] == interface
    assert len(cell.sent) == 1


def test_lag_and_noise_are_borne_and_executed_clearance_is_reported_apart(cell, client, panda):
    scene = cell.show(panda.tool_pose(cell.joints())[:3, 3] - [0, 0, 0.04])
    cell.plan(0.3, 0.5, scene)
    assert cell.set(speed=0.5)
    cell.faults(lag=0.05, noise=2e-4)
    run = client.begin("/cml/execute")
    cell.event("run_started")
    client.forget_events()  # the simulator may have only just reported the run before
    succeeds(client.finish(run))
    ended = cell.event("run_ended")
    log = RunLog.from_bytes(Path(ended["log"]).read_bytes())
    assert seconds(cell.sent[0].points[-1].time_from_start) == 1.0
    assert 0.01 < ended["planned_clearance_m"] < 0.03
    assert ended["executed_clearance_m"] == pytest.approx(log.clearances.min(), abs=1e-5)
    assert ended["executed_clearance_m"] == pytest.approx(
        cell.event("run_measured")["min_clearance_m"], abs=0.004
    )
    assert ("following_error" in ended) == HAS_ACTIONS


@both_interfaces
def test_a_stop_leaves_the_arm_on_the_path_and_it_can_go_on(cell, client, interface):
    cell.set(interface=interface)
    cell.faults(speed_scaling=0.5)
    run, start, end = cell.under_way(duration=2.5, moved=0.05)
    succeeds(client.call("/cml/stop"))
    assert "/cml/stop was called" in fails(client.finish(run))
    assert cell.event("stop_sent")["latency_s"] >= 0
    log = RunLog.from_bytes(Path(cell.event("run_ended")["log"]).read_bytes())
    assert abs(log.executed[-1, 0] - end[0]) > 0.3
    assert np.abs(log.executed[:, 1:] - start[1:]).max() < 0.005
    assert (np.diff(log.executed[:, 0]) * np.sign(end - start)[0]).min() > -0.02
    assert len(cell.sent) == 2 + len(client.events("stop_repeated"))
    assert seconds(cell.sent[1].header.stamp)
    cell.plan(0.02, 0.2)
    succeeds(cell.execute())


def test_an_obstacle_stops_the_arm_only_if_it_lies_ahead(cell, client, panda):
    run, start, end = cell.under_way(turn=2.0, duration=5.0, moved=0.45)
    behind, ahead = panda.tool_pose([start, end])[:, :3, 3]
    client.forget_events()
    cell.show(behind)
    cell.event("scene_changed")
    assert not client.events("stop_sent")
    cell.show(behind, ahead)
    assert "the scene changed" in fails(client.finish(run))
    assert cell.event("run_measured")["collisions"] == 0


def test_a_stop_does_not_wait_for_a_scene(cell, client):
    run, *_ = cell.under_way()
    with cell.frozen(cell.reader()):
        cell.show(np.full(3, 2.0))
        assert "braking" in client.call("/cml/stop").message
        assert fails(client.finish(run)) == "stopped: /cml/stop was called"
    cell.event("scene_changed")


def test_a_scene_that_is_not_proved_in_time_brakes_the_arm_and_none_starts_before_it_is_read(cell, client):
    assert cell.set(scene_timeout=0.05)
    run, *_ = cell.under_way()
    with cell.frozen(cell.reader()):
        cell.show(np.full(3, 2.0))
        assert "not proved clear in it within 50 ms" in fails(client.finish(run))
        assert cell.event("stop_sent")["latency_s"] >= 0.05
        _, end = cell.plan(0.5, 1.5)
        cell.show(cell.robot.tool_pose(end)[:3, 3])
        cell.sent.clear()
        run = cell.begin()
        for _ in range(3):
            cell.joints()
        assert not run.done()
    assert "scene has changed" in fails(client.finish(run))
    assert not cell.sent


def test_a_request_is_timed_from_its_arrival_and_not_from_its_reading(client):
    arrivals = []
    service = client.node.create_service(Trigger, "/timed", lambda _, answer: time.sleep(0.2) or answer)
    time_requests(service, lambda arrived: arrivals.append((arrived, time.monotonic())))
    called = time.monotonic()
    client.call("/timed")
    ((arrived, answered),) = arrivals
    assert called - 0.01 < arrived < answered - 0.19


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("clearance: !!bool x", "'x' is no bool"),
        (r'obstacles: [{name: "\ud800", shape: cone}]', "lone surrogate"),
        (r'"a\0b": 1', r"unknown key 'a\0b'"),
    ],
)
def test_a_bad_scene_blocks_by_name(cell, client, text, cause):
    cell.plan(0.1, 0.5)
    client.publish("/cml/scene", String(data=text))
    assert cause in fails(cell.execute())


def test_a_flood_of_markers_loses_none(cell, client):
    publisher = client.node.create_publisher(MarkerArray, "/cml/obstacles", 2000)
    client.wait_for(publisher.get_subscription_count)
    marker = Marker(type=Marker.SPHERE)
    marker.scale.x = marker.scale.y = marker.scale.z = 0.01
    marker.pose.position.z = 3.0
    with cell.frozen(cell.reader()):
        for marker.id in range(200):
            publisher.publish(MarkerArray(markers=[marker]))
        cell.joints()
    client.wait_for(lambda: any(event["obstacles"] == 200 for event in client.events("scene_changed")))
    assert len(client.events("scene_changed")) < 100
    client.forget_events()
    publisher.publish(MarkerArray(markers=[Marker(action=Marker.DELETEALL)]))
    assert cell.event("scene_changed")["obstacles"] == 0
    client.node.destroy_publisher(publisher)


def test_a_scene_whose_reader_died_blocks_until_it_is_sent_again(cell, client):
    run, *_ = cell.under_way()
    os.kill(cell.reader(), signal.SIGKILL)
    cell.show(np.full(3, 2.0))
    assert "the scene's reader failed" in fails(client.finish(run))
    cell.plan(0.02, 0.2)
    assert "/cml/scene: the scene's reader failed" in fails(cell.execute())
    cell.show()
    client.publish("/cml/obstacles", MarkerArray(markers=[Marker(action=Marker.DELETEALL)]))
    succeeds(cell.execute())


def test_a_message_that_cannot_be_handled_is_reported(cell, client):
    publisher = client.node.create_publisher(JointState, "/joint_states", 1)
    huge = JointState(name=["x" * 100_000])
    client.wait_for(lambda: publisher.publish(huge) or client.events("message_refused"))
    client.node.destroy_publisher(publisher)
    assert cell.event("message_refused")["topic"] == "/joint_states"
    succeeds(client.call("/cml/stop"))


@both_interfaces
def test_an_arm_whose_states_jump_off_its_path_is_braked_on_it(cell, client, interface):
    cell.set(interface=interface)
    run, *_ = cell.under_way()
    cell.faults(noise=0.2)
    cell.event("stop_sent")
    cell.faults(noise=0.0)
    assert "tracking error" in fails(client.finish(run))
    assert len(cell.sent) == 2


@both_interfaces
def test_silent_joint_states_stop_the_arm(cell, client, interface):
    cell.set(interface=interface)
    run, _, end = cell.under_way(duration=6.0)
    cell.faults(dropout=True)
    assert "no joint state has arrived" in fails(client.finish(run))
    assert "cml_simulator" in cell.event("stop_sent")["reason"]
    cell.event("run_measured")
    cell.faults(dropout=False)
    assert abs(cell.joints()[0] - end[0]) > 0.1


def test_fingers_that_close_on_air_fail_the_run(cell):
    cell.plan(0.05, 0.3, grips=True, rest=10.0)
    assert "closed on air" in fails(cell.execute())


@pytest.mark.parametrize("closes", [False, True])
def test_gripper_events_reach_the_gripper(cell, closes):
    cell.set(require_grasp=False)
    cell.plan(0.05, 0.3, grips=closes)
    succeeds(cell.execute())
    assert cell.event("gripper_event") == {
        "event": "gripper_event",
        "node": "cml_executor",
        "closes": closes,
        "sent": True,
    }
    cell.client.wait_for(lambda: abs(cell.states[-1].position[7] - (0.0 if closes else 0.04)) < 0.003, 10)


def test_a_simulated_executor_may_be_watched_but_commands_no_other_controller(cell, client):
    cell.set(interface="topic")
    received = []
    other = client.node.create_subscription(JointTrajectory, f"{ARM}/joint_trajectory", received.append, 1)
    cell.plan(0.1, 0.5)
    succeeds(cell.execute())
    state = client.node.create_publisher(JointTrajectory, f"{ARM}/controller_state", 1)
    try:
        cell.plan(0.1, 0.5)
        assert f"{client.node.get_name()} would receive" in fails(cell.execute())
    finally:
        client.node.destroy_subscription(other)
        client.node.destroy_publisher(state)
    assert len(received) == 1


def test_a_real_arm_is_off_until_enabled_then_slow_and_stops_when_disabled(cell, cells, client):
    real = cells["real"]
    real.plan(0.1, 0.5, grips=True)
    assert "motion is off" in fails(real.execute())
    real.enable(True)
    assert "no gripper_controller" in fails(real.execute())
    real.plan(0.1, 0.5)
    assert "no scene has arrived" in fails(real.execute())
    real.show()
    run, *_ = real.under_way(turn=0.4, duration=0.5)
    real.enable(False)
    assert "motion was disabled" in fails(client.finish(run))
    assert seconds(real.sent[0].points[-1].time_from_start) == 5.0
    assert "nothing has arrived on /clock" in real.event("clock_mismatch")["reason"]
    assert "motion is off" in fails(real.execute())


def test_a_simulated_executor_sends_no_goal_that_another_server_would_get(cell, client):
    actions = pytest.importorskip("control_msgs.action")
    other = MockServer(client, actions.FollowJointTrajectory, f"{ARM}/follow_joint_trajectory")
    try:
        cell.plan(0.1, 0.5)
        assert f"{client.node.get_name()} would receive" in fails(cell.execute())
    finally:
        other.server.destroy()
    assert not other.requests


def test_an_executor_that_is_told_to_exit_stops_the_arm_first(cell):
    _, _, end = cell.under_way()
    cell.started.process.terminate()
    assert "told to exit" in cell.event("stop_sent")["reason"]
    assert cell.started.process.wait(20) == 0
    assert abs(cell.joints()[0] - end[0]) > 0.3
    assert "told to exit" in cell.event("run_ended")["reason"]
