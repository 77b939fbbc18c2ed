"""Every topic that describes the scene, from its serialised messages to one setup."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from rclpy.serialization import deserialize_message, serialize_message
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import String
from visualization_msgs.msg import MarkerArray

from cml_robot.errors import CmlError, InputError
from cml_robot.execution.joint_history import JointHistory
from cml_robot.execution.path_proof import PathProof
from cml_robot.execution.scene_backlog import Batch, Loss, Stated
from cml_robot.geometry.shapes import Shape
from cml_robot.robot.robot import Robot
from cml_robot.ros.conversions.cloud_input import CloudInput, CloudRules
from cml_robot.ros.conversions.clouds import points_to_message
from cml_robot.ros.conversions.formats import Setup
from cml_robot.ros.conversions.frames import TFMessage, add_transforms
from cml_robot.ros.conversions.planning_scene import PlanningScene, PlanningSceneInput
from cml_robot.ros.conversions.scene_input import SceneInput
from cml_robot.scene.frames import Frames
from cml_robot.scene.scene import Scene

LONGEST_REASON = 2000  # characters


class SceneSources:
    """
    Attributes:
        given: What is stated as shapes, unlike what the cameras see.
    """

    def __init__(self, robot: Robot, frames: Frames, rules: CloudRules, follows_moveit: bool = False) -> None:
        self._robot = robot
        self._frames = frames
        self.given = SceneInput(frames)
        self._moveit = PlanningSceneInput(frames, robot) if follows_moveit else None
        self._seen = CloudInput(robot, frames, rules)

    def warm_up(self) -> None:
        """Load the kernels for clouds, so that the first one does not wait for them."""
        seen = CloudInput(self._robot, self._frames, CloudRules())
        message = _deserialised(
            serialize_message(points_to_message(np.full((3, 3, 3), 0.3), "")), PointCloud2
        )
        with contextlib.suppress(CmlError):
            seen.apply("", message, JointHistory(np.zeros(1), self._robot.home[None]))
            seen.clouds(Scene(), standing=(), in_hand=())

    def apply(self, batch: Batch, cameras: Collection[str], joints: JointHistory | None) -> dict[str, str]:
        """Take in a batch's messages. Returns the reason for each frame that is refused."""
        given = self.given
        refused: dict[str, str] = {}
        for data in batch.transforms:
            refused |= add_transforms(self._frames, deserialize_message(data, TFMessage))
        self._apply_statements(batch)
        topics: list[tuple[Any, Any, Any, Any]] = [
            (batch.markers, MarkerArray, given.apply_markers, given.lose_markers),
            (batch.objects, MarkerArray, given.apply_objects, given.lose_objects),
        ]
        if self._moveit is not None:
            topics.append((batch.moveit, PlanningScene, self._moveit.apply, self._moveit.lose))
        for messages, kind, apply, lose in topics:
            for serialised in messages:
                message = _deserialised(serialised, kind)
                if isinstance(message, Loss):
                    lose(message.cause)
                else:
                    apply(message)
        for frame, serialised in batch.clouds.items():
            message = _deserialised(serialised, PointCloud2)
            if isinstance(message, Loss):
                self._seen.lose(frame, message.cause)
            else:
                assert joints is not None
                self._seen.apply(frame, message, joints)
        self._seen.keep_only(cameras)
        return refused

    def _apply_statements(self, batch: Batch) -> None:
        """The YAML and the task, in their order: the later one says where an object stands."""
        given = self.given
        if batch.task is not None and not batch.task_is_newer:
            given.apply_task(batch.task)
        if isinstance(batch.written, Stated):
            given.apply_stated(batch.written)
        elif batch.written is not None:
            message = _deserialised(batch.written, String)
            if isinstance(message, Loss):
                given.lose_yaml(message.cause)
            else:
                given.apply_yaml(message.data)
        if batch.task is not None and batch.task_is_newer:
            given.apply_task(batch.task)
        if batch.has_let_go:
            given.apply_job(put_down=(), in_hand="")

    def end_job(self, proof: PathProof, stage: int) -> None:
        """Take in where a job has left its objects, by the ``stage`` that it got to."""
        try:
            reports = self.given.objects()
        except InputError:
            reports = tuple(proof.plan.scene.objects)
        handling = proof.path.stages[stage].handling
        in_hand = handling.held.name if handling is not None and handling.held is not None else ""
        self.given.apply_job(proof.objects.left_by(stage, reports), in_hand)

    def setup(self, proof: PathProof | None, reached: float) -> Setup:
        """Raises ``InputError`` while any part is not understood.

        Args:
            proof, reached: Of a job that is under way, and how far it has got, s. It knows where its objects are.
        """
        setup = self.given.setup()
        if self._moveit is not None:
            setup = _with_obstacles(setup, self._moveit.obstacles())
            setup = replace(setup, holding=(*setup.holding, *self._moveit.holding()))
        scene = setup.scene
        in_hand: list[Shape] = []
        standing: list[Shape] = []
        if proof is not None:
            in_hand, standing = proof.taken_shapes(reached)
        for thing in scene.objects:
            if thing.shape is not None and not (proof and proof.objects.is_taken(thing.name, reached)):
                standing.append(thing.shape)
        clouds = self._seen.clouds(scene, standing, [*setup.holding, *in_hand])
        return _with_obstacles(setup, clouds)


def _with_obstacles(setup: Setup, shapes: Sequence[Shape]) -> Setup:
    if not shapes:
        return setup
    return replace(setup, scene=replace(setup.scene, obstacles=[*setup.scene.fixed_obstacles, *shapes]))


def _deserialised(message: bytes | Loss, kind: type) -> Any:
    if isinstance(message, Loss):
        return message
    try:
        return deserialize_message(message, kind)
    except Exception as error:
        return Loss(f"a message is no valid {kind.__name__}: {error}"[:LONGEST_REASON])
