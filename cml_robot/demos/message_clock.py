"""Putting the messages of several publishers on one clock, with their times of arrival as a witness."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from cml_robot.demos.holes import WAYPOINTS
from cml_robot.demos.stamps import mended, shared_stamps
from cml_robot.util.arrays import Array

_SAME_CLOCK = 0.5  # s; stamps that disagree by more are of different clocks
_LONGEST_TICK = 0.15  # s for which a coarse clock may show one time
_FASTEST = 1e-5  # s a message; arrivals that are closer were made up by whatever wrote the bag


@dataclass(frozen=True, eq=False)
class Messages:
    """The N messages that name the same D joints, in order of arrival.

    Attributes:
        names: (D,).
        stamps: From the headers, (N,), s.
        sent: On the sender's wall clock, (N,), s.
        received: On the recorder's clock, (N,), s.
        positions: (N, D).
    """

    names: tuple[str, ...]
    stamps: Array
    sent: Array
    received: Array
    positions: Array


def on_one_clock(
    label: str, arm: Messages, others: list[Messages]
) -> tuple[list[tuple[Array, Array]], list[str]]:
    """For the arm's messages and then each of the others, the rows that count and their times; and notes."""
    notes = []
    times = arm.stamps
    if np.ptp(arm.sent) > _FASTEST * len(times) and (fault := _fault(arm)):
        notes.append(f"{fault}, so the take is timed by when the messages were sent or recorded")
        times = arm.sent
    # So few messages show too little motion to judge their order by.
    rows = np.argsort(times, kind="stable") if len(times) <= WAYPOINTS else np.arange(len(times))
    if len(times) > 1:
        kept, times, mends = mended(label, times[rows], arm.positions[rows])
        rows = rows[kept]
        notes += mends
    timed = [(rows, times)]
    on_stamps = np.array_equal(times, arm.stamps[rows])
    by_arrival = np.argsort(arm.received[rows], kind="stable")
    arrivals = arm.received[rows][by_arrival]
    for other in others:
        on_arrival = other.received + np.interp(other.received, arrivals, times[by_arrival] - arrivals)
        agrees = on_stamps and _agrees(other, on_arrival, arrivals, times)
        if on_stamps and not agrees:
            notes.append(
                f"the stamps of {', '.join(other.names)} are on another clock than the arm's, "
                "so they are placed by when their messages arrived"
            )
        timed.append((np.arange(len(on_arrival)), other.stamps if agrees else on_arrival))
    return timed, notes


def _fault(arm: Messages) -> str:
    """Why the stamps cannot time the take; empty if they can."""
    if np.ptp(arm.stamps) == 0:
        return "the stamps are missing or stand still"
    elapsed = arm.sent - arm.sent[0]
    steps = np.diff(arm.stamps)
    usual = np.median(np.abs(steps))
    leaps = (steps < -_SAME_CLOCK) | (steps > _SAME_CLOCK + 5 * np.maximum(np.diff(elapsed), usual))
    if leaps.any():
        when = elapsed[leaps.argmax() + 1]
        return f"the stamps jump at {when:.2f} s, as when clocks are mixed or a simulation is reset"
    for first, last, _ in shared_stamps(arm.stamps, arm.positions):
        if elapsed[last] - elapsed[first] > _LONGEST_TICK:
            return f"the stamps stand still at {elapsed[first]:.2f} s while the arm moves"
    return ""


def _agrees(other: Messages, on_arrival: Array, arrivals: Array, times: Array) -> bool:
    """Whether another publisher's stamps are on the clock of the arm's ``times``."""
    meanwhile = (other.received >= arrivals[0]) & (other.received <= arrivals[-1])
    if not meanwhile.any():
        return bool(abs(np.median(other.stamps) - np.median(times)) < 10 * (np.ptp(times) + 1))
    return bool(np.quantile(np.abs(other.stamps - on_arrival)[meanwhile], 0.95) < _SAME_CLOCK)
