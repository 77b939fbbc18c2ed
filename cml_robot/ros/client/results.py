"""What the client's calls return."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from cml_robot.demos.demonstration import Demonstration


@dataclass(frozen=True)
class StoredTake:
    """A take that is on the fitter's disk.

    Attributes:
        skill: Whose task it has joined.
        task: Its task's number in the skill.
        take: Its number in that task.
        demonstration: The take as it was stored.
        notes: The warnings that it has brought.
        message: All of that in words.
    """

    skill: str
    task: int
    take: int
    demonstration: Demonstration
    notes: tuple[str, ...]
    message: str


@dataclass(frozen=True)
class RunProgress:
    """How far a run is. A replanning changes its duration.

    Attributes:
        share: From 0 to 1.
        at: Where the arm is on the plan's clock, at the executor's speed, s.
        duration: Of the whole run on that clock, s.
    """

    share: float
    at: float
    duration: float


@dataclass(frozen=True)
class RunResult:
    """A run that reached the end of its plan.

    Attributes:
        planned_clearance: Proved for what was sent, m.
        executed_clearance: From the joint states that were read, m.
        max_deviation: Of any joint from the path, rad or m.
        log: The run's file on the executor's machine, if it could be written.
    """

    planned_clearance: float
    executed_clearance: float
    max_deviation: float
    log: Path | None
