"""Planning and simulating a job in one layout after another."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cml_robot.errors import InputError, PlanningError
from cml_robot.generation.frames import FrameRecorder, feature_names
from cml_robot.generation.layouts import Layouts, Range
from cml_robot.generation.outcome import FAILED, NO_PLAN, NO_ROOM, OUT_OF_TIME, Outcome
from cml_robot.planning.planner import plan_steps
from cml_robot.planning.steps import as_steps
from cml_robot.planning.task import Task
from cml_robot.planning.warming import is_warm, warm_up
from cml_robot.safety.plan import Plan
from cml_robot.simulation.simulator import ContactSimulator

# The search is bounded by attempts, so that a busy machine gives the same episodes. This only ends a hopeless one.
_BUDGET = 120.0  # s for each step


@dataclass(frozen=True)
class Settings:
    """All that a dataset depends on, besides its task. The names are those of the command's options.

    Attributes:
        layouts: How many to try at most.
        episodes: After how many successes to stop; None to try every layout.
        shift, turn: The ``Range`` of each object, m and rad.
        vary: The ranges of those that have their own, by name.
        attempts: Local solves for each segment of a plan.
        instruction: What is done, in words.
    """

    layouts: int
    episodes: int | None
    seed: int
    shift: float
    turn: float
    vary: Mapping[str, Range]
    fps: int
    attempts: int
    instruction: str


class Job:
    """A task and its variation. A layout's outcome depends on its number alone, not on what was done before.

    Attributes:
        names: Of the values of each feature.
        notes: On the variation.
    """

    def __init__(self, task: Task | Sequence[Task], settings: Settings) -> None:
        steps = as_steps(task)
        scene = steps[0].scene
        self.robot = steps[0].robot
        self.settings = settings
        self._objects = scene.objects
        # Clouds are filtered here, since they show the objects where the task has them.
        self._steps = [replace(step, obstacles=scene.fixed_obstacles) for step in steps]
        _require_objects_to_follow(steps)
        for name in settings.vary:
            scene.object(name)
        usual = Range(settings.shift, settings.turn)
        self._layouts = Layouts(
            scene, {thing.name: settings.vary.get(thing.name, usual) for thing in scene.objects}
        )
        self.notes = list(self._layouts.notes)
        if not self._layouts.vary:
            self.notes.append("No object is moved, so all the episodes are alike.")
        has_gripper = any(step.gripper for step in steps)
        self.names = feature_names(self.robot.joint_names, has_gripper, scene.objects)

    def warm_up(self) -> None:
        """Load the kernels, or compile them for all the workers on this machine."""
        is_uncertain = self._steps[0].scene.is_uncertain
        if not is_warm(is_uncertain):
            warm_up(self.robot, is_uncertain)

    def run(self, layout: int) -> Outcome:
        """Draw, plan and simulate the layout of this number."""
        self.warm_up()
        rng = np.random.default_rng([self.settings.seed, layout])
        try:
            objects = self._layouts.draw(rng)
        except PlanningError as refusal:
            return Outcome(layout, dropped=NO_ROOM, reason=str(refusal))
        outcome = Outcome(layout, {thing.name: [*thing.position, *thing.orientation] for thing in objects})

        steps = [replace(step, objects=objects) for step in self._steps]
        budget = _BUDGET * len(steps)
        began = time.monotonic()
        try:
            plan = plan_steps(steps, budget, int(rng.integers(2**31)), self.settings.attempts).plan
        except PlanningError as refusal:
            cause = OUT_OF_TIME if time.monotonic() - began > budget else NO_PLAN
            return replace(outcome, dropped=cause, reason=str(refusal))
        return self._simulated(plan, outcome)

    def _simulated(self, plan: Plan, outcome: Outcome) -> Outcome:
        _require_simulated_grasps(plan)
        # A simulator of its own, as PyBullet remembers the contacts and the order of earlier bodies.
        with ContactSimulator(self.robot) as simulator:
            recorder = FrameRecorder(simulator, plan, self.settings.fps)
            execution = simulator.execute(plan, on_step=recorder.watch)
        if execution.failure or execution.collisions:
            return replace(outcome, dropped=FAILED, reason=execution.failure or "the arm touched an obstacle")
        return replace(
            outcome,
            clearance=float(plan.certificate.clearance),
            notes=[*plan.notes, *execution.notes],
            frames=recorder.frames(np.array([thing.orientation for thing in self._objects])),
        )


def _require_objects_to_follow(steps: Sequence[Task]) -> None:
    if not steps[0].objects:
        raise InputError("there are no 'objects', so there is no layout to vary")
    sources = [source for step in steps for source in (step.reference, step.prior) if source is not None]
    if not any(step.taught_objects for step in steps) and not any(source.objects for source in sources):
        raise InputError(
            "nothing says where the objects stood when the motion was shown, so it cannot follow them; "
            "give 'taught_objects'"
        )


def _require_simulated_grasps(plan: Plan) -> None:
    """Without a body to take, the simulator would call any grasp a success."""
    has_bodies = any(thing.shape is not None for thing in plan.scene.objects)
    for name in plan.handled:
        if name is not None and plan.scene.object(name).shape is None:
            raise InputError(
                f"the gripper takes {name}, which has no shape and cannot be simulated; give it one"
            )
        if not has_bodies:
            raise InputError("the gripper works, but no object has a shape, so no grasp can be simulated")
