"""What a task follows: its demonstrations, its skill's prior, or what both say together."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from cml_robot.planning.task import Task
from cml_robot.reference.layouts import matched
from cml_robot.reference.reference import Reference
from cml_robot.scene.objects import SceneObject
from cml_robot.skills import adaptation, job_adaptation
from cml_robot.skills.past_task import task_key
from cml_robot.skills.prior import Prior
from cml_robot.trajopt import objective as objectives
from cml_robot.trajopt.constraints.via_points import ViaPoint
from cml_robot.trajopt.objective import Objective
from cml_robot.util.arrays import Array

UNLIKE_NOTE = (
    "The task is unlike the skill's earlier ones, so the prior was set aside for its own demonstrations."
)
_FIRST_LAYOUT_NOTE = (
    "The takes fit the layout of the skill's first task, so they are taken to have been shown there; "
    "if they were not, give taught_objects."
)


@dataclass(frozen=True, eq=False)
class Imitation:
    """One motion to follow, as a ``reference`` and as an ``objective`` for the whole of it."""

    reference: Reference
    objective: Objective
    prior_used: bool = False
    notes: tuple[str, ...] = ()


def from_demonstrations(task: Task, shown: Reference, start: Array, goal: Array) -> Imitation:
    """Follow ``shown`` from ``start`` to ``goal`` (D,), after any prior has had its say."""
    if task.prior is not None:
        objective = adaptation.from_both(task.robot, shown, task.prior, start, goal)
        if objective is not None:
            adapted = replace(shown, mean=objectives.states(objective.control, shown.phases))
            return Imitation(adapted, objective, prior_used=True)
    objective = objectives.from_demonstrations(task.robot, shown, start, goal)
    return Imitation(shown, objective, notes=() if task.prior is None else (UNLIKE_NOTE,))


def from_prior(task: Task, start: Array, goal: Array, via: Sequence[ViaPoint]) -> Imitation:
    """Follow what the prior expects between ``start`` and ``goal`` (D,)."""
    assert task.prior is not None
    objective = adaptation.from_prior(task.robot, task.prior, start, goal, via)
    reference = adaptation.as_reference(task.robot, task.prior, objective.control)
    return Imitation(reference, objective, prior_used=True)


def of_job(task: Task, present: Sequence[SceneObject]) -> Imitation:
    """The job as it was shown or learned. Its reference lists the objects where they stood for it.

    Args:
        present: The objects where they stand now, on which its shape may depend.
    """
    if task.prior is not None and task.prior.job is not None:
        return _of_learned_job(task, task.prior, present)
    if task.reference is None:
        assert task.prior is not None
        typical = adaptation.past_motions(task.prior).mean(axis=0)
        followed = from_prior(task, typical[0], typical[-1], via=())
    else:
        followed = from_demonstrations(task, task.reference, *task.reference.positions[[0, -1]])
    taught = task.taught_objects or followed.reference.objects
    return replace(followed, reference=replace(followed.reference, objects=taught))


def _of_learned_job(task: Task, prior: Prior, present: Sequence[SceneObject]) -> Imitation:
    """The skill remembers its own layout, so ``taught_objects`` speaks only for the task's takes."""
    assert prior.job is not None
    robot = task.robot
    is_placed_by_poses = bool(task.gripper_poses) and not present
    if task.reference is None:
        if not is_placed_by_poses:
            matched(prior.objects, present)
        return _following(task, job_adaptation.expected_job(robot, prior, present), prior_used=True)

    notes = []
    taught = task.taught_objects or task.reference.objects or prior.job.objects_of(task_key(task.reference))
    if not taught and job_adaptation.was_shown_in(robot, prior.job.layout, task.reference, present):
        taught = prior.objects
        notes.append(_FIRST_LAYOUT_NOTE)
    if not is_placed_by_poses:
        matched(taught, present)
    shown = replace(task.reference, objects=taught)
    adapted = job_adaptation.adapted_job(robot, prior, replace(shown, objects=taught or present), present)
    if adapted is None:
        return _following(task, shown, notes=(*notes, UNLIKE_NOTE))
    return _following(task, replace(adapted, objects=taught), prior_used=True, notes=tuple(notes))


def _following(
    task: Task, reference: Reference, prior_used: bool = False, notes: tuple[str, ...] = ()
) -> Imitation:
    objective = objectives.from_demonstrations(task.robot, reference, *reference.positions[[0, -1]])
    return Imitation(reference, objective, prior_used, notes)
