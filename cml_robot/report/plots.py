"""Plots over time, laid out for page/plot.html to draw as SVG. Importing matplotlib would cost a second."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from cml_robot.collision.checker import clearances
from cml_robot.motion.limits import RATES
from cml_robot.motion.trajectory import Trajectory
from cml_robot.report.job import events
from cml_robot.report.motion import ShownMotion
from cml_robot.report.outcome import Outcome
from cml_robot.robot.robot import Robot

_RATE_SAMPLES = 2000
_MOST_POINTS = 400
_SPEED_STEP = 1e-4  # s
_MOST_LABELS = 12  # of the marks on one plot


class Mark(NamedTuple):
    """A stretch of time that is shaded, as percentages of the plot's width; without a width, a line."""

    style: str  # its CSS class
    left: float
    width: float
    label: str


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
    marks: list[Mark] = field(default_factory=list)
    is_labelled: bool = False  # whether the marks' labels are written out

    def y(self, value: float | np.ndarray) -> np.ndarray:
        below_top = self.high - np.clip(value, self.low, self.high)
        return np.round(100 * below_top / (self.high - self.low), 2)

    def draw(self, style: str, times: np.ndarray, values: np.ndarray, keep_peaks: bool = False) -> None:
        # Each stretch keeps its lowest or highest sample, so thinning hides no dip in clearance or peak in speed.
        pick = np.argmax if keep_peaks else np.argmin
        stretches = np.array_split(np.arange(len(times)), min(len(times), _MOST_POINTS))
        kept = [stretch[pick(values[stretch])] for stretch in stretches]
        across = np.minimum(100 * times[kept] / self.duration, 100)
        points = zip(across, self.y(values[kept]), strict=True)
        self.curves.append((style, " ".join(f"{x:.2f},{y:g}" for x, y in points)))

    def forbid(self, low: float, high: float) -> None:
        top = float(self.y(high))
        bottom = float(self.y(low))
        self.forbidden.append((top, round(bottom - top, 2)))

    def mark(self, style: str, start: float, end: float, label: str) -> None:
        left = round(100 * start / self.duration, 2)
        width = round(100 * (end - start) / self.duration, 2)
        self.marks.append(Mark(style, left, width, label))

    @property
    def time_ticks(self) -> list[tuple[float, str]]:
        return [(100 * time / self.duration, f"{time:g} s") for time in _ticks(0, self.duration)]

    @property
    def value_ticks(self) -> list[tuple[float, str]]:
        return [(float(self.y(value)), f"{value:g}") for value in _ticks(self.low, self.high)]


def clearance_plot(outcome: Outcome, motion: ShownMotion) -> Plot | None:
    """Plot the distance (mm) from the arm and what it carries to the nearest obstacle, where that can be measured."""
    if not outcome.scene.obstacles or outcome.robot.missing_geometry:
        return None
    if outcome.plan is None and outcome.scene.objects:  # nothing says what is carried, or when
        return None
    required = 1000 * outcome.scene.clearance
    sample_times, distances, with_allowance = planned_distances(outcome, motion)
    curves = {motion.style: (sample_times, 1000 * distances)}
    if outcome.has_contact_zones:
        curves["allowance"] = (sample_times, 1000 * with_allowance)
    execution = outcome.execution
    if execution is not None and execution.clearances is not None:
        curves["measured"] = (execution.times, 1000 * np.asarray(execution.clearances))
    in_view = np.concatenate([[0, 1, required], *(values for _, values in curves.values())])
    plot = Plot("Clearance (mm)", motion.times[-1], low=1.1 * in_view.min(), high=1.1 * in_view.max())
    plot.forbid(-np.inf, required)
    for style, (times, values) in curves.items():
        plot.draw(style, times, values)
    if outcome.has_contact_zones:
        for first, last in _runs((distances < outcome.scene.clearance) & (with_allowance > distances)):
            plot.mark("zone", sample_times[first], sample_times[last], "Contact zone")
    return plot


def planned_distances(outcome: Outcome, motion: ShownMotion) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Measure each stage with its own body and scene. A time at which two stages meet comes twice.

    Returns:
        Times (N,) in s; distances (N,) in m; and those with the contact zones' allowances, as they are certified.
    """
    if outcome.plan is None:
        distances = clearances(outcome.robot, outcome.scene, motion.positions)
        return motion.times, distances, distances
    knots = outcome.plan.trajectory.times
    parts = []
    for stage in outcome.stages:
        rows = (knots[stage.first] <= motion.times) & (motion.times <= knots[stage.last])
        positions = motion.positions[rows]
        distances = stage.checker.without_zones.obstacle_distances(positions)
        with_allowance = stage.checker.obstacle_distances(positions) if stage.checker.zones else distances
        parts.append([motion.times[rows], distances, with_allowance])
    times, distances, with_allowance = np.concatenate(parts, axis=1)
    return times, distances, with_allowance


def speed_plot(outcome: Outcome, motion: ShownMotion) -> Plot | None:
    """Plot the tool's speed (m/s) in the plan, with the gripper's events and the steps."""
    if outcome.plan is None:
        return None
    trajectory = outcome.plan.trajectory
    times = np.union1d(motion.times, trajectory.times)
    curves = {motion.style: (times, tool_speeds(outcome.robot, trajectory, times))}
    execution = outcome.execution
    if execution is not None and len(execution.times) > 1:
        places = outcome.robot.tool_pose(execution.positions)[:, :3, 3]
        steps = np.linalg.norm(np.diff(places, axis=0), axis=1)
        curves["measured"] = (execution.times[1:], steps / np.maximum(np.diff(execution.times), _SPEED_STEP))
    highest = max(0.01, *(speeds.max() for _, speeds in curves.values()))
    plot = Plot("The tool's speed (m/s)", trajectory.duration, low=0.0, high=1.1 * highest)
    for style, (times, speeds) in curves.items():
        plot.draw(style, times, speeds, keep_peaks=True)
    for event in events(outcome):
        plot.mark("grasp" if event.closes else "release", event.start, event.end, event.label)
    for number, step in enumerate(outcome.steps[1:], start=2):
        plot.mark("step", step.start, step.start, f"Step {number}")
    plot.is_labelled = len(plot.marks) <= _MOST_LABELS
    return plot


def tool_speeds(robot: Robot, trajectory: Trajectory, times: np.ndarray) -> np.ndarray:
    """(N,), m/s, at ``times`` (N,) in s."""
    positions = trajectory.sample(times)
    change = _SPEED_STEP * trajectory.sample(times, 1)
    before, after = robot.tool_pose(np.array([positions - change, positions + change]))[..., :3, 3]
    return np.linalg.norm(after - before, axis=1) / (2 * _SPEED_STEP)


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


def _runs(is_true: np.ndarray) -> np.ndarray:
    """(R, 2): the first and the last index of each run of true values."""
    edges = np.flatnonzero(np.diff(np.r_[False, is_true, False]))
    return edges.reshape(-1, 2) - [0, 1]


def _ticks(low: float, high: float) -> np.ndarray:
    """Return two to five round values from low to high."""
    rough = (high - low) / 5
    steps = 10 ** np.floor(np.log10(rough)) * np.array([1, 2, 5, 10])
    step = steps[steps > rough][0]
    return step * np.arange(np.ceil(low / step), np.floor(high / step) + 1) + 0.0
