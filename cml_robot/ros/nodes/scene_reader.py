"""Turns serialised messages into a scene, and proves the running plan in it. It runs in a ``Worker``."""

from __future__ import annotations

import traceback
from dataclasses import dataclass, field
from typing import Any

from rclpy.serialization import deserialize_message
from std_msgs.msg import String
from visualization_msgs.msg import MarkerArray

from cml_robot.collision.checker import CollisionChecker
from cml_robot.errors import CmlError
from cml_robot.execution.outlines import CheckerOutline, SceneOutline
from cml_robot.execution.path_proof import PathProof
from cml_robot.execution.run import warm_up
from cml_robot.execution.scene_backlog import Batch, Loss
from cml_robot.robot.robot import Robot
from cml_robot.ros.conversions import formats
from cml_robot.ros.conversions.frames import TFMessage, add_transforms
from cml_robot.ros.conversions.scene_input import SceneInput
from cml_robot.scene.frames import Frames
from cml_robot.scene.scene import Scene

_LONGEST_REASON = 2000  # characters


@dataclass(frozen=True)
class Question:
    """``proof`` is given once for each run; ``reached`` (s) while the arm is on its way."""

    batch: Batch
    proof: PathProof | None = None
    reached: float | None = None


@dataclass
class Verdict:
    """What a batch has changed.

    Attributes:
        problem: Why the scene is not understood; empty if it is.
        scene: The scene, if it is new.
        checker: The running plan's robot in the new scene.
        objection: Why the rest of the path is not proved clear in it; empty if it is.
        frames: The frames, if they are new.
        refused_frames: The reason for each.
    """

    problem: str = ""
    scene: SceneOutline | None = None
    checker: CheckerOutline | None = None
    objection: str = ""
    frames: Frames | None = None
    refused_frames: dict[str, str] = field(default_factory=dict)


class SceneReader:
    def __init__(self, robot: Robot, frames: Frames) -> None:
        self._robot = robot
        self._frames = frames
        self._input = SceneInput(frames)
        self._proof: PathProof | None = None
        self._scene: Scene | None = None  # the last one given
        self._warm = False

    def __call__(self, question: Question) -> Verdict:
        if not self._warm:
            warm_up(self._robot)
            self._warm = True
        self._proof = question.proof or self._proof
        verdict = Verdict()
        self._apply(question.batch, verdict)
        try:
            scene = self._input.scene()
            if scene == self._scene:
                return verdict
            verdict.scene = SceneOutline(
                scene.fingerprint, len(scene.obstacles), formats.scene_to_bytes(scene)
            )
        except Exception as error:
            self._scene = None
            verdict.problem = _explain(error)
            return verdict
        self._scene = scene
        if question.reached is not None:
            self._prove(scene, question.reached, verdict)
        return verdict

    def _apply(self, batch: Batch, verdict: Verdict) -> None:
        for data in batch.transforms:
            verdict.refused_frames |= add_transforms(self._frames, deserialize_message(data, TFMessage))
            verdict.frames = self._frames
        if batch.written is not None:
            written = _deserialised(batch.written, String)
            if isinstance(written, Loss):
                self._input.lose_yaml(written.cause)
            else:
                self._input.apply_yaml(written.data)
        for message in batch.markers:
            markers = _deserialised(message, MarkerArray)
            if isinstance(markers, Loss):
                self._input.lose_markers(markers.cause)
            else:
                self._input.apply_markers(markers)

    def _prove(self, scene: Scene, reached: float, verdict: Verdict) -> None:
        try:
            assert self._proof is not None
            checker = CollisionChecker(self._proof.robot, scene)
            verdict.checker = CheckerOutline(checker)
            self._proof.check(checker, reached)
        except Exception as error:
            verdict.objection = _explain(error)


def _deserialised(message: bytes | Loss, kind: type) -> Any:
    if isinstance(message, Loss):
        return message
    try:
        return deserialize_message(message, kind)
    except Exception as error:
        return Loss(f"a message is no valid {kind.__name__}: {error}"[:_LONGEST_REASON])


def _explain(error: Exception) -> str:
    if isinstance(error, CmlError):
        return str(error)[:_LONGEST_REASON]
    traceback.print_exception(error)
    return f"internal error in reading the scene: {error!r}"[:_LONGEST_REASON]
