"""Planning the rest of a job that is under way: from a knot of its motion, or from where the arm has stopped."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from cml_robot.errors import PlanningError
from cml_robot.geometry.point_cloud import PointCloud
from cml_robot.motion.gripper import GripperEvent
from cml_robot.motion.state import State
from cml_robot.motion.trajectory import NANOSECONDS, Trajectory
from cml_robot.planning.memory import StepMemory
from cml_robot.planning.planner import Planned, within_budget
from cml_robot.planning.reach import within_limits
from cml_robot.planning.segment import SegmentSolver
from cml_robot.planning.sequence import in_stretch
from cml_robot.planning.spares import Spares
from cml_robot.planning.steps import SolvedSteps, as_steps
from cml_robot.planning.task import RestOfTask, Task, ToolGoal
from cml_robot.reference.reference import Reference
from cml_robot.robot.robot import Robot
from cml_robot.safety.handling import Handling
from cml_robot.safety.plan import Plan
from cml_robot.safety.stages import certify_stages, find_stages, resting_knot
from cml_robot.scene.scene import Scene
from cml_robot.trajopt import objective as objectives
from cml_robot.trajopt.constraints.upright import Upright
from cml_robot.trajopt.constraints.via_points import ViaPoint, ViaPoints
from cml_robot.util.arrays import Array

_BRIEF_ATTEMPTS = 3
_LEAST_SPAN = 1e-3  # of phase that is left before the next event, or the end


@dataclass(frozen=True)
class Place:
    """Where a new plan is to take over.

    Attributes:
        knot: Of the running plan's trajectory. A moving arm leaves the old motion there; a stopped one has passed it.
        events_done: How many gripper events have been worked by then.
        resting_at: The joint positions of an arm that has stopped.
    """

    knot: int
    events_done: int
    resting_at: tuple[float, ...] | None = None


@dataclass(frozen=True, eq=False)
class _Step:
    """One step of a plan.

    Attributes:
        task: That of the first plan, but that it has only the via-points that were still to come.
        followed: The motion that it follows, with its last gripper events.
        events: Its gripper events among the plan's.
        last_knot: Of the plan's trajectory.
    """

    task: Task
    followed: Reference
    events: range
    last_knot: int


@dataclass(frozen=True, eq=False)
class Underway:
    """A plan, with what it takes to go on with it.

    Attributes:
        steps: Those that were not yet done when it was made.
        phases: Of each of the plan's knots, in the motion that its step follows, (K,).
        first_clouds: Those of the first plan.
    """

    plan: Plan
    steps: Sequence[_Step]
    phases: Array
    first_clouds: Sequence[PointCloud]

    @classmethod
    def of(cls, tasks: Task | Sequence[Task], planned: Planned) -> Underway:
        """For the plan of one task, or of a job's steps."""
        plan = planned.plan
        last_knots = _last_knots(plan.trajectory, planned.step_starts)
        steps = []
        events = range(0)
        for task, followed, last_knot in zip(as_steps(tasks), planned.followed, last_knots, strict=True):
            task = replace(task, obstacles=())  # the scene comes with each request
            if task.duration is not None:  # the rest keeps the pace, since a detour takes time
                task = replace(task, duration=None, speed=followed.times[-1] / task.duration)
            events = range(events.stop, events.stop + len(followed.gripper))
            steps.append(_Step(task, followed, events, last_knot))
        return cls(plan, steps, planned.phases, plan.scene.clouds)

    @property
    def robot(self) -> Robot:
        return self.steps[0].task.robot

    def go_on(
        self,
        place: Place,
        scene: Scene,
        goal: Array | Sequence[float] | ToolGoal | None,
        budget: float,
        seed: int = 0,
        is_asked_for: bool = False,
    ) -> Underway:
        """A plan that is this one up to ``place``, and does the rest of the job from there.

        Args:
            scene: As it is now, but that objects which the job has taken are listed where it found them.
            goal: Of the last step, as in a ``Task``.
            budget: As for ``plan``, s.
            is_asked_for: A person has had the chance to look, so the clearance is all that is needed from a cloud.

        Raises:
            PlanningError: If no such plan was proved safe.
        """
        if scene.is_uncertain:
            raise PlanningError(
                "a risk bound holds only for a whole motion, and some poses are uncertain; plan again"
            )
        began = time.perf_counter()
        history = self._history(place)
        handling = Handling.before(self.robot, scene, self.plan.gripper)
        with within_budget(handling, budget):
            for event, name in zip(self.plan.gripper[: place.events_done], self.plan.handled):
                position = history.positions[resting_knot(history, event.at)]
                handling = handling.past_event(position, event.closes, name).after
            steps = self._steps_left(place, goal)
            rest = self._rest(steps[0], place, history, handling)
            solver = SegmentSolver(seed, expired=lambda: time.perf_counter() > began + budget)
            briefly = replace(solver, most_attempts=_BRIEF_ATTEMPTS)
            spares = Spares.between(self.plan.scene, scene, self.first_clouds)
            for roomy in spares.wanted(handling):
                with contextlib.suppress(PlanningError):
                    return self._joined(place, history, rest, steps, roomy, briefly, scene, began)
            least = handling if is_asked_for else spares.needed(handling)
            return self._joined(place, history, rest, steps, least, solver, scene, began)

    def _steps_left(self, place: Place, goal: Array | Sequence[float] | ToolGoal | None) -> list[_Step]:
        *earlier, last = self.steps
        unfinished = [
            step for step in earlier if place.knot < step.last_knot or place.events_done < step.events.stop
        ]
        return [*unfinished, replace(last, task=replace(last.task, goal=goal))]

    def _history(self, place: Place) -> Trajectory:
        """The trajectory up to the state in which the new plan takes over."""
        trajectory = self.plan.trajectory
        if place.resting_at is None:
            return trajectory.between(0, place.knot)
        # The last piece only stands for the braking, however that went.
        passed = slice(place.knot + 1)
        position = within_limits(self.robot, np.array(place.resting_at), "start")
        rest = np.zeros(len(place.resting_at))
        return Trajectory(
            trajectory.joint_names,
            np.append(trajectory.nanoseconds[passed], trajectory.nanoseconds[place.knot] + NANOSECONDS // 10),
            np.vstack([trajectory.positions[passed], position]),
            np.vstack([trajectory.velocities[passed], rest]),
            np.vstack([trajectory.accelerations[passed], rest]),
        )

    def _rest(self, step: _Step, place: Place, history: Trajectory, handling: Handling) -> RestOfTask:
        task = step.task
        plan = self.plan
        followed = step.followed
        events = plan.gripper[place.events_done : step.events.stop]
        shown_events = followed.gripper[len(followed.gripper) - len(events) :]
        next_stop = shown_events[0].at if events else 1.0
        # A knot between two steps has the earlier one's phase.
        is_at_start = any(other.last_knot == place.knot < step.last_knot for other in self.steps)
        phase = 0.0 if is_at_start else max(min(self.phases[place.knot], next_stop - _LEAST_SPAN), 0.0)
        handled = set(plan.handled[: place.events_done])
        # What the job has moved itself must not move the rest of it.
        laid_out_for = [
            handling.scene.object(thing.name) if thing.name in handled else thing
            for thing in followed.objects
        ]
        turns = task.robot.limits.whole_turns(
            plan.trajectory.positions[step.last_knot] - followed.positions[-1]
        )
        postures = np.array([plan.trajectory.sample(event.at) - turns for event in events])
        reference = replace(
            followed.between(phase, 1.0),
            gripper=[event._replace(at=(event.at - phase) / (1 - phase)) for event in shown_events],
            gripper_positions=postures[None] if events else None,
            objects=laid_out_for,
        )
        grasps = [name for event, name in zip(events, plan.handled[place.events_done :]) if event.closes]
        upright = [Upright(task.robot, history.positions[0], task.upright)] if task.upright else []
        changes = {
            "reference": reference,
            "prior": None,
            "start": history.positions[-1],
            "via": _via_after(step, phase),
            "upright": None,
            "constraints": (*task.constraints, *upright),
            "taught_objects": (),
            "grasps": () if None in grasps else grasps,
            "gripper_poses": task.gripper_poses[place.events_done - step.events.start :],
        }
        state = State(history.positions[-1], history.velocities[-1], history.accelerations[-1])
        return RestOfTask(
            **{each.name: getattr(task, each.name) for each in fields(Task)} | changes, joined=state
        )

    def _joined(
        self,
        place: Place,
        history: Trajectory,
        rest: RestOfTask,
        steps: Sequence[_Step],
        handling: Handling,
        solver: SegmentSolver,
        scene: Scene,
        began: float,
    ) -> Underway:
        tasks = [rest, *(step.task for step in steps[1:])]
        solved = SolvedSteps(tasks, handling, solver, [StepMemory() for _ in tasks])
        motion = solved.join(solved.segments)
        trajectory = history.then(motion.trajectory)
        later = [GripperEvent(history.duration + event.at, event.closes) for event in motion.gripper]
        gripper = (*self.plan.gripper[: place.events_done], *later)
        handled = (*self.plan.handled[: place.events_done], *motion.handled)
        first_knot = len(history.times) - 1

        robot = self.robot
        stages = find_stages(robot, trajectory, scene, gripper, handled, first_knot=first_knot)
        plan = Plan(
            trajectory,
            certify_stages(robot, stages, trajectory, first_knot),
            scene,
            notes=motion.notes,
            prior_used=self.plan.prior_used,
            plan_seconds=time.perf_counter() - began,
            gripper=gripper,
            handled=handled,
            first_knot=first_knot,
        )
        phases = np.concatenate([np.zeros(first_knot), motion.phases])
        last_knots = _last_knots(trajectory, [history.duration + start for start in motion.step_starts])
        steps = [replace(steps[0], task=replace(steps[0].task, via=rest.via)), *steps[1:]]
        planned_steps = [
            replace(step, followed=sequence.imitation.reference, last_knot=last_knot)
            for step, sequence, last_knot in zip(steps, solved.sequences, last_knots, strict=True)
        ]
        return Underway(plan, planned_steps, phases, self.first_clouds)


def _last_knots(trajectory: Trajectory, step_starts: Sequence[float]) -> list[int]:
    """Of each step, from when each begins, s."""
    ends = [*step_starts[1:], trajectory.duration]
    return [int(np.abs(trajectory.times - end).argmin()) for end in ends]


def _via_after(step: _Step, phase: float) -> list[ViaPoint]:
    task = step.task
    if not task.via:
        return []
    wanted = objectives.from_demonstrations(task.robot, step.followed, *step.followed.positions[[0, -1]])
    phases = ViaPoints(task.robot, task.via, wanted.control).phases
    return [in_stretch(point, phase, 1.0) for point, own in zip(task.via, phases) if own > phase]
