import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from cml_robot.planning import warm_up
from cml_robot.ros.bringup.graph import LAUNCHER_VARIABLE, loopback_environment, private_domain


class Started:
    """A launcher that a test started, in a process group of its own, like a terminal's job."""

    def __init__(self, command, folder, environment):
        self.log = Path(folder) / "output.txt"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                command, cwd=folder, env=environment, stdout=log, stderr=log, start_new_session=True
            )
        self.folder = Path(folder)

    @property
    def output(self):
        return self.log.read_text()

    def nodes(self):
        """The ids of the live processes that this launcher started."""
        mark = f"\0{LAUNCHER_VARIABLE}={self.process.pid}\0".encode()
        found = []
        for path in Path("/proc").glob("[0-9]*/environ"):
            try:
                if mark in b"\0" + path.read_bytes():
                    found.append(int(path.parent.name))
            except OSError:
                continue
        return found

    def wait_for(self, condition, timeout=120, running=True):
        deadline = time.monotonic() + timeout
        while not condition():
            assert not running or self.process.poll() is None, self.output
            assert time.monotonic() < deadline, self.output
            time.sleep(0.1)

    def end(self):
        self.process.terminate()
        try:
            self.process.wait(20)
        finally:
            self.process.kill()


@pytest.fixture(scope="module")
def start(tmp_path_factory, panda):
    """Start a command on loopback, in this module's domain, outside the checkout."""
    pytest.importorskip("rclpy")
    warm_up(panda)  # on a new machine the nodes would each compile the kernels, side by side
    started = []
    with private_domain() as domain:

        def start(*command, folder=None):
            folder = folder or tmp_path_factory.mktemp("run")
            own = {
                "ROS_DOMAIN_ID": str(domain),
                "CML_ROBOT_HOME": f"{folder}/store",
                "ROS_LOG_DIR": f"{folder}/log",
            }
            if command[0] == "cml-robot":
                command = (sys.executable, "-m", "cml_robot", *command[1:])
            started.append(Started(command, folder, loopback_environment() | own))
            return started[-1]

        start.domain = domain
        yield start
        for launcher in started:
            launcher.end()


class Client:
    """A user's node: it knows only the public names and standard messages."""

    def __init__(self, domain):
        import rclpy
        from rclpy.executors import SingleThreadedExecutor
        from rclpy.qos import DurabilityPolicy, QoSProfile
        from rclpy.signals import SignalHandlerOptions
        from std_msgs.msg import String

        self.context = rclpy.Context()
        rclpy.init(
            args=[], context=self.context, domain_id=domain, signal_handler_options=SignalHandlerOptions.NO
        )
        self.node = rclpy.create_node(f"user_{os.getpid()}", context=self.context)
        self.executor = SingleThreadedExecutor(context=self.context)
        self.executor.add_node(self.node)
        self.latched = QoSProfile(depth=200, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self._events = self.collect(String, "/cml/events", self.latched)
        self._publishers, self._clients = {}, {}

    def collect(self, kind, topic, qos=10):
        messages = []
        self.node.create_subscription(kind, topic, messages.append, qos)
        return messages

    def events(self, kind):
        return [event for event in (json.loads(m.data) for m in self._events) if event["event"] == kind]

    def forget_events(self):
        self._events.clear()

    def wait_for(self, condition, timeout=60):
        deadline = time.monotonic() + timeout
        while not (result := condition()):
            assert time.monotonic() < deadline, [message.data for message in self._events]
            self.executor.spin_once(timeout_sec=0.05)
        return result

    def publish(self, topic, message):
        if topic not in self._publishers:
            self._publishers[topic] = self.node.create_publisher(type(message), topic, 10)
            self.wait_for(self._publishers[topic].get_subscription_count)
        self._publishers[topic].publish(message)

    def begin(self, service):
        from std_srvs.srv import Trigger

        if service not in self._clients:
            self._clients[service] = self.node.create_client(Trigger, service)
            self.wait_for(self._clients[service].service_is_ready)
        return self._clients[service].call_async(Trigger.Request())

    def finish(self, future):
        self.wait_for(future.done)
        return future.result()

    def call(self, service):
        return self.finish(self.begin(service))

    def set(self, node, **values):
        from rcl_interfaces.srv import SetParameters
        from rclpy.parameter import Parameter

        if node not in self._clients:
            self._clients[node] = self.node.create_client(SetParameters, f"/{node}/set_parameters")
            self.wait_for(self._clients[node].service_is_ready)
        parameters = [Parameter(name, value=value).to_parameter_msg() for name, value in values.items()]
        answer = self.finish(self._clients[node].call_async(SetParameters.Request(parameters=parameters)))
        assert all(result.successful for result in answer.results), answer

    def close(self):
        self.executor.shutdown()
        self.node.destroy_node()
        self.context.shutdown()


@pytest.fixture(scope="module")
def client(start, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        confined = loopback_environment()
        for name in set(os.environ) - set(confined):
            patch.delenv(name)
        for name in ("ROS_AUTOMATIC_DISCOVERY_RANGE", "ROS_LOCALHOST_ONLY"):
            patch.setenv(name, confined[name])
        patch.setenv("ROS_LOG_DIR", str(tmp_path_factory.mktemp("log")))
        client = Client(start.domain)
        yield client
        client.close()
