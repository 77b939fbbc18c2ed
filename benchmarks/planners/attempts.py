"""What the planners answered, judged by the referee."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import BPoly
from tqdm import tqdm

from benchmarks.arm.referee import TOLERANCE, Referee
from benchmarks.planners.problem import Problem
from benchmarks.planners.process import Message, PlannerProcess
from cml_robot.util.arrays import Array

TURN = 10  # problems that one planner solves before the next has its turn
_WARM_UP = 2  # problems that each planner solves first, untimed
_SAMPLE_RATE = 500  # Hz, at which a trajectory becomes a path
_END_TOLERANCE = 1e-3  # rad
_LARGEST_CLAIM = 0.05  # m of a certificate's clearance that the referee checks


@dataclass(frozen=True)
class Attempt:
    """One planner on one problem.

    Attributes:
        seconds: CPU time, of a refusal too.
        length: Of the path in joint space, rad; None for a refusal.
        fault: What the referee has against the path.
        refusal: The planner's reason for giving none.
    """

    seconds: float
    length: float | None = None
    fault: str | None = None
    refusal: str | None = None

    @property
    def solved(self) -> bool:
        """Whether the planner gave a path, right or wrong."""
        return self.length is not None


def attempt_all(
    planners: Mapping[str, PlannerProcess], problems: Sequence[Problem], referees: Mapping[str, Referee]
) -> dict[str, list[Attempt]]:
    """Give each planner every problem. They take turns, so that a slow spell of the machine falls on all alike.

    Args:
        referees: For the planners whose paths are judged.
    """
    for planner in planners.values():
        for problem in problems[:_WARM_UP]:
            planner.ask(problem.message())
    attempts: dict[str, list[Attempt]] = {name: [] for name in planners}
    for first in tqdm(range(0, len(problems), TURN), "turns", disable=None):
        turn = problems[first : first + TURN]
        for name, planner in planners.items():
            answers = [planner.ask(problem.message()) for problem in turn]
            attempts[name] += [
                judged(answer, problem, referees.get(name)) for answer, problem in zip(answers, turn)
            ]
    return attempts


def judged(answer: Message, problem: Problem, referee: Referee | None) -> Attempt:
    """A server's answer as an attempt. Without a referee it is taken on trust."""
    path = path_of(answer)
    if path is None:
        return Attempt(answer["seconds"], refusal=answer["refusal"])
    length = float(np.linalg.norm(np.diff(path, axis=0), axis=1).sum())
    fault = _fault(answer, path, problem, referee) if referee else None
    return Attempt(answer["seconds"], length, fault)


def path_of(answer: Message) -> Array | None:
    """The polyline (N, D) of an answer, or None for a refusal."""
    if "path" in answer:
        return np.array(answer["path"])
    if "trajectory" not in answer:
        return None
    knots = answer["trajectory"]
    states = np.stack([knots["positions"], knots["velocities"], knots["accelerations"]], axis=1)
    duration = knots["times"][-1]
    times = np.linspace(knots["times"][0], duration, int(_SAMPLE_RATE * duration) + 2)
    return BPoly.from_derivatives(knots["times"], states)(times)


def _fault(answer: Message, path: Array, problem: Problem, referee: Referee) -> str | None:
    if np.abs(path[[0, -1]] - [problem.start, problem.goal]).max() > _END_TOLERANCE:
        return "misses the start or the goal"
    referee.place(problem.obstacles)
    if "clearance" not in answer:  # checking at discrete poses is a peer's nature, so it may cut a little
        return referee.fault(path, problem.clearance - TOLERANCE)
    claimed = min(answer["clearance"], _LARGEST_CLAIM)
    return referee.fault(path, max(problem.clearance, claimed))


def time_percentiles(attempts: Sequence[Attempt]) -> Array:
    """The median and the 95th percentile of the CPU times, in s."""
    return np.percentile([attempt.seconds for attempt in attempts], [50, 95])


def milliseconds(seconds: float) -> str:
    """A time in ms, to three figures or the whole number."""
    value = 1000 * seconds
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
