"""The simulator node: PyBullet behind ros2_control's interfaces, in step with the wall clock."""

from __future__ import annotations

import contextlib
import math
import time
from typing import Any

import numpy as np
from rcl_interfaces.msg import SetParametersResult
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64, String, UInt8MultiArray

from cml_robot.errors import InputError
from cml_robot.ros.conversions import formats
from cml_robot.ros.drivers.simulated_camera import SimulatedCamera
from cml_robot.ros.drivers.simulated_controller import SimulatedController
from cml_robot.ros.drivers.simulated_gripper import SimulatedGripper
from cml_robot.ros.drivers.simulated_run import SimulatedRun, judged
from cml_robot.ros.drivers.simulated_scene import SimulatedScene
from cml_robot.ros.drivers.simulated_switch import SimulatedSwitch
from cml_robot.ros.drivers.simulated_window import SimulatedWindow
from cml_robot.ros.runtime import names
from cml_robot.ros.runtime.node import CmlNode, latched
from cml_robot.ros.runtime.process import run_node
from cml_robot.ros.runtime.shared_value import Payload
from cml_robot.safety.plan import Plan
from cml_robot.scene.mappings import scene_from_dict
from cml_robot.simulation.simulator import Simulator
from cml_robot.util.arrays import Array
from cml_robot.util.fields import load_yaml

_LONGEST_CATCH_UP = 0.5  # s; beyond this a starved process lets its time slip
_MOST_WORK = 0.05  # s of CPU in one catch-up; joint states and a gripper's commands wait behind it
_SETTLING = 0.05  # s of measuring after a motion's end
_CAUGHT_UP = 1e-4  # rad or m between a lagging arm's command and the controller's
_FAULTS: dict[str, tuple[float | bool, str]] = {
    "lag": (0.0, "Time constant, s, with which the arm follows its commands"),
    "speed_scaling": (1.0, "Rate of the controller's clock, like a pendant's slider; 0 pauses"),
    "noise": (0.0, "Standard deviation, rad or m, of the arm's reported positions"),
    "dropout": (False, "Joint states are silent"),
}


class SimulatorNode(CmlNode):
    def __init__(self) -> None:
        super().__init__("cml_simulator")
        robot = self.load_robot()
        self._robot = robot
        controller = self.setting("controller", names.CONTROLLER, "Name of the controller to stand in for")
        gripper = self.setting(
            "gripper_controller", names.SIMULATED_GRIPPER, "Name of the gripper's controller"
        )
        rate = self.setting("rate", 50.0, "Joint states a second")
        if not 0 < rate < math.inf:
            raise InputError(f"rate must be a positive number, not {rate}")
        for name, (default, description) in _FAULTS.items():
            self.setting(name, default, description, changeable=True)
        answer = _check_faults(self.get_parameters(list(_FAULTS)))
        if not answer.successful:
            raise InputError(answer.reason)
        self.add_on_set_parameters_callback(_check_faults)
        self._random = np.random.default_rng(0)
        gui = self.setting("gui", False, "Open PyBullet's window")
        self._scene = SimulatedScene(robot)
        self._window = SimulatedWindow(self, robot, self._scene) if gui else None
        simulator = self._simulator
        self._drive = simulator.positions  # the command, after the lag
        self._time = 0.0
        self._wall_origin = time.monotonic()
        self._last_moved = -math.inf
        self._run: SimulatedRun | None = None
        self._plan_data = b""  # of the latest certified plan
        self._least_clearance = math.inf  # clearance since the last message
        self._states = self.create_publisher(JointState, names.JOINT_STATES, 10)
        self._clearance = self.create_publisher(Float64, names.CLEARANCE, 10)
        self._measured = self.create_publisher(UInt8MultiArray, names.MEASURED_RUN, latched())
        self._controller = SimulatedController(
            self, controller, list(robot.joint_names), self._measure, self._catch_up
        )
        self._gripper = SimulatedGripper(self, gripper, self._scene) if simulator.fingers else None
        if not robot.gripper.fingers:
            SimulatedSwitch(self, gripper, self._scene)
        self.create_subscription(UInt8MultiArray, names.KNOWN_SCENE, self._set_scene, latched())
        self.create_subscription(UInt8MultiArray, names.CERTIFIED_PLAN, self._set_plan, latched())
        self.create_subscription(UInt8MultiArray, names.GIVEN_PLAN, self._set_plan, 1)
        self.create_subscription(UInt8MultiArray, names.RUNNING_PLAN, self._replace_plan, latched())
        self.create_subscription(String, names.UNANNOUNCED, self._set_unannounced, 10)
        self._camera = SimulatedCamera(self, robot)
        self.every(1 / rate, self._tick)

    @property
    def _simulator(self) -> Simulator:
        return self._scene.simulator

    async def close(self) -> None:
        self.exit_status = self.exit_status or 0
        if self._window is not None:
            self._window.close()
        self._simulator.close()

    def _set_scene(self, message: UInt8MultiArray) -> None:
        if self.exit_status is None:
            try:
                self._scene.receive(formats.Setup.from_bytes(bytes(message.data)))
            except InputError as error:
                self.announce("scene_refused", reason=str(error))
            else:
                self._apply_scene()

    def _apply_scene(self) -> None:
        try:
            self._scene.apply(None if self._run is None else self._run.handled)
        except InputError as error:
            self.announce("scene_refused", reason=str(error))

    def _set_plan(self, message: UInt8MultiArray) -> None:
        self._plan_data = bytes(message.data)

    def _replace_plan(self, message: UInt8MultiArray) -> None:
        """A job is judged by the last plan that took over."""
        if self._run is not None and self._run.job is not None:
            self._run.job = Plan.from_bytes(bytes(message.data))

    def _set_unannounced(self, message: String) -> None:
        where = f"/{names.UNANNOUNCED}"
        scene = scene_from_dict(load_yaml(message.data, where), where)
        self._scene.unannounced = tuple(scene.without_clouds.fixed_obstacles)
        self._apply_scene()

    def _plan_among_objects(self) -> Plan | None:
        """Read only if it can be a job's, since a large scene takes long."""
        if self._plan_data and self._simulator.object_poses:
            with contextlib.suppress(InputError):  # the executor refuses it too
                return Plan.from_bytes(self._plan_data)
        return None

    def _fault(self, name: str) -> Any:
        return self.get_parameter(name).value

    def _measure(self) -> Array:
        """Positions and velocities, (2, D), as the sensors give them."""
        positions = self._simulator.positions
        noise = self._random.normal(0.0, self._fault("noise"), len(positions))
        return np.array([positions + noise, self._simulator.velocities])

    def _catch_up(self, until: float) -> float:
        """Step up to a time of ``time.monotonic()``, and return by how many s the physics then trail the present."""
        self._wall_origin = max(self._wall_origin, until - self._time - _LONGEST_CATCH_UP)
        behind = until - self._wall_origin - self._time  # s
        began = time.thread_time()
        for _ in range(int(behind / self._simulator.time_step)):
            self._step()
            if time.thread_time() - began > _MOST_WORK:
                self._wall_origin = until - self._time
                break
        return time.monotonic() - max(until, self._wall_origin + self._time)

    def _step(self) -> None:
        simulator = self._simulator
        step = self._simulator.time_step
        self._time += step
        wanted, rates = self._controller.advance(step, self._fault("speed_scaling"))
        if self._controller.moving or np.abs(wanted - self._drive).max() > _CAUGHT_UP:
            self._last_moved = self._time
        if lag := self._fault("lag"):
            rates = (wanted - self._drive) / (lag + step)
            wanted = self._drive + rates * step
        self._drive = wanted
        if self._gripper is not None:
            self._gripper.advance(step)
        is_running = self._time <= self._last_moved + _SETTLING
        if is_running and self._run is None:
            self._run = SimulatedRun(simulator, self._plan_among_objects())
        simulator.command(wanted, rates)
        simulator.step()
        if self._run is None:
            return
        if is_running or simulator.gripper_state.moving:
            self._least_clearance = min(self._least_clearance, self._run.add(self._time))
        else:
            self._report(self._run)
            self._run = None
            self._apply_scene()

    def _tick(self) -> None:
        if self.exit_status is not None:
            return
        self._controller.take_waiting()
        self._catch_up(time.monotonic())
        stamp = self.get_clock().now().to_msg()
        if not self._fault("dropout"):
            self._publish_joints(stamp)
        self._controller.publish(self._fault("speed_scaling"))
        least = (
            self._least_clearance if self._least_clearance < math.inf else self._simulator.measure().clearance
        )
        self._clearance.publish(Float64(data=least))
        self._least_clearance = math.inf
        self._camera.tick(self._simulator, stamp)

    def _publish_joints(self, stamp: Any) -> None:
        positions, velocities = self._measure().tolist()
        held = self._simulator.held_states
        state = JointState(
            name=[*self._robot.joint_names, *held],
            position=positions + [position for position, _ in held.values()],
            velocity=velocities + [velocity for _, velocity in held.values()],
        )
        state.header.stamp = stamp
        self._states.publish(state)

    def _report(self, run: SimulatedRun) -> None:
        measured = run.finish()
        execution = judged(measured, self._robot, run.job)
        details: dict[str, object] = {}
        if execution.objects:
            details["objects"] = {name: pose._asdict() for name, pose in execution.objects.items()}
        if run.job is not None:
            details["job_succeeded"] = execution.failure is None
        if execution.failure:
            details["reason"] = execution.failure
        if execution.notes:
            details["notes"] = execution.notes
        self._measured.publish(Payload(formats.execution_to_bytes(measured)).to_message())
        self.announce(
            "run_measured",
            min_clearance_m=execution.min_clearance,
            collisions=execution.collisions,
            **details,
        )


def _check_faults(parameters: list[Any]) -> SetParametersResult:
    for parameter in parameters:
        name = parameter.name
        value = parameter.value
        if name in _FAULTS and not (isinstance(value, float | bool) and 0 <= value < math.inf):
            return SetParametersResult(successful=False, reason=f"{name} must be 0 or more, not {value}")
    return SetParametersResult(successful=True)


def main() -> None:
    run_node(SimulatorNode)


if __name__ == "__main__":
    main()
