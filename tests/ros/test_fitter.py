"""Live teaching, with the fitter as a real process and the test as the arm's driver."""

import contextlib
import os
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

pytest.importorskip("rclpy")

from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import JointState
from trajectory_msgs.msg import JointTrajectory

from cml_robot.demos.demonstration import Demonstration
from cml_robot.demos.reading import read_demonstrations
from cml_robot.ros.bringup.graph import loopback_environment
from cml_robot.ros.conversions.messages import demonstration_to_message
from cml_robot.store.store import Store

FINGERS = ["panda_finger_joint1", "panda_finger_joint2"]
# The fitter, on a disk that is full while the file `full` exists.
FITTER = """
import errno, os
from cml_robot.ros.nodes.fitter import main
fsync = os.fsync
def fail(descriptor):
    if os.path.exists("full"):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    fsync(descriptor)
os.fsync = fail
main()
"""


class Fitter:
    def __init__(self, start, client, folder):
        self._start, self._client, self.folder = start, client, folder
        self.store = Store(folder / "store")
        self._settings = client.node.create_client(SetParameters, "/cml_fitter/set_parameters")
        self.run()

    def run(self):
        self._client.forget_events()
        command = (sys.executable, "-c", FITTER, "--ros-args", "-p", "max_messages:=3000")
        self.started = self._start(*command, folder=self.folder)
        self._client.wait_for(lambda: self._client.events("ready"))

    def choose(self, skill):
        self._client.wait_for(self._settings.service_is_ready)
        request = SetParameters.Request(parameters=[Parameter("skill", value=skill).to_parameter_msg()])
        self.skill = skill
        return self._client.finish(self._settings.call_async(request)).results[0]

    @property
    def takes(self):
        task = self.store.open_task(self.skill)
        return list(task.takes.values()) if task else []


@pytest.fixture(scope="module")
def running(start, client, tmp_path_factory):
    return Fitter(start, client, tmp_path_factory.mktemp("fitter"))


@pytest.fixture
def fitter(running, client, request):
    assert running.choose(request.node.originalname[5:50].strip("_")).successful
    client.forget_events()
    return running


@contextlib.contextmanager
def driver(client, panda, qos=10, speed=0.5, period=0.005, names=None):
    """Turn the base, in simulated time, with names in changing order. Set `.opening` to move the fingers."""
    publisher, done = client.node.create_publisher(JointState, "/joint_states", qos), threading.Event()
    publisher.opening = 0.04

    def publish():
        random, began = np.random.default_rng(0), time.monotonic()
        while not done.wait(period):
            now = time.monotonic() - began
            positions = dict(
                zip(names or panda.joint_names, panda.home + np.eye(7)[0] * speed * now, strict=True)
            )
            order = random.permutation(list(positions)).tolist()
            arm = JointState(name=order, position=[positions[n] for n in order], velocity=[np.nan] * 7)
            hand = JointState(name=FINGERS, position=[publisher.opening] * 2)
            for message in (arm, hand):
                message.header.stamp.sec, message.header.stamp.nanosec = divmod(int(now * 1e9), 10**9)
                publisher.publish(message)

    thread = threading.Thread(target=publish)
    thread.start()
    try:
        yield publisher
    finally:
        done.set()
        thread.join()
        client.node.destroy_publisher(publisher)


def call(client, name, success=True):
    answer = client.call(f"/cml/{name}")
    assert answer.success == success, answer.message
    return answer.message


def shown(panda, turn=0.5):
    phase = np.linspace(0, 1, 60)
    arm = panda.home + np.outer(phase, np.eye(7)[0] * turn)
    fingers = np.outer(phase < 0.5, [0.04, 0.04])
    take = Demonstration([*panda.joint_names, *FINGERS], phase, np.hstack([arm, fingers]))
    return demonstration_to_message(take)


@pytest.mark.parametrize("qos", [10, qos_profile_sensor_data], ids=["reliable", "best-effort"])
def test_alternating_shuffled_messages_become_a_stored_take(fitter, client, panda, qos):
    with driver(client, panda, qos) as publisher:
        assert not publisher.get_subscription_count()
        assert ("reliable" if qos == 10 else "best-effort") in call(client, "record/start")
        assert "is running" in call(client, "record/start", False)
        assert "is running" in call(client, "new_task", False)
        time.sleep(0.3)
        publisher.opening = 0.0
        time.sleep(0.3)
        assert "stored take" in call(client, "record/stop")
        take = fitter.takes[-1]
        client.wait_for(lambda: not publisher.get_subscription_count())
    assert take.positions[:, 1:] == pytest.approx(np.tile(panda.home[1:], (len(take.times), 1)))
    assert np.diff(take.positions[:, 0]) == pytest.approx(0.5 * np.diff(take.times), abs=1e-6)
    assert [event.closes for event in take.gripper] == [True]
    event = client.wait_for(lambda: client.events("demonstration_accepted"))[0]
    assert event["lost"] == 0 and abs(event["messages"] - 2 * len(take.times)) <= 2


def test_still_discarded_and_overlong_recordings_store_nothing(fitter, client, panda):
    assert "nothing is being recorded" in call(client, "record/stop", False)
    with driver(client, panda, speed=0):
        call(client, "record/start")
        time.sleep(0.2)
        assert "motionless" in call(client, "record/stop", False)
    with driver(client, panda, period=0.0002):
        call(client, "record/start")
        call(client, "record/discard")
        call(client, "record/start")
        client.wait_for(lambda: client.events("recording_overflowed"))
        assert "limit of 3000 messages" in call(client, "record/stop", False)
    assert not fitter.takes


def test_silence_is_diagnosed(fitter, client, panda):
    with driver(client, panda, period=60):
        assert f"silent: {client.node.get_name()}" in call(client, "record/start", False)


def test_a_full_disk_refuses_and_keeps_the_recording(fitter, client, panda):
    client.publish("/cml/demonstrations", shown(panda))
    client.wait_for(lambda: client.events("demonstration_accepted"))
    (fitter.folder / "full").touch()
    try:
        with driver(client, panda):
            call(client, "record/start")
            time.sleep(0.3)
            answer = call(client, "record/stop", False)
        assert "space" in answer or "full" in answer
        assert len(fitter.takes) == len(client.events("demonstration_accepted")) == 1
    finally:
        (fitter.folder / "full").unlink()
    assert "stored take 2" in call(client, "record/stop")
    assert "removed take 2" in call(client, "record/undo")
    assert [[event.closes for event in take.gripper] for take in fitter.takes] == [[True]]


def test_a_new_publisher_is_waited_for_and_a_best_effort_one_is_named(fitter, client, panda):
    late = client.node.create_publisher(JointTrajectory, "/cml/demonstrations", 1)
    client.wait_for(late.get_subscription_count)
    answer = client.begin("/cml/new_task")
    time.sleep(0.6)  # as when DDS holds the first message back until a heartbeat
    late.publish(shown(panda))
    assert "1 demonstration(s)" in client.finish(answer).message
    client.node.destroy_publisher(late)
    unheard = client.node.create_publisher(JointTrajectory, "/cml/demonstrations", qos_profile_sensor_data)
    assert "best-effort" in call(client, "new_task", False)
    client.node.destroy_publisher(unheard)


def test_the_terminal_records_into_the_named_skill(fitter, start, client, panda, tmp_path):
    assert not fitter.choose("../outside").successful
    own = {"ROS_DOMAIN_ID": str(start.domain), "CML_ROBOT_HOME": str(fitter.store.root)}
    with (
        driver(client, panda, speed=0.2, period=0.02),
        subprocess.Popen(
            [sys.executable, "-m", "cml_robot", "record", "pour tea", "--csv", tmp_path / "takes"],
            env=loopback_environment() | own,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as terminal,
    ):
        os.write(terminal.stdin.fileno(), b"\nd\n\n")
        client.wait_for(lambda: len(client.events("recording_started")) == 2)
        time.sleep(0.6)
        output = terminal.communicate("\nn\nq\n", timeout=60)[0]
    assert terminal.returncode == 0 and "Stored take 1 of task 1 of skill 'pour tea'" in output
    assert [(task.finished, len(task.takes)) for task in fitter.store.tasks("pour tea")] == [(True, 1)]
    (stored,) = fitter.store.tasks("pour tea")[0].demonstrations
    (written,) = read_demonstrations(tmp_path / "takes/*.csv", panda)
    assert written.positions == pytest.approx(stored.positions)


def test_a_killed_fitter_resumes_and_a_late_learner_catches_up(fitter, start, client, panda):
    for turn in (0.5, 0.52):
        client.publish("/cml/demonstrations", shown(panda, turn))
    # The last event of the test before may arrive only now.
    client.wait_for(
        lambda: [event["skill"] for event in client.events("demonstration_accepted")].count(fitter.skill) == 2
    )
    fitter.started.process.kill()
    fitter.started.process.wait()
    fitter.run()
    opened = client.events("task_opened")[0]
    assert (opened["skill"], opened["demonstrations"]) == (fitter.skill, 2)
    assert "2 demonstration(s)" in call(client, "new_task")

    for outcome in ("prior_updated", "prior_unchanged"):  # the second learner finds nothing new
        learner = start(sys.executable, "-m", "cml_robot.ros.nodes.learner", folder=fitter.folder)
        assert client.wait_for(lambda kind=outcome: client.events(kind))[0]["tasks"] == 1
        learner.end()
    assert fitter.store.prior_versions(fitter.skill) == [1]
