"""`cml-robot up`, as six real processes, used through the public names. The tests share the one graph."""

import os
import signal
import time

import numpy as np
import pytest
import yaml

pytest.importorskip("rclpy")

from geometry_msgs.msg import PoseStamped
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64, String, UInt8MultiArray
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint
from visualization_msgs.msg import Marker, MarkerArray

from cml_robot.demo.pick import PickLayout, pick_demonstration
from cml_robot.demos.demonstration import Demonstration
from cml_robot.reference.reference import Reference
from cml_robot.ros.conversions import formats
from cml_robot.ros.conversions.messages import demonstration_to_message
from cml_robot.ros.runtime.shared_value import Payload
from cml_robot.scene.scene import Scene
from cml_robot.skills.prior import Prior
from cml_robot.store.store import Store
from tests.ros.using import ball, fails, joints, show_objects, succeeds, teach

CONTROLLER = "/joint_trajectory_controller/joint_trajectory"


@pytest.fixture(scope="module")
def up(start, client):
    launcher = start("cml-robot", "up", "--headless")
    client.states = client.collect(JointState, "/joint_states", 1)
    client.wait_for(lambda: len(client.events("ready")) == 6 or launcher.process.poll() is not None, 240)
    assert launcher.process.poll() is None, launcher.output
    return launcher


@pytest.fixture
def user(up, client):
    """The client, with a new task and an empty scene."""
    client.publish("/cml/obstacles", MarkerArray(markers=[Marker(action=Marker.DELETEALL)]))
    client.publish("/cml/scene", String(data="obstacles: []"))
    assert client.call("/cml/new_task").success
    client.forget_events()
    return client


def test_calls_that_come_too_early_say_what_is_missing(up, user):
    assert len(up.nodes()) == 6
    assert "not ready" in fails(user.call("/cml/plan"))
    assert "no certified plan" in fails(user.call("/cml/execute"))


def test_a_taught_motion_is_planned_around_an_obstacle_and_run(user, panda):
    clearances = user.collect(Float64, "/cml/clearance")
    start, end = joints(user), teach(user, panda, turn=1.0, seconds=1.5)
    middle = panda.tool_pose((start + end) / 2)[:3, 3]
    user.publish("/cml/obstacles", ball(middle - [0, 0, 0.02]))
    assert "1 demonstration(s) and 1 obstacle(s)" in succeeds(user.call("/cml/plan"))
    succeeds(user.call("/cml/execute"))

    assert joints(user) == pytest.approx(end, abs=0.01)
    measured = user.wait_for(lambda: user.events("run_measured"))[0]
    assert measured["collisions"] == 0
    assert 0.008 < measured["min_clearance_m"] < 0.06
    assert min(message.data for message in clearances) == pytest.approx(
        measured["min_clearance_m"], abs=0.005
    )
    planned = user.collect(JointTrajectory, "/cml/planned_trajectory", user.latched)
    references = user.collect(UInt8MultiArray, "/cml/reference", user.latched)
    user.wait_for(lambda: planned and references)
    assert planned[-1].points[0].positions == pytest.approx(start, abs=1e-3)
    assert Reference.from_bytes(bytes(references[-1].data)).positions[-1] == pytest.approx(end, abs=0.01)
    assert "not at the plan's start: panda_joint1" in fails(user.call("/cml/execute"))


def test_a_scene_with_uncertainty_is_planned_for_its_risk_and_run(user, panda):
    start, end = joints(user), teach(user, panda, turn=1.5, seconds=1.5)
    below = (panda.tool_pose((start + end) / 2)[:3, 3] - [0, 0, 0.03]).tolist()
    scene = f"{{risk: 0.05, obstacles: [{{shape: sphere, radius: 0.02, position: {below}, position_std: 0.015}}]}}"
    user.publish("/cml/scene", String(data=scene))
    assert "the collision risk is at most" in succeeds(user.call("/cml/plan"))
    succeeds(user.call("/cml/execute"))
    (made,) = user.events("plan_made")
    assert made["risk"]["bound"] <= 0.05 and made["clearance_m"] > 0.018


def test_a_scene_that_is_in_the_way_or_is_not_understood_blocks_the_arm(user, panda):
    sent = user.collect(JointTrajectory, CONTROLLER)
    end = teach(user, panda)
    succeeds(user.call("/cml/plan"))
    user.publish("/cml/obstacles", ball(panda.tool_pose(end)[:3, 3]))
    assert "scene has changed" in fails(user.call("/cml/execute"))
    user.publish("/cml/obstacles", ball([2, 2, 2]))

    user.publish("/cml/obstacles", ball([2, 2, 2], id=7, type=Marker.MESH_RESOURCE))
    assert "ball/7" in fails(user.call("/cml/plan"))
    assert "no certified plan" in fails(user.call("/cml/execute"))
    user.publish("/cml/obstacles", ball([2, 2, 2], id=7, action=Marker.DELETE))
    user.publish("/cml/scene", String(data="obstacels: []"))
    assert "did you mean 'obstacles'" in fails(user.call("/cml/plan"))
    user.publish("/cml/scene", String(data="clearance: 0.02"))
    succeeds(user.call("/cml/plan"))
    assert not sent


def test_a_plan_waits_for_a_new_publishers_obstacle_and_passes_on_warnings(user, panda):
    for turn in (0.5, 0.5, 0.5, 0.1):
        teach(user, panda, turn)
    late = user.node.create_publisher(MarkerArray, "/cml/obstacles", 1)
    user.wait_for(late.get_subscription_count)
    planning = user.begin("/cml/plan")
    time.sleep(1.5)  # as when DDS holds the first message back until a heartbeat
    late.publish(ball([2, 2, 2]))
    answer = succeeds(user.finish(planning))
    user.node.destroy_publisher(late)
    assert "1 obstacle(s)" in answer
    assert "Warning: Take 4" in answer


def test_a_refusal_names_link_and_obstacle(user, panda):
    teach(user, panda)
    user.publish("/cml/obstacles", ball(panda.tool_pose(joints(user))[:3, 3], 0.2))
    assert "ball/0" in fails(user.call("/cml/plan"))
    event = user.wait_for(lambda: user.events("plan_refused"))[0]
    assert event["obstacle"] == "ball/0" and event["link"] in panda.link_names


def test_goals_are_reached_or_refused_by_name(user, panda):
    planned = user.collect(JointTrajectory, "/cml/planned_trajectory")
    goal = teach(user, panda) + 0.05

    def planned_end():
        planned.clear()
        succeeds(user.call("/cml/plan"))
        return np.array(user.wait_for(lambda: planned)[-1].points[-1].positions)

    user.publish("/cml/goal_joints", JointState(name=panda.joint_names[1:], position=goal[1:].tolist()))
    assert "lacks panda_joint1" in fails(user.call("/cml/plan"))
    user.publish("/cml/goal_joints", JointState(name=panda.joint_names[::-1], position=goal[::-1].tolist()))
    assert planned_end() == pytest.approx(goal, abs=1e-4)

    pose, position = PoseStamped(), panda.tool_pose(goal)[:3, 3] + 0.02
    pose.pose.position.x, pose.pose.position.y, pose.pose.position.z = position.tolist()
    pose.pose.orientation.w, pose.header.frame_id = 0.0, "camera"
    user.publish("/cml/goal_pose", pose)
    assert "'camera'" in fails(user.call("/cml/plan"))
    pose.header.frame_id = panda.base_link
    user.publish("/cml/goal_pose", pose)
    assert panda.tool_pose(planned_end())[:3, 3] == pytest.approx(position, abs=2e-3)


@pytest.mark.parametrize("cause", ["/cml/stop was called", "the scene changed"])
def test_a_run_is_cut_short_on_its_path(user, panda, cause):
    start, end = joints(user), teach(user, panda, turn=1.2, seconds=4.0)
    succeeds(user.call("/cml/plan"))
    run = user.begin("/cml/execute")
    user.wait_for(lambda: abs(joints(user)[0] - start[0]) > 0.05)
    if "stop" in cause:
        assert "braking" in succeeds(user.call("/cml/stop"))
    else:
        user.publish("/cml/obstacles", ball(panda.tool_pose(end)[:3, 3]))
    assert cause in fails(user.finish(run))
    stopped = joints(user)
    assert abs(stopped[0] - end[0]) > 0.4
    assert stopped[1:] == pytest.approx(start[1:], abs=0.01)
    assert np.abs(user.states[-1].velocity).max() < 0.02


@pytest.fixture
def user_with_objects(user):
    yield user
    user.publish("/cml/objects", MarkerArray(markers=[Marker(action=Marker.DELETEALL)]))
    user.publish("/cml/scene", String(data="holding: []"))


def test_a_live_take_has_the_objects_as_they_stood_when_it_began(up, user_with_objects, panda):
    user = user_with_objects
    pictures = user.collect(MarkerArray, "/cml/markers", user.latched)
    before = PickLayout(block=(0.6, 0.3))
    show_objects(user, before)
    assert "block, tray" in succeeds(user.call("/cml/record/start"))
    show_objects(user, PickLayout(block=(0.6, 0.2)))
    turned = JointTrajectoryPoint(positions=joints(user) + 0.2 * np.eye(7)[6])
    turned.time_from_start.sec = 1
    user.publish(CONTROLLER, JointTrajectory(joint_names=panda.joint_names, points=[turned]))
    (measured,) = user.wait_for(lambda: user.events("run_measured"))
    succeeds(user.call("/cml/record/stop"))

    (take,) = Store(up.folder / "store").open_task("default").takes.values()
    assert take.objects == before.objects
    assert measured["objects"]["block"]["position"] == pytest.approx((0.6, 0.2, 0.1), abs=0.001)
    user.wait_for(lambda: {"block", "tray"} <= {marker.text for marker in pictures[-1].markers})
    succeeds(user.call("/cml/record/undo"))


def test_what_is_held_and_the_options_count_in_plan_and_run(user, panda):
    start = joints(user)
    end = teach(user, panda)
    tip = (panda.tool_pose((start + end) / 2) @ [0, 0, 0.1, 1])[:3].tolist()
    scene = {"obstacles": [{"shape": "sphere", "radius": 0.01, "position": tip}], "duration": 0.9}
    scene["holding"] = [{"shape": "cylinder", "radius": 0.005, "height": 0.1, "position": [0, 0, 0.05]}]
    user.publish("/cml/scene", String(data=yaml.safe_dump(scene | {"duration": "long"})))
    assert "duration" in fails(user.call("/cml/plan"))
    user.publish("/cml/scene", String(data=yaml.safe_dump(scene)))
    succeeds(user.call("/cml/plan"))
    succeeds(user.call("/cml/execute"))
    (measured,) = user.wait_for(lambda: user.events("run_measured"))
    # The bare hand would pass 9 cm from the ball.
    assert 0.008 < measured["min_clearance_m"] < 0.04
    assert user.events("run_started")[0]["duration_s"] < 1.1


def test_a_job_fails_if_its_object_is_not_there(user_with_objects, panda):
    user = user_with_objects
    layout = PickLayout()
    show_objects(user, layout, pace="fastest")
    take = pick_demonstration(panda, layout, np.random.default_rng(0))
    user.publish("/cml/demonstrations", demonstration_to_message(take, panda))
    assert "among 2 object(s)" in succeeds(user.call("/cml/plan"))
    # Only the simulator learns that everything is far away.
    truth = Scene(objects=PickLayout(block=(2, 2), tray=(2, -2)).objects)
    to_simulator = user.node.create_publisher(UInt8MultiArray, "/cml/internal/scene", user.latched)
    to_simulator.publish(Payload(formats.scene_to_bytes(truth)).to_message())
    clearances = user.collect(Float64, "/cml/clearance")
    user.wait_for(lambda: clearances and clearances[-1].data == 0.25)

    assert "closed on air" in fails(user.call("/cml/execute"))
    user.node.destroy_publisher(to_simulator)
    (measured,) = user.wait_for(lambda: user.events("run_measured"))
    assert measured["job_succeeded"] is False and "closed on air" in measured["reason"]
    assert "may have left block in the hand" in fails(user.call("/cml/plan"))
    # The arm stopped at or just above the old place, where a block would appear round its fingers and push them.
    show_objects(user, PickLayout(block=(0.6, 0.35)), holding=[])
    succeeds(user.call("/cml/plan"))
    assert "needs open fingers" in fails(user.call("/cml/execute"))


def test_the_simulator_rejects_what_the_controller_would(user, panda):
    point = JointTrajectoryPoint(positions=[0.0] * 7, velocities=[0.1] * 7)
    before = joints(user)
    user.publish(CONTROLLER, JointTrajectory(joint_names=panda.joint_names, points=[point]))
    assert "last point" in user.wait_for(lambda: user.events("trajectory_rejected"))[0]["reason"]
    assert joints(user) == pytest.approx(before, abs=1e-3)


def test_a_finished_task_is_stored_without_its_bad_takes_and_trains_the_prior(up, user, panda):
    priors = user.collect(UInt8MultiArray, "/cml/prior", user.latched)
    still = Demonstration(panda.joint_names, np.arange(30.0), np.tile(panda.home, (30, 1)))
    teach(user, panda)
    user.publish("/cml/demonstrations", demonstration_to_message(still))
    user.publish("/cml/demonstrations", JointTrajectory(joint_names=["elbow"]))
    teach(user, panda, seconds=1.4)
    assert "2 demonstration(s)" in succeeds(user.call("/cml/new_task"))
    user.wait_for(lambda: len(user.events("demonstration_refused")) == 2)
    store = Store(up.folder / "store")
    assert len(store.tasks("default")[-1].demonstrations) == 2
    user.wait_for(lambda: priors, 120)
    assert Prior.from_bytes(bytes(priors[-1].data)).tasks >= 1
    assert store.load_prior("default") is not None


def test_ctrl_c_brakes_the_arm_keeps_the_takes_and_leaves_no_process(up, user, panda):
    sent = user.collect(JointTrajectory, "/cml/commanded_trajectory")
    tasks = len(Store(up.folder / "store").tasks("default"))
    start = joints(user)
    teach(user, panda, turn=1.0, seconds=4.0)
    succeeds(user.call("/cml/plan"))
    user.begin("/cml/execute")
    user.wait_for(lambda: abs(joints(user)[0] - start[0]) > 0.05)
    os.killpg(up.process.pid, signal.SIGINT)
    user.wait_for(lambda: user.events("stop_sent"))
    user.wait_for(lambda: len(sent) >= 2)
    assert abs(sent[1].points[-1].positions[0] - sent[0].points[-1].positions[0]) > 0.3
    assert up.process.wait(20) == 0
    assert abs(user.states[-1].position[0] - start[0]) < 0.7
    assert not up.nodes()
    assert "Traceback" not in up.output, up.output
    assert len(Store(up.folder / "store").tasks("default")) == tasks + 1
