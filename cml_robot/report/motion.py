"""The motion that a report animates and plots."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from cml_robot.collision.checker import FAR, clearances
from cml_robot.report.deviation import joint_order
from cml_robot.report.outcome import Outcome
from cml_robot.scene.scene import Scene

_SAMPLES = 300
_SAMPLES_PER_STAGE = 50  # besides, so that a quick motion between long rests is still drawn smoothly


@dataclass(frozen=True, eq=False)
class ShownMotion:
    label: str
    times: np.ndarray  # (N,) s, from 0
    positions: np.ndarray  # (N, D)
    tightest: float | None  # s
    style: str = "unplanned"  # its CSS class


def shown_motion(outcome: Outcome) -> ShownMotion:
    """Return the plan; after a refusal, the demonstrations' mean, which shows what is in the way."""
    if outcome.plan is not None:
        trajectory = outcome.plan.trajectory
        tightest = outcome.tightest.time
        times = np.linspace(0, trajectory.duration, _SAMPLES)
        if outcome.is_job:
            starts = trajectory.times[[stage.first for stage in outcome.stages]]
            ends = trajectory.times[[stage.last for stage in outcome.stages]]
            times = np.union1d(times, np.linspace(starts, ends, _SAMPLES_PER_STAGE).ravel())
        if tightest is not None:
            times = np.union1d(times, [np.clip(tightest, 0, trajectory.duration)])
        return ShownMotion("Plan", times, trajectory.sample(times), tightest, style="plan")
    if outcome.reference is not None:
        positions = outcome.reference.positions[:, joint_order(outcome.robot, outcome.reference)]
        times = outcome.reference.times - outcome.reference.times[0]
        tightest = _worst_time(outcome, times, positions)
        label = "Moved demonstration (not a plan)" if outcome.is_moved else "Mean demonstration (not a plan)"
        return ShownMotion(label, times, positions, tightest)
    at_home = np.tile(outcome.robot.home, (2, 1))
    return ShownMotion("Home pose (not a plan)", np.array([0.0, 1.0]), at_home, tightest=None)


def _worst_time(outcome: Outcome, times: np.ndarray, positions: np.ndarray) -> float | None:
    """When the mean demonstration is nearest to the obstacle that the refusal names, if it names one."""
    named = [shape for shape in outcome.scene.obstacles if shape.name == outcome.tightest.obstacle]
    if not named or outcome.robot.missing_geometry:
        return None
    distances = clearances(outcome.robot, Scene(named), positions)
    # Distances stop at 0, so take the middle of the samples that touch.
    nearest = np.flatnonzero(distances == distances.min())
    return float(times[nearest[len(nearest) // 2]]) if distances.min() < FAR else None
