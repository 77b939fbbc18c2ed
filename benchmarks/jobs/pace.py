"""How much of a real pick `pace: steady` drops, and how near `pace: fastest` comes to TOPP-RA."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import toppra

import cml_robot as cml
from benchmarks.results import MissingInput, Results
from cml_robot.motion import spline
from cml_robot.motion.limits import Limits
from cml_robot.motion.pace import PACES, fastest
from cml_robot.motion.retiming import knot_phases
from cml_robot.robot.limits import DEFAULT_RATES
from cml_robot.util.arrays import Array
from cml_robot.util.assets import asset_path

PICKS = ("pick-banana-long", "pick-fruit-basket-long")
MOST_OF_SHOWN = 0.6
MOST_OF_TOPPRA = 1.2
_QUICK_TAKES = 2
_GRID = 4000  # TOPP-RA's steps on each stretch
# The tangent vanishes at both ends, where the peer's linear programs can fail. It is then spared so much phase there.
_MARGINS = (0.0, 0.001, 0.002, 0.005)


def run(results: Results) -> None:
    """Report both tables and their targets."""
    robot = cml.Robot.load("panda")
    plans = {}
    for name in PICKS:
        takes = cml.read_demonstrations(results.data(f"panda/{name}") / "*.csv", robot)
        chosen = takes[:_QUICK_TAKES] if results.quick else takes
        plans[name] = [_at_each_pace(cml.Task(robot, cml.fit_reference([take], robot))) for take in chosen]
    _report_steady(results, robot, plans)
    examples = [cml.read_task(asset_path(f"sim/tasks/{name}.yaml")) for name in ("letter", "pick")]
    plans["shipped examples"] = [_at_each_pace(task) for task in examples]
    _report_fastest(results, robot, plans)


def toppra_seconds(control: Array, limits: Limits, grid: int = _GRID) -> float:
    """TOPP-RA's duration for the spline ``control`` (M, D), under the limits on velocity and acceleration."""
    constraints = [
        toppra.constraint.JointVelocityConstraint(limits.velocity),
        toppra.constraint.JointAccelerationConstraint(limits.acceleration),
    ]
    for margin in _MARGINS:
        path = _Path(control, margin)
        phases = np.linspace(*path.path_interval, grid + 1)
        solver = toppra.algorithm.TOPPRA(constraints, path, phases, solver_wrapper="seidel")
        _, rates, _ = solver.compute_parameterization(0, 0)
        if rates is not None and np.isfinite(rates).all():
            return float(np.sum(2 * np.diff(phases) / (rates[:-1] + rates[1:])))
    raise MissingInput("TOPP-RA found no timing for one of the paths")


class _Path(toppra.interpolator.AbstractGeometricPath):
    def __init__(self, control: Array, margin: float) -> None:
        self._margin = margin
        self._curve = spline.curve(control)

    def __call__(self, path_positions: Array, order: int = 0) -> Array:
        return self._curve(path_positions, order)

    @property
    def dof(self) -> int:
        return self._curve.c.shape[1]

    @property
    def path_interval(self) -> Array:
        return np.array([self._margin, 1 - self._margin])


def _at_each_pace(task: cml.Task) -> dict[str, cml.Plan]:
    return {pace: cml.plan(replace(task, pace=pace)) for pace in PACES}


def _report_steady(results: Results, robot: cml.Robot, plans: dict[str, list[dict[str, cml.Plan]]]) -> None:
    rows = []
    shares = []
    for name, group in plans.items():
        seconds = np.array([[each[pace].trajectory.duration for pace in PACES] for each in group])
        own_shares = seconds[:, 1] / seconds[:, 0]
        top_speeds = [
            _top_speed(robot, each["steady"].trajectory) / _top_speed(robot, each["shown"].trajectory)
            for each in group
        ]
        means = [f"{mean:.1f} s" for mean in seconds.mean(axis=0)]
        rows.append([name, len(group), *means, _spread(own_shares), _spread(top_speeds)])
        shares += own_shares.tolist()
    results.table(["Takes", "Plans", *PACES, "steady / shown", "The tool's top speed, steady / shown"], rows)
    results.target(
        f"`steady` takes at most {MOST_OF_SHOWN:.0%} of the shown duration",
        f"at most {max(shares):.0%}",
        max(shares) <= MOST_OF_SHOWN,
    )


def _report_fastest(results: Results, robot: cml.Robot, plans: dict[str, list[dict[str, cml.Plan]]]) -> None:
    defaults = {rate: np.full(len(robot.joint_names), limit) for rate, limit in DEFAULT_RATES.items()}
    cautious = replace(robot.limits, **defaults)
    rows = []
    ratios = []
    shares = []
    for name, group in plans.items():
        paths = [[_control(stretch) for stretch in _stretches(each["shown"])] for each in group]
        planned = [_stretches(each["fastest"]) for each in group]
        retimed = [[fastest(control, robot.joint_names, cautious) for control in own] for own in paths]
        for label, limits, motions in (("Panda's", robot.limits, planned), ("default", cautious, retimed)):
            ours = np.array([sum(stretch.duration for stretch in own) for own in motions])
            theirs = np.array([sum(toppra_seconds(control, limits) for control in own) for own in paths])
            share = max(_peak_share(stretch, limits) for own in motions for stretch in own)
            means = [f"{seconds.mean():.2f} s" for seconds in (ours, theirs)]
            rows.append([name, label, *means, _spread(ours / theirs), f"{share:.1%}"])
            ratios += (ours / theirs).tolist()
            shares.append(share)
    results.table(
        ["Paths", "Limits", "fastest", "TOPP-RA", "fastest / TOPP-RA", "Peak share of a limit"], rows
    )
    results.target(
        f"`fastest` is within {MOST_OF_TOPPRA - 1:.0%} of TOPP-RA, and keeps the limits on jerk too",
        f"at most {max(ratios) - 1:.1%} longer, at up to {max(shares):.1%} of a limit",
        max(ratios) <= MOST_OF_TOPPRA and max(shares) <= 1,
    )


def _stretches(plan: cml.Plan) -> list[cml.Trajectory]:
    """The motions between the rests at the gripper, each from 0 s."""
    trajectory = plan.trajectory
    rests = [int(np.abs(trajectory.times - event.at).argmin()) for event in plan.gripper]
    firsts = [0, *(knot + 1 for knot in rests)]
    lasts = [*rests, len(trajectory.times) - 1]
    parts = [trajectory.between(first, last) for first, last in zip(firsts, lasts) if last > first]
    return [replace(part, nanoseconds=part.nanoseconds - part.nanoseconds[0]) for part in parts]


def _control(stretch: cml.Trajectory) -> Array:
    """The control points (M, D) of the spline on which a stretch's knots lie."""
    knots = len(stretch.times)
    count = next(count for count in range(spline.DEGREE + 1, knots) if len(knot_phases(count)) == knots)
    basis = spline.basis(count, knot_phases(count))
    control = np.linalg.lstsq(basis, stretch.positions, rcond=None)[0]
    assert np.allclose(basis @ control, stretch.positions, rtol=0, atol=1e-8)
    return control


def _peak_share(trajectory: cml.Trajectory, limits: Limits) -> float:
    """Of any limit on velocity, acceleration or jerk, sampled at 10 kHz."""
    times = np.arange(0, trajectory.duration, 1e-4)
    rates = enumerate(limits.rates, start=1)
    return max(float((np.abs(trajectory.sample(times, order)) / limit).max()) for order, limit in rates)


def _top_speed(robot: cml.Robot, trajectory: cml.Trajectory) -> float:
    """Of the tool, m/s."""
    step = 0.01
    places = robot.tool_pose(trajectory.sample(np.arange(0, trajectory.duration, step)))[:, :3, 3]
    return float(np.linalg.norm(np.diff(places, axis=0), axis=1).max() / step)


def _spread(ratios: Sequence[float] | Array) -> str:
    return f"{np.median(ratios):.2f} ({np.min(ratios):.2f} to {np.max(ratios):.2f})"
