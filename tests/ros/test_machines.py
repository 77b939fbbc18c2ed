"""Two robots and one learner, each with a store of its own, as on three machines."""

import sys

import numpy as np
import pytest

pytest.importorskip("rclpy")

import json

from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseStamped
from std_msgs.msg import String
from visualization_msgs.msg import MarkerArray

from cml_robot.demo.letter import LetterPlacement, letter_demonstration
from cml_robot.ros.conversions.messages import demonstration_to_message
from cml_robot.store import Store

TABLE = "frames:='{table: {position: [0.4, 0, 0.25]}}'"


def test_two_robots_feed_one_learner_and_plan_on_while_it_is_away(start, client, panda, tmp_path):
    def node(name, machine, *parameters):
        (tmp_path / machine).mkdir(exist_ok=True)
        arguments = [word for parameter in parameters for word in ("-p", parameter)]
        command = [
            sys.executable,
            "-m",
            f"cml_robot.ros.nodes.{name}",
            "--ros-args",
            "-r",
            f"__ns:=/{machine}",
        ]
        return start(*command, *arguments, folder=tmp_path / machine)

    def heard(machine, kind):
        return [
            event
            for event in map(json.loads, (each.data for each in events[machine]))
            if event["event"] == kind
        ]

    events = {
        name: client.collect(String, f"/{name}/cml/events", client.latched) for name in ("a", "b", "hub")
    }
    shared = "learner_namespace:=/hub"
    rng = np.random.default_rng(0)
    for machine in "ab":
        node("fitter", machine, shared)
    adaptation = node("adaptation", "b", shared, "simulated:=true", TABLE)
    node("simulator", "b")
    node("executor", "b", "simulated:=true", TABLE)
    node("viewer", "b")
    client.wait_for(lambda: heard("a", "ready") and len(heard("b", "ready")) == 5, 240)

    # A damaged task does not hold up those after it.
    store = Store(tmp_path / "a" / "store")
    store.add_task("default", [letter_demonstration(panda, LetterPlacement(), np.random.default_rng(1))])
    (store.tasks("default")[0].folder / "takes/000001.npz").write_bytes(b"damaged")

    # The tasks are finished before there is any learner.
    for machine in "ab":
        take = letter_demonstration(panda, LetterPlacement.random(rng), rng)
        client.publish(f"/{machine}/cml/demonstrations", demonstration_to_message(take))
        assert "1 demonstration(s)" in client.call(f"/{machine}/cml/new_task").message
    learner = node("learner", "hub")
    client.wait_for(lambda: any(event["tasks"] == 2 for event in heard("b", "prior_received")), 180)
    client.wait_for(lambda: heard("a", "task_delivered") and heard("b", "task_delivered"))
    assert [len(Store(tmp_path / name / "store").tasks("default")) for name in ("a", "b", "hub")] == [2, 1, 2]
    assert len(heard("a", "task_unreadable")) == 1

    learner.end()
    adaptation.end()
    node("adaptation", "b", shared, "simulated:=true", TABLE)
    client.wait_for(lambda: len(heard("b", "ready")) == 6, 120)
    goal = PoseStamped()
    goal.header.frame_id, goal.pose.position.x, goal.pose.orientation.w = "table", 0.05, 0.0
    client.publish("/b/cml/goal_pose", goal)
    client.publish(
        "/b/cml/scene", String(data="obstacles: [{shape: sphere, radius: 0.03, position: [0.5, 0, 0.15]}]")
    )
    answer = client.call("/b/cml/plan")
    assert answer.success and "0 demonstration(s)" in answer.message, answer.message

    pictures = client.collect(MarkerArray, "/b/cml/markers", client.latched)
    client.wait_for(
        lambda: pictures and {"plan", "obstacles", "tightest"} <= {m.ns for m in pictures[-1].markers}
    )
    end = next(marker for marker in pictures[-1].markers if marker.ns == "plan").points[-1]
    assert (end.x, end.y, end.z) == pytest.approx((0.45, 0, 0.25), abs=1e-4)
    client.publish("/b/cml/demonstrations", demonstration_to_message(take))
    client.wait_for(lambda: {"demonstrations", "spread"} <= {marker.ns for marker in pictures[-1].markers})
    reports = client.collect(DiagnosticArray, "/diagnostics")
    client.wait_for(
        lambda: {"/a/cml_fitter", "/b/cml_executor"} <= {report.status[0].name for report in reports}
    )
