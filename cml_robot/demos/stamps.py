"""Mending stamps that are wild, out of order, reset or frozen, where there is no second clock to turn to."""

from __future__ import annotations

import numpy as np
from scipy.ndimage import median_filter

from cml_robot.demos.holes import WAYPOINTS, Damage, gaps, runs
from cml_robot.motion.warping import arc_length
from cml_robot.util.arrays import Array

MOVED = 0.01  # rad or m
_APART = 0.05  # rad or m between samples of one stamp, beyond which the first cannot stand for all
_LONGEST_PAUSE = 600.0  # s; after a longer leap, the clock was set
_MOST_RESETS = 3


def mended(label: str, times: Array, values: Array) -> tuple[Array, Array, list[str]]:
    """Put samples with stamps ``times`` (N,), s, and positions ``values`` (N, D) on one forward clock.

    Returns:
        The rows that count (K,), in order; their strictly increasing times (K,); and a note on each repair.
        Sound stamps are unchanged, and of the samples that share one the first counts.
    """
    rows = np.arange(len(times))
    intervals = np.diff(times)
    if not intervals.any():
        raise Damage(f"{label}: time does not increase: every sample has the same stamp")
    notes: list[str] = []
    if len(times) <= WAYPOINTS or not (intervals > 0).any():
        for sample in np.flatnonzero(intervals < 0):
            raise Damage(f"{label}: time does not increase at sample {sample + 2}")
    elif (intervals <= 0).any() or len(gaps(times)):
        period = float(np.median(intervals[intervals > 0]))
        values = _continuous(values)
        times = _without_strays(times, period, notes)
        rows, times = _in_order(times, values, period, notes)
        times = _thawed(times, values[rows], period, notes)
        times = _without_leaps(label, times, values[rows], period, notes)
    fresh = np.r_[True, np.diff(times) > 0]
    return rows[fresh], times[fresh], notes


def shared_stamps(times: Array, values: Array) -> list[tuple[int, int, float]]:
    """The first and last sample of each run with one stamp in which the arm moves, and how far it does."""
    repeated = np.diff(times) == 0
    if not repeated.any():
        return []
    starts = np.flatnonzero(np.r_[True, ~repeated])
    ranges = np.fmax.reduceat(values, starts) - np.fmin.reduceat(values, starts)
    spreads = np.nan_to_num(ranges).max(axis=1)
    lasts = np.r_[starts[1:], len(times)] - 1
    moving = spreads > MOVED
    return list(zip(starts[moving].tolist(), lasts[moving].tolist(), spreads[moving].tolist()))


def _continuous(values: Array) -> Array:
    """Values to judge stamps by: where a number is missing, its neighbours stand in."""
    rows = np.arange(len(values))
    known = np.isfinite(values)
    columns = [
        np.interp(rows, rows[good], column[good]) if good.any() else np.zeros(len(rows))
        for column, good in zip(values.T, known.T)
    ]
    return np.column_stack(columns)


def _without_strays(times: Array, period: float, notes: list[str]) -> Array:
    """Replace single stamps that are far from those on both sides."""
    strays = np.abs(times - median_filter(times, 11, mode="nearest")) > max(0.5, 10 * period)
    if not strays.any() or strays.mean() > 0.1:
        return times
    rows = np.arange(len(times))
    notes.append(
        f"{strays.sum()} stamp(s) are far from their neighbours and are replaced, "
        f"the first at sample {strays.argmax() + 1}"
    )
    return np.interp(rows, rows[~strays], times[~strays])


def _in_order(times: Array, values: Array, period: float, notes: list[str]) -> tuple[Array, Array]:
    """Sort the samples by stamp if that makes their path no longer, or else stamps that merely jitter."""
    rows = np.arange(len(times))
    backwards = np.flatnonzero(np.diff(times) < 0)
    if not len(backwards):
        return rows, times
    order = np.argsort(times, kind="stable")
    slight = (np.maximum.accumulate(times) - times).max() <= max(0.1, 5 * period)
    shorter = arc_length(values[order])[-1] <= arc_length(values)[-1] * (1 + 1e-9)
    if not slight and not shorter:
        return rows, times
    notes.append(
        f"{len(backwards)} stamp(s) are out of order and are sorted, the first at sample {backwards[0] + 2}"
    )
    return (order if shorter else rows), times[order]


def _thawed(times: Array, values: Array, period: float, notes: list[str]) -> Array:
    """Give times of their own to samples that share a stamp while the arm moves on."""
    shared = shared_stamps(times, values)
    intervals = np.diff(times)
    usual = np.median(np.diff(np.flatnonzero(np.r_[True, intervals != 0, True])))
    frozen = [(first, last) for first, last, _ in shared if last - first > 2 * usual]
    if not frozen and all(spread <= _APART for _, _, spread in shared):
        return times
    spacing = period / usual
    for first, last in runs(intervals == 0):
        held = last - first
        following = intervals[last] if last < len(intervals) else (held + 1) * spacing
        if following < 0 or held > 2 * usual and following < held * spacing / 2:
            intervals[first:last] = spacing
        else:
            intervals[first : last + 1] = following / (held + 1)
    first = frozen[0][0] if frozen else shared[0][0]
    notes.append(
        f"the stamps stand still at {times[first] - times[0]:.2f} s while the arm moves; "
        "those samples are spaced evenly"
    )
    return times[0] + np.r_[0, np.cumsum(intervals)]


def _without_leaps(label: str, times: Array, values: Array, period: float, notes: list[str]) -> Array:
    """Close up where the clock was set, back or forwards. Whether the arm jumps there is checked later."""
    intervals = np.diff(times)
    leaps = (intervals < 0) | (intervals > max(_LONGEST_PAUSE, 100 * period))
    for sample in gaps(times):
        if 0 < sample < len(intervals) - 1:
            before, across, after = np.diff(values[sample - 1 : sample + 3], axis=0)
            usual = (before + after) / 2
            # The arm moves on by one ordinary step, so no time can have been lost.
            leaps[sample] |= np.linalg.norm(across - usual) < 0.5 * np.linalg.norm(usual)
    samples = np.flatnonzero(leaps)
    if not len(samples):
        return times
    where = (
        f"by {intervals[samples[0]]:.3g} s at {times[samples[0]] - times[0]:.2f} s (sample {samples[0] + 2})"
    )
    if np.count_nonzero(intervals < 0) > _MOST_RESETS:
        raise Damage(
            f"{label}: time does not increase: the stamps jump {len(samples)} times, first {where}, "
            "as when two clocks are mixed"
        )
    notes.append(f"the stamps jump {where}, as when a clock is set; the samples are joined up there")
    intervals[leaps] = period
    return np.r_[0, np.cumsum(intervals)]
