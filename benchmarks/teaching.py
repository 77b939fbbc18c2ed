"""From long, dense demonstrations to a reference: time and memory, and how they grow."""

from __future__ import annotations

import time
import tracemalloc

import numpy as np
from scipy.interpolate import CubicSpline

import cml_robot as cml
from benchmarks.results import Results
from cml_robot.motion.warping import resample_evenly, warp
from cml_robot.util.arrays import Array


def _generated(count: int, seconds: float) -> tuple[list[cml.Demonstration], Array]:
    """Noisy takes at 1 kHz of a 7-joint motion with a new waypoint every 2 s, and that motion."""
    rng, times = np.random.default_rng(0), np.arange(0, seconds, 1e-3)
    knots = np.linspace(0, seconds, int(seconds / 2) + 1)
    points = rng.uniform(-0.6, 0.6, (len(knots), 7))
    takes = []
    for _ in range(count):
        clock = np.interp(times, knots, knots + np.r_[0, rng.uniform(-0.4, 0.4, len(knots) - 2), 0])
        path = CubicSpline(knots, points + rng.normal(0, 0.02, points.shape), bc_type="clamped")(clock)
        takes.append(cml.Demonstration("abcdefg", times, path + rng.normal(0, 1e-4, path.shape)))
    return takes, CubicSpline(knots, points, bc_type="clamped")(times[::10])


def run(results: Results) -> None:
    """Fit the base case, ten times the takes, and ten times their length."""
    seconds = 12 if results.quick else 60
    cml.fit_reference(_generated(2, 6)[0])  # imports and compilation
    rows = []
    for count, length in ((10, seconds), (100, seconds), (10, 10 * seconds)):
        takes, truth = _generated(count, length)
        began = time.process_time()
        reference = cml.fit_reference(takes)
        spent = time.process_time() - began
        tracemalloc.start()
        cml.fit_reference(takes)
        peak = tracemalloc.get_traced_memory()[1] + sum(
            take.positions.nbytes + take.times.nbytes for take in takes
        )
        tracemalloc.stop()
        samples = 100 * length
        error = warp(
            resample_evenly(reference.positions, samples), resample_evenly(truth, samples), band=300
        )[0]
        rows.append((count, length, spent, peak / 1e6, error))
    results.table(
        [
            "Takes",
            "Seconds each",
            "CPU s",
            "Memory with the takes (MB)",
            "Distance from the true motion (rad)",
        ],
        [
            [count, length, f"{spent:.2f}", f"{peak:.0f}", f"{error:.3f}"]
            for count, length, spent, peak, error in rows
        ],
    )
    (*_, spent, peak, _), *larger = rows
    results.target("under 5 s and 1 GB", f"{spent:.2f} s and {peak:.0f} MB", spent < 5 and peak < 1000)
    for count, length, more_time, more_memory, _ in larger:
        growth = more_time / spent, more_memory / peak
        name = f"{count} takes of {length} s: linear growth, taken as at most 12 times"
        results.target(
            name, "{:.1f} times the time and {:.1f} times the memory".format(*growth), max(growth) <= 12
        )
