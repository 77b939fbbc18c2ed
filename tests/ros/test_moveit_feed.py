"""An executor that follows MoveIt's topic. The test stands in for MoveIt."""

import sys

import pytest

pytest.importorskip("rclpy")
pytest.importorskip("moveit_msgs")

from tests.ros.cell import Cell
from tests.ros.test_planning_scene import REMOVE, at, ball, diff, scene, thing
from tests.ros.using import fails, succeeds

TOPIC = "/monitored_planning_scene"


def test_the_arm_waits_for_a_full_scene_and_then_follows_its_diffs(start, client, panda):
    start(sys.executable, "-m", "cml_robot.ros.nodes.simulator")
    cell = Cell(start, client, panda, "", simulated=True, planning_scene=TOPIC)
    client.wait_for(lambda: len(client.events("ready")) == 2, 240)
    _, end = cell.plan(0.8, 1.5)
    assert "no full scene has come" in fails(client.finish(cell.begin()))

    client.publish(TOPIC, scene(ball("lamp", at(*panda.tool_pose(end)[:3, 3]))))
    client.wait_for(lambda: [event for event in client.events("scene_changed") if event["obstacles"] == 1])
    assert "lamp" in fails(client.finish(cell.begin()))

    client.forget_events()
    client.publish(TOPIC, diff(thing("lamp", REMOVE)))
    client.wait_for(lambda: client.events("scene_changed"))
    succeeds(client.finish(cell.begin()))
