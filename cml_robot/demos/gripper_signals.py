"""Gripper events from what a recording holds: a finger's position, a flag, or presses of a button."""

from __future__ import annotations

import numpy as np
from scipy.ndimage import median_filter

from cml_robot.demos.holes import WAYPOINTS
from cml_robot.motion.gripper import GripperEvent, as_events
from cml_robot.util.arrays import Array

_BLIP = 0.11  # s
_JAW_STEP = 0.05  # share of a jaw's travel; a smaller move only changes its grip
_JAW_CREEP = 0.15  # share of a closing
_JAW_TRAVEL = 1.92  # rad, on the SO-101
_LEAST_TRAVEL = 0.004  # m or rad; a finger that moves less is standing still


def events_from_presses(times: Array, presses: Array) -> tuple[GripperEvent, ...]:
    """From a running count (N,) of presses of a button that toggles a gripper, which starts open."""
    pressed = np.flatnonzero(np.diff(presses) > 0) + 1
    return as_events((times[sample], index % 2 == 0) for index, sample in enumerate(pressed))


def without_blips(times: Array, opening: Array) -> tuple[Array, Array]:
    """A finger's signal (N,) without leaps that are undone sooner than a gripper can, and their times."""
    period = float(np.median(np.diff(times)))
    if len(times) <= WAYPOINTS or period > _BLIP:
        return opening, times[:0]
    steady = median_filter(opening, 2 * min(int(_BLIP / period), 50) + 1, mode="mirror")
    blips = np.abs(opening - steady) > max(np.ptp(steady) / 3, _LEAST_TRAVEL)
    return np.where(blips, steady, opening), times[blips]


def events_from_opening(times: Array, opening: Array) -> tuple[GripperEvent, ...]:
    """From a signal (N,) that grows as the gripper opens: a finger's position, or minus a 'closed' flag.

    Each move of more than a third of the signal's range, against the last one, is an event, dated to its onset.
    """
    travel = float(np.ptp(opening)) if len(opening) else 0.0
    if travel < _LEAST_TRAVEL:
        return ()
    events: list[tuple[float, bool]] = []
    values = opening.tolist()
    highest = lowest = values[0]
    left_top = left_bottom = 0
    for sample, value in enumerate(values):
        highest, lowest = max(highest, value), min(lowest, value)
        left_top = sample if value > highest - travel / 20 else left_top
        left_bottom = sample if value < lowest + travel / 20 else left_bottom
        for closes, moved, left in ((True, highest - value, left_top), (False, value - lowest, left_bottom)):
            if moved > travel / 3 and not (events and events[-1][1] == closes):
                events.append((times[left + 1], closes))
                highest = lowest = value
                break
    return as_events(events)


def events_from_jaw(times: Array, opening: Array) -> tuple[GripperEvent, ...]:
    """From a jaw (N,), in rad or from 0 to 100, that a person works by degrees while the arm moves.

    It may open only a little to let go, and narrow long before it grasps. So any clear reversal is an event.
    An opening is dated to its onset, and a closing to when it is all but done.
    """
    travel = 100 if np.abs(opening).max() > _JAW_TRAVEL + 0.1 else _JAW_TRAVEL
    step = _JAW_STEP * travel
    values = opening.tolist()
    turns: list[tuple[int, bool]] = []  # the extreme from which each move sets off, and whether it closes
    top = bottom = 0
    for sample, value in enumerate(values):
        top = sample if value > values[top] else top
        bottom = sample if value < values[bottom] else bottom
        for closes, extreme in ((True, top), (False, bottom)):
            if abs(value - values[extreme]) > step and not (turns and turns[-1][1] == closes):
                turns.append((extreme, closes))
                top = bottom = sample
                break
    events = []
    for (first, closes), last in zip(turns, [*(start for start, _ in turns[1:]), len(values) - 1]):
        move = opening[first : last + 1]
        if closes:  # a jaw creeps on while it squeezes
            sample = int(np.argmax(move <= move.min() + _JAW_CREEP * np.ptp(move)))
        else:
            sample = int(np.flatnonzero(move[: move.argmax()] <= move[0] + step / 5)[-1]) + 1
        events.append((times[first + sample], closes))
    # After a release, a jaw that shuts as it began, and further than on the object, is only being put away.
    if len(turns) > 2 and turns[-1][1]:
        on_object = values[turns[-2][0]]
        if values[-1] < min(values[0] + step / 2, on_object - step):
            events.pop()
    return as_events(events)
