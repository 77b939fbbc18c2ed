"""Plots over time, laid out for page/plot.html to draw as SVG. Importing matplotlib would cost a second."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from cml_robot.collision.checker import clearances
from cml_robot.motion.limits import RATES
from cml_robot.report.motion import ShownMotion
from cml_robot.report.outcome import Outcome

_RATE_SAMPLES = 2000
_MOST_POINTS = 400


@dataclass
class Plot:
    """Places are percentages of the plot's width, and of its height from the top."""

    title: str
    duration: float  # s
    low: float
    high: float
    curves: list[tuple[str, str]] = field(default_factory=list)  # CSS class, SVG points
    forbidden: list[tuple[float, float]] = field(default_factory=list)  # top, height
    peaks: dict[str, float] = field(default_factory=dict)  # share of each rate limit that is used

    def y(self, value: float | np.ndarray) -> np.ndarray:
        below_top = self.high - np.clip(value, self.low, self.high)
        return np.round(100 * below_top / (self.high - self.low), 2)

    def draw(self, style: str, times: np.ndarray, values: np.ndarray) -> None:
        # Each stretch keeps its lowest sample, so thinning never hides a dip in clearance.
        stretches = np.array_split(np.arange(len(times)), min(len(times), _MOST_POINTS))
        kept = [stretch[values[stretch].argmin()] for stretch in stretches]
        across = np.minimum(100 * times[kept] / self.duration, 100)
        points = zip(across, self.y(values[kept]), strict=True)
        self.curves.append((style, " ".join(f"{x:.2f},{y:g}" for x, y in points)))

    def forbid(self, low: float, high: float) -> None:
        top = float(self.y(high))
        bottom = float(self.y(low))
        self.forbidden.append((top, round(bottom - top, 2)))

    @property
    def time_ticks(self) -> list[tuple[float, str]]:
        return [(100 * time / self.duration, f"{time:g} s") for time in _ticks(0, self.duration)]

    @property
    def value_ticks(self) -> list[tuple[float, str]]:
        return [(float(self.y(value)), f"{value:g}") for value in _ticks(self.low, self.high)]


def clearance_plot(outcome: Outcome, motion: ShownMotion) -> Plot | None:
    """Plot the distance (mm) from the arm to the nearest obstacle, where that can be measured."""
    if not outcome.scene.obstacles or outcome.robot.missing_geometry:
        return None
    required = 1000 * outcome.scene.clearance
    planned = 1000 * clearances(outcome.robot, outcome.scene, motion.positions)
    curves = {motion.style: (motion.times, planned)}
    execution = outcome.execution
    if execution is not None and execution.clearances is not None:
        curves["measured"] = (execution.times, 1000 * np.asarray(execution.clearances))
    in_view = np.concatenate([[0, 1, required], *(values for _, values in curves.values())])
    plot = Plot("Clearance (mm)", motion.times[-1], low=1.1 * in_view.min(), high=1.1 * in_view.max())
    plot.forbid(-np.inf, required)
    for style, (times, values) in curves.items():
        plot.draw(style, times, values)
    return plot


def joint_plots(outcome: Outcome, motion: ShownMotion) -> list[Plot]:
    """Plot each joint's position between its limits."""
    limits = outcome.robot.limits
    peaks = _peaks(outcome)
    plots = []
    for joint, name in enumerate(outcome.robot.joint_names):
        lower = limits.lower[joint]
        upper = limits.upper[joint]
        values = motion.positions[:, joint]
        span = np.r_[values, lower, upper]
        span = span[np.isfinite(span)]
        margin = 0.08 * np.ptp(span) or 0.1
        plot = Plot(name, motion.times[-1], span.min() - margin, span.max() + margin)
        plot.forbid(-np.inf, lower)
        plot.forbid(upper, np.inf)
        plot.draw(motion.style, motion.times, values)
        if outcome.execution is not None and len(outcome.execution.times):
            plot.draw("measured", outcome.execution.times, outcome.execution.positions[:, joint])
        plot.peaks = {rate: float(shares[joint]) for rate, shares in peaks.items()}
        plots.append(plot)
    return plots


def _peaks(outcome: Outcome) -> dict[str, np.ndarray]:
    """For each rate, the largest share (D,) of its limit that the plan uses."""
    if outcome.plan is None:
        return {}
    trajectory = outcome.plan.trajectory
    times = np.union1d(np.linspace(0, trajectory.duration, _RATE_SAMPLES), trajectory.times)
    return {
        rate: np.abs(trajectory.sample(times, order)).max(axis=0) / getattr(outcome.robot.limits, rate)
        for order, rate in enumerate(RATES, start=1)
    }


def _ticks(low: float, high: float) -> np.ndarray:
    """Return two to five round values from low to high."""
    rough = (high - low) / 5
    steps = 10 ** np.floor(np.log10(rough)) * np.array([1, 2, 5, 10])
    step = steps[steps > rough][0]
    return step * np.arange(np.ceil(low / step), np.floor(high / step) + 1) + 0.0
