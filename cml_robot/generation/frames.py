"""The states, actions and object poses of a simulated run, at a dataset's rate."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from scipy.interpolate import interp1d

from cml_robot.export.samples import GRIPPER, gripper_commands, sample_times
from cml_robot.safety.plan import Plan
from cml_robot.scene.objects import SceneObject
from cml_robot.simulation.simulator import Simulator
from cml_robot.util.arrays import Array

STATE = "observation.state"
OBJECTS = "observation.environment_state"
ACTION = "action"
_POSE = ("x", "y", "z", "qx", "qy", "qz", "qw")


def feature_names(
    joints: Sequence[str], has_gripper: bool, objects: Sequence[SceneObject]
) -> dict[str, list[str]]:
    """The names of the values of each feature."""
    motors = [*joints, GRIPPER] if has_gripper else list(joints)
    poses = [f"{thing.name}.{part}" for thing in objects for part in _POSE]
    return {STATE: motors, OBJECTS: poses, ACTION: motors}


class FrameRecorder:
    """Give ``watch`` to ``Simulator.execute``. A frame that falls between two steps is interpolated."""

    def __init__(self, simulator: Simulator, plan: Plan, fps: int) -> None:
        self._simulator = simulator
        self._plan = plan
        self._fps = fps
        self._frame_times = sample_times(plan, fps)
        in_steps = np.round(self._frame_times / simulator.time_step, 6)
        self._wanted_steps = {*map(math.floor, in_steps), *map(math.ceil, in_steps)}
        self._times: list[float] = []
        self._states: list[list[float]] = []
        self._poses: list[list[list[float]]] = []

    def watch(self, time: float) -> None:
        """Read the simulator, if a frame is next to this time in s."""
        simulator = self._simulator
        if round(time / simulator.time_step) not in self._wanted_steps:
            return
        closure = [min(max(simulator.gripper_state.closure, 0.0), 1.0)] if self._plan.gripper else []
        simulated = simulator.object_poses
        poses = [simulated.get(thing.name, thing) for thing in self._plan.scene.objects]
        self._times.append(time)
        self._states.append([*simulator.positions, *closure])
        self._poses.append([[*pose.position, *pose.orientation] for pose in poses])

    def frames(self, usual_orientations: Array) -> dict[str, Array]:
        """Each feature's frames (N, K).

        Args:
            usual_orientations: Of the objects, (O, 4). Their quaternions begin with the sign that is nearer to these,
                so that like layouts give like numbers.
        """
        poses = np.array(self._poses)
        poses[..., 3:] = _without_sign_flips(poses[..., 3:], usual_orientations)
        poses = self._at_frames(poses)
        poses[..., 3:] /= np.linalg.norm(poses[..., 3:], axis=-1, keepdims=True)

        next_times = self._frame_times + 1 / self._fps
        actions = self._plan.trajectory.sample(next_times)
        if self._plan.gripper:
            actions = np.column_stack([actions, gripper_commands(self._plan, next_times)])
        features = {
            STATE: self._at_frames(np.array(self._states)),
            OBJECTS: poses.reshape(len(poses), -1),
            ACTION: actions,
        }
        return {key: values.astype(np.float32) for key, values in features.items()}

    def _at_frames(self, readings: Array) -> Array:
        times = np.minimum(self._frame_times, self._times[-1])
        return interp1d(self._times, readings, axis=0)(times)


def _without_sign_flips(quaternions: Array, before: Array) -> Array:
    """Quaternions (N, O, 4), each with the sign that is nearer to the last one's, from ``before`` (O, 4) on."""
    previous = np.concatenate([before[None], quaternions[:-1]])
    flips = np.where((quaternions * previous).sum(axis=-1, keepdims=True) < 0, -1.0, 1.0)
    return quaternions * np.cumprod(flips, axis=0)
