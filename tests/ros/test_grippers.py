"""Executors with grippers of each kind, on one arm. Only the switch and the teaching need no control_msgs."""

import importlib.util
import sys
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("rclpy")

from rclpy.action import GoalResponse
from rclpy.qos import qos_profile_system_default
from std_msgs.msg import Float64MultiArray
from std_srvs.srv import SetBool

import cml_robot as cml
from cml_robot.store.store import Store
from tests.ros.cell import Cell, MockServer, start_mock_arm
from tests.ros.mock_hands import Fingers, FrankaHand, ParallelGripper
from tests.ros.using import fails, succeeds

HAS_ACTIONS = importlib.util.find_spec("control_msgs") is not None
FINGERS = ["panda_finger_joint1", "panda_finger_joint2"]
GRIPPERS = {
    "switch": {"gripper_kind": "switch", "gripper_open": 0.0, "gripper_closed": 24.0, "gripper_settle": 0.2},
    "plain": {},
    "parallel": {"gripper_states": "/parallel/fingers"},
    "franka": {
        "gripper_controller": "/franka_gripper",
        "gripper_action": "gripper_action",
        "gripper_states": "/franka_gripper/joint_states",
    },
}


@pytest.fixture(scope="module")
def cells(start, client, panda):
    start_mock_arm(start, panda.joint_names, panda.home)
    cells = {
        name: Cell(
            start, client, panda, f"/{name}", **{"speed": 1.0, "gripper_controller": "tool"} | settings
        )
        for name, settings in GRIPPERS.items()
        if HAS_ACTIONS or name == "switch"
    }
    fitter = start(
        sys.executable, "-m", "cml_robot.ros.nodes.fitter", "--ros-args", "-p", "gripper_states:=hand"
    )
    client.wait_for(lambda: len(client.events("ready")) == len(cells) + 2, 240)
    for cell in cells.values():
        cell.enable(True)
        cell.show()
    yield cells | {"fitter": fitter}
    for cell in cells.values():
        assert "Traceback" not in cell.started.output, cell.started.output


def afresh(cells, name):
    if name not in cells:
        pytest.skip("control_msgs is not installed")
    cell = cells[name]
    cell.halt()
    assert cell.set(require_grasp=True)
    cell.sent.clear()
    cell.client.forget_events()
    return cell


def work(cell, closes, rest=0.3):
    """The answer to a run with one gripper event."""
    cell.plan(0.02, 0.2, grips=closes, rest=rest)
    return cell.execute()


# A tool that is on or off


@pytest.fixture
def switch(cells):
    return afresh(cells, "switch")


def test_a_switch_takes_its_two_values_on_a_forward_command_controllers_topic(switch, client):
    # ros2_controllers: forward_command_controller/src/forward_controllers_base.cpp.
    received = []
    controller = client.node.create_subscription(
        Float64MultiArray, "/switch/tool/commands", received.append, qos_profile_system_default
    )
    succeeds(work(switch, closes=True))
    succeeds(work(switch, closes=False))
    client.wait_for(lambda: len(received) == 2)
    client.node.destroy_subscription(controller)
    assert [list(message.data) for message in received] == [[24.0], [0.0]]


def test_the_answer_of_a_switchs_service_decides_the_run(switch, client):
    asked = []
    answer = SetBool.Response(success=True)
    service = client.node.create_service(
        SetBool, "/switch/tool/gripper_cmd", lambda request, _: asked.append(request.data) or answer
    )
    succeeds(work(switch, closes=True))
    answer = SetBool.Response(success=False, message="no vacuum")
    assert "failed to take hold: no vacuum" in fails(work(switch, closes=True))
    assert switch.set(require_grasp=False)
    succeeds(work(switch, closes=True))
    assert "failed to let go" in fails(work(switch, closes=False))
    client.node.destroy_service(service)
    assert asked == [True, True, True, False]


# GripperCommand


@pytest.fixture(scope="module")
def server(client):
    return MockServer(
        client, pytest.importorskip("control_msgs.action").GripperCommand, "/plain/tool/gripper_cmd"
    )


@pytest.fixture
def plain(cells, server):
    server.reset()
    return afresh(cells, "plain")


@pytest.mark.parametrize(
    ("closes", "status", "result", "complaint"),
    [
        (True, "succeed", {"reached_goal": True}, ""),
        (True, "abort", {"stalled": True, "position": 0.02}, ""),
        (True, "abort", {"position": 0.04}, "failed to close; it is at 0.040"),
        (True, None, {}, "the gripper gave no result"),
        (False, "abort", {"stalled": True, "position": 0.01}, "failed to open; it is at 0.010"),
        (False, "succeed", {"stalled": True, "position": 0.01}, "failed to open; it is at 0.010"),
        (False, "succeed", {"stalled": True, "position": 0.039}, ""),
    ],
)
def test_the_result_of_a_gripper_goal_decides_the_run(
    plain, server, client, closes, status, result, complaint
):
    plain.plan(0.02, 0.2, grips=closes, rest=0.3)
    run = plain.begin()
    command = server.goal().request.command
    assert (command.position, command.max_effort) == (0.0 if closes else 0.04, 20.0)
    if status:
        server.end(status, **result)
    if complaint:
        assert complaint in fails(client.finish(run))
    else:
        succeeds(client.finish(run))


def test_a_rejected_gripper_goal_brakes_the_arm(plain, server, client):
    server.admission = GoalResponse.REJECT
    assert "the gripper rejected the goal" in fails(work(plain, closes=True, rest=30.0))
    client.wait_for(lambda: len(plain.sent) > 1)


# ParallelGripperCommand


@pytest.fixture(scope="module")
def gripper(client):
    if not hasattr(pytest.importorskip("control_msgs.action"), "ParallelGripperCommand"):
        pytest.skip("needs a control_msgs with ParallelGripperCommand")
    return ParallelGripper(client, FINGERS[0], "/parallel/tool", "/parallel/fingers", 0.04, 0.0)


@pytest.fixture
def parallel(cells, gripper):
    gripper.place(0.04)
    gripper.jams = False
    gripper.allow_stalling = True
    return afresh(cells, "parallel")


@pytest.mark.parametrize("allow_stalling", [True, False])
def test_a_stall_that_is_reported_while_the_fingers_go_on_is_no_failure(parallel, gripper, allow_stalling):
    gripper.allow_stalling = allow_stalling
    gripper.stop = 0.015
    succeeds(work(parallel, closes=True, rest=1.0))
    succeeds(work(parallel, closes=False))
    assert gripper.position > 0.035
    sent = [(list(each.name), list(each.position), list(each.effort)) for each in gripper.commands]
    assert sent == [(FINGERS[:1], [0.0], [20.0]), (FINGERS[:1], [0.04], [20.0])]


def test_fingers_that_jam_while_opening_fail_the_run(parallel, gripper):
    gripper.place(0.01, stop=0.025)
    gripper.jams = True
    assert "failed to open; it is at 0.025" in fails(work(parallel, closes=False))


def test_fingers_on_their_own_topic_are_seen_to_close_on_air(parallel):
    assert "closed on air" in fails(work(parallel, closes=True, rest=30.0))


# Franka's hand


@pytest.fixture(scope="module")
def hand(client):
    pytest.importorskip("control_msgs")
    return FrankaHand(client, FINGERS)


@pytest.fixture
def franka(cells, hand):
    hand.place(hand.MAX_WIDTH / 2)
    return afresh(cells, "franka")


@pytest.fixture(scope="module")
def pick():
    """A job with a block that is 30 mm wide."""
    return cml.plan(cml.read_task(Path(__file__).parents[2] / "sim/tasks/pick.yaml"))


def test_a_hand_that_needs_a_width_closes_on_no_unknown_shape(franka, hand):
    assert "must be told the width" in fails(work(franka, closes=True))
    assert not hand.commands and not franka.sent


def test_an_open_hand_is_not_sent_a_narrower_width_which_it_would_grasp_at(franka, hand):
    succeeds(work(franka, closes=False))
    assert not hand.commands
    hand.place(0.015)
    succeeds(work(franka, closes=False))
    assert hand.position == pytest.approx(0.039)


@pytest.mark.parametrize("width", [0.03, 0.02])
def test_the_hand_grasps_at_the_objects_width(franka, hand, pick, width):
    hand.stop = width / 2
    franka.go_to(pick.trajectory.positions[0])
    franka.offer(pick)
    franka.show_scene(pick.scene)
    answer = franka.execute()
    assert hand.commands[0].position == pytest.approx(0.015, abs=0.002)
    if width == 0.03:
        succeeds(answer)
        assert hand.position == pytest.approx(0.039)
    else:
        assert "grasped nothing of the expected width" in fails(answer)


# Teaching


def test_a_recording_has_the_events_of_fingers_on_their_own_topic(cells, switch, client):
    fingers = Fingers(client, FINGERS, "/hand", 0.04, speed=0.1)
    succeeds(client.call("/cml/record/start"))
    for fingers.target in (0.015, 0.04):
        switch.plan(0.15, 0.5)
        succeeds(switch.execute())
        client.wait_for(lambda: fingers.position == fingers.target)
        switch.plan(0.15, 0.5)
        succeeds(switch.execute())
    succeeds(client.call("/cml/record/stop"))
    fingers.destroy()
    store = Store(cells["fitter"].folder / "store")
    (take,) = store.open_task("default").takes.values()
    assert [event.closes for event in take.gripper] == [True, False]
    assert np.ptp(take.positions[:, 0]) > 0.1
