"""What surrounds an executor under test: its user, its planner and mock controllers."""

import json
import os
import signal
import sys
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import yaml
from rcl_interfaces.srv import SetParameters
from rclpy.action import ActionServer, CancelResponse, GoalResponse
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.parameter import Parameter
from rclpy.qos import qos_profile_sensor_data
from rclpy.task import Future
from sensor_msgs.msg import JointState
from std_msgs.msg import String, UInt8MultiArray
from std_srvs.srv import SetBool, Trigger
from trajectory_msgs.msg import JointTrajectory

from cml_robot.motion.gripper import GripperEvent
from cml_robot.motion.trajectory import Trajectory
from cml_robot.ros.runtime import names
from cml_robot.ros.runtime.shared_value import Payload
from cml_robot.safety.certificate import certify
from cml_robot.safety.plan import Plan
from cml_robot.scene.mappings import scene_from_dict, scene_to_dict

ARM = "/joint_trajectory_controller"
PATIENT = 30.0  # s for a scene's proof, so that no test depends on the machine's speed


def start_mock_arm(start, joint_names, positions, controller=ARM, states="/joint_states"):
    """Start ``mock_arm.py``, which announces ``ready`` as the nodes do."""
    arm = json.dumps(
        {"controller": controller, "joints": dict(zip(joint_names, positions)), "states": states}
    )
    return start(sys.executable, str(Path(__file__).with_name("mock_arm.py")), arm)


class Cell:
    """One executor, under a namespace, with the user's and the planner's ends of its topics."""

    def __init__(self, start, client, robot, space, **settings):
        self.client, self.robot, self.space = client, robot, space
        arguments = ["-r", f"__ns:={space or '/'}", "-r", "joint_states:=/joint_states"]
        arguments += ["-r", "cml/events:=/cml/events"]
        for name, value in {
            "state_timeout": 1.5,
            "scene_timeout": PATIENT,
            "controller": ARM,
            **settings,
        }.items():
            arguments += ["-p", f"{name}:={value}"]
        self.started = start(sys.executable, "-m", "cml_robot.ros.nodes.executor", "--ros-args", *arguments)
        self.states = client.collect(JointState, "/joint_states", qos_profile_sensor_data)
        self.sent = client.collect(JointTrajectory, f"{space}/cml/commanded_trajectory")
        self._payload, self._clients, topic = Payload(), {}, f"{space}/{names.CERTIFIED_PLAN}"
        self._run = None
        self._plans = client.node.create_publisher(UInt8MultiArray, topic, client.latched)
        client.node.create_service(
            Trigger, f"{topic}/sync", lambda *_: Trigger.Response(success=True, message=self._payload.digest)
        )

    def request(self, kind, service, **fields):
        if service not in self._clients:
            self._clients[service] = self.client.node.create_client(kind, service)
            self.client.wait_for(self._clients[service].service_is_ready)
        return self.client.finish(self._clients[service].call_async(kind.Request(**fields)))

    def set(self, node="", **values):
        parameters = [Parameter(name, value=value).to_parameter_msg() for name, value in values.items()]
        service = f"{node or self.space + '/cml_executor'}/set_parameters"
        return all(r.successful for r in self.request(SetParameters, service, parameters=parameters).results)

    def faults(self, **values):
        assert self.set("/cml_simulator", **values)

    def enable(self, on):
        assert self.request(SetBool, f"{self.space}/cml/enable", data=on).success

    def joints(self):
        self.states.clear()
        self.client.wait_for(lambda: len(self.states) > 6)
        return np.array(self.states[-1].position[:7])

    def show(self, *balls):
        """Publish a scene of spheres of 2 cm radius, and return it."""
        obstacles = [{"shape": "sphere", "position": ball.tolist(), "radius": 0.02} for ball in balls]
        self.client.publish(f"{self.space}/cml/scene", String(data=str({"obstacles": obstacles})))
        return scene_from_dict({"obstacles": obstacles}, "the scene")

    def show_scene(self, scene):
        self.client.publish(f"{self.space}/cml/scene", String(data=yaml.safe_dump(scene_to_dict(scene))))

    def plan(self, turn, duration, scene=None, shift=0.0, grips=None, rest=1.0):
        """Offer a turn of the base towards the middle, and then a ``rest`` for the gripper if it ``grips``."""
        start = self.joints() + shift
        end = start + np.eye(7)[0] * (-turn if start[0] > 0 else turn)
        self._offer_move(start, end, duration, scene, grips, rest)
        return start, end

    def _offer_move(self, start, end, duration, scene=None, grips=None, rest=0.0):
        knots, times = [start, end], [0, duration]
        if grips is not None:
            knots, times = [start, end, end], [0, duration, duration + rest]
        still = np.zeros((len(knots), 7))
        trajectory = Trajectory(self.robot.joint_names, np.round(np.array(times) * 1e9), knots, still, still)
        scene = scene or scene_from_dict({"obstacles": []}, "the scene")
        robot = self.robot if grips is None else self.robot.with_moving_gripper()
        plan = Plan(trajectory, certify(robot, trajectory, scene), scene)
        self.offer(replace(plan, gripper=() if grips is None else (GripperEvent(duration, grips),)))

    def offer(self, plan):
        self._payload = Payload(plan.to_bytes())
        self._plans.publish(self._payload.to_message())

    def go_to(self, joints):
        """In a straight line, through an empty scene."""
        self.show()
        self._offer_move(self.joints(), joints, 2.0)
        answer = self.execute()
        assert answer.success, answer.message

    def execute(self):
        return self.client.call(f"{self.space}/cml/execute")

    def begin(self):
        self._run = self.client.begin(f"{self.space}/cml/execute")
        return self._run

    def under_way(self, turn=1.0, duration=5.0, moved=0.02):
        start, end = self.plan(turn, duration)
        run = self.begin()
        self.client.wait_for(lambda: run.done() or abs(self.states[-1].position[0] - start[0]) > moved)
        assert not run.done(), run.result().message
        return run, start, end

    def halt(self):
        """End a run that a failed test left, so that the next test does not fail with it."""
        if self._run is not None and not self._run.done():
            self.client.call(f"{self.space}/cml/stop")
            self.client.finish(self._run)

    def reader(self):
        """The id of the process that reads this executor's scenes."""
        tasks = Path(f"/proc/{self.started.process.pid}/task")
        (child,) = " ".join(path.read_text() for path in tasks.glob("*/children")).split()
        return int(child)

    @contextmanager
    def frozen(self, process):
        """Stands for work of any length, whatever the machine's speed."""
        os.kill(process, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(process, signal.SIGCONT)

    def event(self, kind):
        return self.client.wait_for(lambda: self.client.events(kind))[-1]


class MockServer:
    """An action server whose every answer the test gives."""

    def __init__(self, client, kind, name):
        self.client, self.kind = client, kind
        self.admission = GoalResponse.ACCEPT  # or a future of the answer
        self.cancellation = CancelResponse.ACCEPT
        self.requests, self.goals = [], []
        self.server = ActionServer(
            client.node,
            kind,
            name,
            self._execute,
            callback_group=ReentrantCallbackGroup(),
            goal_callback=self._admit,
            cancel_callback=lambda _: self.cancellation,
        )

    async def _admit(self, request):
        self.requests.append(request)
        return await self.admission if isinstance(self.admission, Future) else self.admission

    async def _execute(self, handle):
        handle.ending = Future(executor=self.client.executor)
        self.goals.append(handle)
        status, result = await handle.ending
        getattr(handle, status)()
        return self.kind.Result(**result)

    def goal(self):
        return self.client.wait_for(lambda: self.goals)[0]

    def reset(self):
        self.admission = GoalResponse.ACCEPT
        self.cancellation = CancelResponse.ACCEPT
        self.requests.clear()
        while self.goals:
            self.end("abort")

    def end(self, status, handle=None, **result):
        """End a goal, by default the oldest, by its handle's method ``succeed``, ``abort`` or ``canceled``."""
        handle = handle or self.goal()
        self.goals.remove(handle)
        handle.ending.set_result((status, result))
        self.client.wait_for(lambda: not handle.is_active)
