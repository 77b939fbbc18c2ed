"""`cml-robot up --replan`, with a camera and things that get in the way. The tests share the one graph."""

import json
import time

import numpy as np
import pytest
import yaml

pytest.importorskip("rclpy")

from sensor_msgs.msg import JointState
from std_msgs.msg import String
from visualization_msgs.msg import Marker, MarkerArray

from cml_robot.demo.pick import PickLayout, pick_demonstration
from cml_robot.ros.conversions.messages import demonstration_to_message
from tests.ros.using import ball, fails, joints, show_objects, succeeds, teach

NOTHING = MarkerArray(markers=[Marker(action=Marker.DELETEALL)])
CAMERA = json.dumps(
    {"position": [1.0, 0, 0.9], "look_at": [0.3, 0, 0.45], "width": 100, "height": 70, "rate": 5}
)


@pytest.fixture(scope="module")
def up(start, client):
    launcher = start("cml-robot", "up", "--headless", "--replan")
    client.states = client.collect(JointState, "/joint_states", 1)
    client.wait_for(lambda: len(client.events("ready")) == 6 or launcher.process.poll() is not None, 240)
    assert launcher.process.poll() is None, launcher.output
    # These tests are of what happens, not of how quickly. A busy machine must not change that.
    client.set("cml_executor", scene_timeout=5.0, replan_wait=60.0)
    return launcher


@pytest.fixture
def user(up, client):
    client.publish("/cml/obstacles", NOTHING)
    client.publish("/cml/scene", String(data="obstacles: []"))
    assert client.call("/cml/new_task").success
    client.forget_events()
    return client


def running(user, panda, turn=1.4, seconds=5.0):
    """Begin a swing. Returns its answer to come, and its start and end."""
    start, end = joints(user), teach(user, panda, turn, seconds)
    succeeds(user.call("/cml/plan"))
    run = user.begin("/cml/execute")
    user.wait_for(lambda: user.events("run_started"))
    return run, start, end


def collisions(user):
    return sum(event["collisions"] for event in user.wait_for(lambda: user.events("run_measured")))


def test_a_change_between_planning_and_running_is_proved_again(user, panda):
    start, end = joints(user), teach(user, panda, turn=0.7)
    succeeds(user.call("/cml/plan"))
    user.publish("/cml/obstacles", ball(panda.tool_pose(end)[:3, 3]))
    assert "ball/0" in fails(user.call("/cml/execute"))
    assert joints(user) == pytest.approx(start, abs=1e-3)
    user.publish("/cml/obstacles", ball((2.0, 0.0001, 0)))
    succeeds(user.call("/cml/execute"))


def test_a_plan_waits_for_joint_states_that_are_slow_to_come(user, panda):
    teach(user, panda)
    succeeds(user.call("/cml/plan"))
    user.set("cml_simulator", dropout=True)
    time.sleep(0.7)  # until the last state is stale
    answer = user.begin("/cml/plan")
    time.sleep(1.5)
    user.set("cml_simulator", dropout=False)
    succeeds(user.finish(answer))


def test_it_goes_round_a_marker_that_appears(user, panda):
    pictures = user.collect(MarkerArray, "/cml/markers", user.latched)
    run, start, end = running(user, panda)
    user.publish("/cml/obstacles", ball(panda.tool_pose(start + 0.65 * (end - start))[:3, 3]))
    succeeds(user.finish(run))
    assert user.events("replanned") and user.events("run_progress") and collisions(user) == 0
    assert joints(user) == pytest.approx(end, abs=0.005)
    user.wait_for(lambda: "replanned" in {marker.ns for marker in pictures[-1].markers})


def test_it_follows_a_new_goal(user, panda):
    run, _, end = running(user, panda, seconds=2.5)
    goal = end + 0.1 * np.eye(7)[6]
    user.publish("/cml/goal_joints", JointState(name=panda.joint_names, position=goal.tolist()))
    succeeds(user.finish(run))
    assert joints(user) == pytest.approx(goal, abs=0.005)


@pytest.mark.parametrize("then", ["the way clears", "a stop", "the time is up"])
def test_without_a_way_it_brakes_and_waits(user, panda, then):
    user.set("cml_executor", replan_wait=0.3 if then == "the time is up" else 60.0)
    run, _, end = running(user, panda, turn=1.0, seconds=2.5)
    user.publish("/cml/obstacles", ball(panda.tool_pose(end)[:3, 3], diameter=0.1))
    user.wait_for(lambda: user.events("run_waiting"))
    if then == "the way clears":
        user.publish("/cml/obstacles", NOTHING)
        succeeds(user.finish(run))
        assert joints(user) == pytest.approx(end, abs=0.005)
    elif then == "a stop":
        succeeds(user.call("/cml/stop"))
        assert "/cml/stop was called" in fails(user.finish(run))
    else:
        assert "replan_wait" in fails(user.finish(run))
    assert collisions(user) == 0 and len(user.events("run_ended")) == 1
    user.set("cml_executor", replan_wait=60.0)


def test_it_plans_among_what_the_camera_sees_until_the_camera_falls_silent(user, panda):
    start, end = joints(user), teach(user, panda, turn=1.4, seconds=2.5)
    unseen = {
        "shape": "sphere",
        "radius": 0.03,
        "position": panda.tool_pose((start + end) / 2)[:3, 3].tolist(),
    }
    user.publish("/cml/simulator/obstacles", String(data=yaml.safe_dump({"obstacles": [unseen]})))
    # The ball's back is not seen, and is up to √2 radii from what is.
    user.publish("/cml/scene", String(data="{obstacles: [], clearance: 0.05}"))
    user.set("cml_executor", cameras="panda_link0")
    assert "camera 'panda_link0' on /cml/point_cloud has sent nothing" in fails(user.call("/cml/plan"))
    user.set("cml_simulator", camera=CAMERA)
    user.wait_for(lambda: any(event["obstacles"] for event in user.events("scene_changed")))
    assert "on the arm" in succeeds(user.call("/cml/plan"))
    user.set("cml_simulator", camera="")
    user.wait_for(lambda: "has been silent" in user.call("/cml/plan").message)
    user.set("cml_simulator", camera=CAMERA)
    user.wait_for(lambda: user.call("/cml/plan").success)
    succeeds(user.call("/cml/execute"))
    assert collisions(user) == 0 and user.events("run_measured")[0]["min_clearance_m"] < 0.08
    assert "1 demonstration(s)" in succeeds(user.call("/cml/new_task"))

    user.set("cml_simulator", camera="")
    user.publish("/cml/simulator/obstacles", String(data="obstacles: []"))
    user.wait_for(lambda: "has been silent" in user.call("/cml/plan").message)
    user.set("cml_executor", cameras="")
    teach(user, panda)
    assert "0 obstacle(s)" in succeeds(user.call("/cml/plan"))


def test_a_stopped_job_is_resumed_with_what_is_in_the_hand(user, panda):
    assert "no stopped job" in fails(user.call("/cml/resume"))
    layout = PickLayout()
    show_objects(user, layout, speed=1.5)
    take = pick_demonstration(panda, layout, np.random.default_rng(0))
    user.publish("/cml/demonstrations", demonstration_to_message(take, panda))
    succeeds(user.call("/cml/plan"))
    run = user.begin("/cml/execute")
    user.wait_for(lambda: user.events("gripper_event") and panda.tool_pose(joints(user))[2, 3] > 0.17)
    succeeds(user.call("/cml/stop"))
    fails(user.finish(run))
    assert "call /cml/resume" in fails(user.call("/cml/plan"))
    user.wait_for(lambda: user.events("run_measured"))

    succeeds(user.call("/cml/resume"))
    assert [event["closes"] for event in user.events("gripper_event")] == [True, False]
    _, measured = user.wait_for(lambda: len(user.events("run_measured")) > 1 and user.events("run_measured"))
    assert measured["objects"]["block"]["position"][:2] == pytest.approx(layout.tray, abs=0.01)
    assert "no stopped job" in fails(user.call("/cml/resume"))
    succeeds(user.call("/cml/plan"))
