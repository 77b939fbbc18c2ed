"""Turns serialised messages into a scene, and proves the running plan in it. It runs in a ``Worker``."""

from __future__ import annotations

import math
import traceback
from dataclasses import dataclass, field, replace

from cml_robot.errors import CmlError, InputError
from cml_robot.execution.joint_history import JointHistory
from cml_robot.execution.outlines import SceneOutline
from cml_robot.execution.path_proof import PathProof
from cml_robot.execution.planned_objects import OBJECT_TOLERANCE, is_same_place
from cml_robot.execution.prover import Finding, Prover
from cml_robot.execution.run import Run, RunOptions, warm_up
from cml_robot.execution.scene_backlog import Batch
from cml_robot.robot.robot import Robot
from cml_robot.ros.conversions import formats
from cml_robot.ros.conversions.cloud_input import CloudRules
from cml_robot.ros.conversions.formats import Setup
from cml_robot.ros.conversions.scene_sources import LONGEST_REASON, SceneSources
from cml_robot.safety.plan import Plan
from cml_robot.scene.frames import Frames
from cml_robot.scene.objects import SceneObject

_MOST_SHAPES = 500  # in a run that is handed to the executor; to unpickle more would hold up a stop


@dataclass(frozen=True)
class Question:
    """A batch to read, and what the executor is doing.

    Attributes:
        proof: Given once for each run.
        took_candidate: The last answer's candidate is the run from now on.
        reached: How far the run's job has got, s; None once it is done or given up.
        proves: Whether the run is about to start or on its way.
        replans: Whether an objection is to come with how far the path holds, and with the situation.
        shares: Whether the scene is wanted even if only its clouds have changed.
        wants_situation: Whether that is wanted in any case.
        candidate: The bytes of a plan that is to take over, and how it would be run.
        cameras: The frames whose clouds count.
    """

    batch: Batch
    proof: PathProof | None = None
    took_candidate: bool = False
    reached: float | None = None
    proves: bool = False
    replans: bool = False
    shares: bool = False
    wants_situation: bool = False
    candidate: tuple[bytes, RunOptions] | None = None
    cameras: frozenset[str] = frozenset()
    joints: JointHistory | None = None


@dataclass
class Verdict:
    """What a batch has changed.

    Attributes:
        problem: Why the scene is not understood; empty if it is.
        hand_problem: Why nothing but the rest of the stopped job may be planned or run; empty if all may.
        scene: The scene, if it is new.
        is_noise: Whether it is new only in its clouds, or in that objects are reported a little to one side.
        has_new_options: Whether the options for the motion, which may hold a goal, have changed.
        horizons: For each topic that describes moving obstacles, the least of their horizons, s.
        objects: The bytes of the objects, if they may be new. They can be known though the scene is not.
        objects_problem: Why they are not understood; empty if they are.
        finding: What it means for the run, if that was to be proved.
        situation: The bytes of the setup in which the rest of the job is to be planned, or why there is none.
        candidate: The run that may take over, or why it may not.
        frames: The frames, if they are new.
        refused_frames: The reason for each.
    """

    problem: str = ""
    hand_problem: str = ""
    scene: SceneOutline | None = None
    is_noise: bool = False
    has_new_options: bool = False
    horizons: dict[str, float] = field(default_factory=dict)
    objects: bytes | None = None
    objects_problem: str = ""
    finding: Finding | None = None
    situation: bytes | str | None = None
    candidate: Run | str | None = None
    frames: Frames | None = None
    refused_frames: dict[str, str] = field(default_factory=dict)


class SceneReader:
    """``object_tolerance`` is how far, in m, a tracker's noise may move an object."""

    def __init__(
        self,
        robot: Robot,
        frames: Frames,
        object_tolerance: float = OBJECT_TOLERANCE,
        rules: CloudRules = CloudRules(),  # noqa: B008  (it is frozen)
        follows_moveit: bool = False,
    ) -> None:
        self._robot = robot
        self._frames = frames
        self._object_tolerance = object_tolerance
        self._sources = SceneSources(robot, frames, rules, follows_moveit)
        self._prover: Prover | None = None
        self._candidate: Prover | None = None
        self._options = ""
        self._given: Setup | None = None  # the last one given
        self._news: Setup | None = None  # the last one given that was more than noise
        self._warm = False

    def __call__(self, question: Question) -> Verdict:
        if not self._warm:
            warm_up(self._robot)
            self._sources.warm_up()
            self._warm = True
        batch = question.batch
        verdict = Verdict(frames=self._frames if batch.transforms else None)
        verdict.refused_frames = self._sources.apply(batch, question.cameras, question.joints)
        if question.took_candidate:
            self._prover = self._candidate
        if batch.final_stage is not None and self._prover is not None:
            self._sources.end_job(self._prover.proof, batch.final_stage)
        if question.proof is not None:
            self._prover = Prover(question.proof)
        try:
            self._answer(question, verdict)
        except Exception as error:
            self._given = None
            self._news = None
            verdict.problem = _explain(error)
        verdict.hand_problem = self._sources.given.hand_problem
        try:
            verdict.objects = formats.objects_to_bytes(self._sources.given.objects())
        except Exception as error:
            verdict.objects_problem = _explain(error)
        return verdict

    def _answer(self, question: Question, verdict: Verdict) -> None:
        reached = question.reached
        prover = None if reached is None else self._prover
        setup = self._sources.setup(prover.proof if prover else None, reached or 0.0)
        verdict.horizons = self._sources.given.horizons()
        verdict.has_new_options = setup.options != self._options
        self._options = setup.options
        is_as_planned = False
        if prover is not None and reached is not None:
            if question.proves:
                verdict.finding = _prove(prover, setup, reached, question.replans)
                is_as_planned = not (
                    verdict.finding.checkers or verdict.finding.objection or verdict.has_new_options
                )
            if question.candidate is not None:
                verdict.candidate = self._try_out(*question.candidate, setup, reached)
            is_blocked = question.replans and verdict.finding is not None and verdict.finding.may_go_round
            if is_blocked or question.wants_situation:
                verdict.situation = _situation(prover.proof, setup, reached)
        # To write a large scene out for each of a tracker's reports would stop the arm.
        if question.shares or self._given is None or not is_as_planned:
            self._outline(setup, question.shares, verdict)

    def _try_out(self, data: bytes, options: RunOptions, setup: Setup, reached: float) -> Run | str:
        try:
            plan = Plan.from_bytes(data)
            if len(plan.scene.obstacles) > _MOST_SHAPES:
                raise InputError(
                    f"a plan among more than {_MOST_SHAPES} obstacles cannot take over on the way"
                )
            run = Run(self._robot, plan, *options)
        except Exception as error:
            return _explain(error)
        self._candidate = Prover(run.proof)
        run.enter_scene(_prove(self._candidate, setup, reached, finds_how_far=False))
        return run.finding.objection or run

    def _outline(self, setup: Setup, with_clouds: bool, verdict: Verdict) -> None:
        if setup == self._given:
            return
        solid = _without_points(setup)
        if self._given is not None and solid == _without_points(self._given) and not with_clouds:
            return
        scene = setup.scene
        obstacles = len(scene.fixed_obstacles)
        verdict.scene = SceneOutline(obstacles, len(scene.objects), setup.holding, setup.to_bytes())
        self._given = setup
        verdict.is_noise = self._news is not None and _is_noise(self._news, setup, self._object_tolerance)
        if not verdict.is_noise:
            self._news = setup


def _prove(prover: Prover, setup: Setup, reached: float, finds_how_far: bool) -> Finding:
    try:
        return prover.prove(setup.scene, setup.holding, reached, finds_how_far)
    except Exception as error:
        return Finding(_explain(error), last_braking=-math.inf)


def _situation(proof: PathProof, setup: Setup, reached: float) -> bytes | str:
    try:
        return replace(setup, scene=proof.for_going_on(setup.scene, reached, setup.holding)).to_bytes()
    except Exception as error:
        return _explain(error)


def _without_points(setup: Setup) -> tuple[Setup, list[str]]:
    return replace(setup, scene=setup.scene.without_clouds), [cloud.name for cloud in setup.scene.clouds]


def _is_noise(before: Setup, after: Setup, tolerance: float) -> bool:
    """Whether only the points of clouds and the objects differ, and no object by more than ``tolerance`` m."""
    earlier = before.scene.objects
    later = after.scene.objects
    if [_description(each) for each in earlier] != [_description(each) for each in later]:
        return False
    if not all(is_same_place(first, second, tolerance) for first, second in zip(earlier, later)):
        return False
    restored = replace(after.scene, obstacles=after.scene.fixed_obstacles, objects=earlier)
    return _without_points(replace(after, scene=restored)) == _without_points(before)


def _description(thing: SceneObject) -> tuple[object, ...]:
    return thing.name, thing.symmetry, thing.mass


def _explain(error: Exception) -> str:
    if isinstance(error, CmlError):
        return str(error)[:LONGEST_REASON]
    traceback.print_exception(error)
    return f"internal error in reading the scene: {error!r}"[:LONGEST_REASON]
