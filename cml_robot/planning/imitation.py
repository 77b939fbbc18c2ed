"""What a task follows: its demonstrations, its skill's prior, or what both say together."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from cml_robot.planning.task import Task
from cml_robot.reference.reference import Reference
from cml_robot.skills import adaptation
from cml_robot.trajopt import objective as objectives
from cml_robot.trajopt.constraints.via_points import ViaPoint
from cml_robot.trajopt.objective import Objective
from cml_robot.util.arrays import Array

UNLIKE_NOTE = (
    "The task is unlike the skill's earlier ones, so the prior was set aside for its own demonstrations."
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
    reference = objectives.as_reference(task.robot, objective, task.prior.gripper)
    return Imitation(reference, objective, prior_used=True)


def of_job(task: Task) -> Imitation:
    """The job as it was shown or learned. Its reference lists the objects where they stood for it."""
    if task.reference is None:
        assert task.prior is not None
        typical = adaptation.past_motions(task.prior).mean(axis=0)
        return from_prior(task, typical[0], typical[-1], via=())
    shown = task.reference
    return from_demonstrations(task, shown, shown.positions[0], shown.positions[-1])
