"""Turns serialised messages into a scene, and proves the running plan in it. It runs in a ``Worker``."""

from __future__ import annotations

import math
import traceback
from dataclasses import dataclass, field, replace
from typing import Any

from rclpy.serialization import deserialize_message
from std_msgs.msg import String
from visualization_msgs.msg import MarkerArray

from cml_robot.errors import CmlError, InputError
from cml_robot.execution.outlines import CheckerOutline, SceneOutline
from cml_robot.execution.path_proof import PathProof
from cml_robot.execution.planned_objects import OBJECT_TOLERANCE, is_same_place
from cml_robot.execution.run import warm_up
from cml_robot.execution.scene_backlog import Batch, Loss
from cml_robot.robot.robot import Robot
from cml_robot.ros.conversions import formats
from cml_robot.ros.conversions.formats import Setup
from cml_robot.ros.conversions.frames import TFMessage, add_transforms
from cml_robot.ros.conversions.scene_input import SceneInput
from cml_robot.scene.frames import Frames
from cml_robot.scene.objects import SceneObject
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
        is_noise: Whether it is new only in that objects are reported a little to one side.
        objects: The bytes of the objects, if they may be new. They can be known though the scene is not.
        objects_problem: Why they are not understood; empty if they are.
        mismatch: Why the plan may not start in this scene; empty if it may, or is on its way.
        checkers: The running plan's stages in the new scene.
        objection: Why the rest of the path is not proved clear in it; empty if it is.
        frames: The frames, if they are new.
        refused_frames: The reason for each.
    """

    problem: str = ""
    scene: SceneOutline | None = None
    is_noise: bool = False
    objects: bytes | None = None
    objects_problem: str = ""
    mismatch: str = ""
    checkers: dict[int, CheckerOutline] = field(default_factory=dict)
    objection: str = ""
    frames: Frames | None = None
    refused_frames: dict[str, str] = field(default_factory=dict)


class SceneReader:
    """``object_tolerance`` is how far, in m, a tracker's noise may move an object."""

    def __init__(self, robot: Robot, frames: Frames, object_tolerance: float = OBJECT_TOLERANCE) -> None:
        self._robot = robot
        self._frames = frames
        self._object_tolerance = object_tolerance
        self._input = SceneInput(frames)
        self._proof: PathProof | None = None
        self._proved: Scene | None = None  # the last in which the plan was found to hold
        self._given: Setup | None = None  # the last one given
        self._news: Setup | None = None  # the last one given that was more than noise
        self._warm = False

    def __call__(self, question: Question) -> Verdict:
        if not self._warm:
            warm_up(self._robot)
            self._warm = True
        verdict = Verdict()
        self._apply(question.batch, verdict)
        if question.proof is not None:
            self._proof = question.proof
            self._proved = None
        try:
            setup = self._input.setup()
            if question.reached is None:
                self._compare(setup, verdict)
            elif not self._prove(setup, question.reached, verdict):
                return (
                    verdict  # to write a large scene out for each of a tracker's reports would stop the arm
                )
            self._outline(setup, verdict)
        except Exception as error:
            self._given = None
            self._news = None
            verdict.problem = _explain(error)
        try:
            verdict.objects = formats.objects_to_bytes(self._input.objects())
        except Exception as error:
            verdict.objects_problem = _explain(error)
        return verdict

    def _apply(self, batch: Batch, verdict: Verdict) -> None:
        scene_input = self._input
        for data in batch.transforms:
            verdict.refused_frames |= add_transforms(self._frames, deserialize_message(data, TFMessage))
            verdict.frames = self._frames
        if batch.written is not None:
            written = _deserialised(batch.written, String)
            if isinstance(written, Loss):
                scene_input.lose_yaml(written.cause)
            else:
                scene_input.apply_yaml(written.data)
        for messages, apply, lose in (
            (batch.markers, scene_input.apply_markers, scene_input.lose_markers),
            (batch.objects, scene_input.apply_objects, scene_input.lose_objects),
        ):
            for message in messages:
                markers = _deserialised(message, MarkerArray)
                if isinstance(markers, Loss):
                    lose(markers.cause)
                else:
                    apply(markers)
        if batch.final_stage is not None and self._proof is not None:
            self._end_job(self._proof, batch.final_stage)

    def _end_job(self, proof: PathProof, stage: int) -> None:
        try:
            reports = self._input.objects()
        except InputError:
            reports = tuple(proof.plan.scene.objects)
        handling = proof.path.stages[stage].handling
        in_hand = handling.held.name if handling is not None and handling.held is not None else ""
        self._input.apply_job(proof.objects.left_by(stage, reports), in_hand)

    def _compare(self, setup: Setup, verdict: Verdict) -> None:
        if self._proof is None:
            return
        try:
            self._proof.check_start(setup.scene, setup.holding)
            self._proved = self._proof.reconciled(setup.scene, -math.inf, setup.holding)
        except CmlError as error:
            verdict.mismatch = _explain(error)

    def _prove(self, setup: Setup, reached: float, verdict: Verdict) -> bool:
        """Prove the rest of the path. Return whether anything has changed but as the plan has it."""
        try:
            assert self._proof is not None
            scene = self._proof.reconciled(setup.scene, reached, setup.holding)
            if scene == self._proved:
                return self._given is None or setup.options != self._given.options
            checkers = self._proof.checkers(scene, reached)
            verdict.checkers = {stage: CheckerOutline(checker) for stage, checker in checkers.items()}
            self._proof.check(scene, checkers, reached)
            self._proved = scene
        except Exception as error:
            verdict.objection = _explain(error)
        return True

    def _outline(self, setup: Setup, verdict: Verdict) -> None:
        if setup == self._given:
            return
        scene = setup.scene
        obstacles = len(scene.fixed_obstacles)
        verdict.scene = SceneOutline(obstacles, len(scene.objects), setup.holding, setup.to_bytes())
        self._given = setup
        verdict.is_noise = self._news is not None and _is_noise(self._news, setup, self._object_tolerance)
        if not verdict.is_noise:
            self._news = setup


def _is_noise(before: Setup, after: Setup, tolerance: float) -> bool:
    """Whether only objects differ, and none by more than ``tolerance`` m."""
    earlier = before.scene.objects
    later = after.scene.objects
    if not later or [_description(each) for each in earlier] != [_description(each) for each in later]:
        return False
    if not all(is_same_place(first, second, tolerance) for first, second in zip(earlier, later)):
        return False
    restored = replace(after.scene, obstacles=after.scene.fixed_obstacles, objects=earlier)
    return replace(after, scene=restored) == before


def _description(thing: SceneObject) -> tuple[object, ...]:
    return thing.name, thing.symmetry, thing.mass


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
