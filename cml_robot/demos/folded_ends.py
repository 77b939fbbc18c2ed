"""Cutting off the ends at which a small arm lies folded on itself.

An SO-101 rests with its links touching and its elbow a little past the limit of its URDF. No motion from there can be
certified, so the take is cut where the arm has come clear. The certificate itself makes no allowance.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from cml_robot.demos.demonstration import Demonstration
from cml_robot.demos.holes import runs
from cml_robot.demos.self_contact import touches_itself
from cml_robot.errors import InputError
from cml_robot.robot.robot import Robot
from cml_robot.util.arrays import Array

_GAP = 0.004  # m between links at a cut; fitting moves an end a little
_INSIDE = 0.01  # rad within the limits there
_MOST_PAST = 0.2  # rad past a limit; more is a wrong unit or zero, and no rest position
_NEAR = 0.5  # share of the motion's reach from a folded posture within which an end is still idling
_REST = 0.2  # s for which the arm stands at a cut


def without_folded_ends(take: Demonstration, robot: Robot) -> Demonstration:
    """The take, in the robot's joint order, from where it is first clear to where it last is."""
    excess = np.maximum(take.positions - robot.limits.upper, robot.limits.lower - take.positions)
    sample, joint = np.unravel_index(excess.argmax(), excess.shape)
    farthest = f"{robot.joint_names[joint]} is {excess[sample, joint]:.2f} rad past its limit"
    if excess.max() > _MOST_PAST:
        return take.noting(f"{farthest}, so its units or its calibration may not be those of {robot.name}")
    body = robot.with_moving_gripper() if take.gripper else robot
    folded = (excess > -_INSIDE).any(axis=1) | touches_itself(body, take.positions, _GAP)
    first = _folded_lead(take.positions, folded)
    last = len(folded) - _folded_lead(take.positions[::-1], folded[::-1])
    if last - first == len(folded):
        return take
    if last - first < 2:
        cause = farthest if excess.max() > 0 else "its links touch"
        raise InputError(f"{take.label}: the arm never comes clear of itself and of its limits; {cause}")

    times = take.times[first:last]
    rows = np.arange(first, last)
    events = [event for event in take.gripper if times[0] <= event.at <= times[-1]]
    cuts = []
    if first:
        cuts.append(f"the first {times[0] - take.times[0]:.2f} s")
        times, rows = np.r_[times[0] - _REST, times], np.r_[first, rows]
    if last < len(folded):
        cuts.append(f"the last {take.times[-1] - times[-1]:.2f} s")
        times, rows = np.r_[times, times[-1] + _REST], np.r_[rows, last - 1]
    note = f"{' and '.join(cuts)} are trimmed, where the arm lies folded with its links touching or a joint at its limit"
    if len(events) < len(take.gripper):
        note += f", and with them {len(take.gripper) - len(events)} gripper event(s)"
    return replace(take, times=times, positions=take.positions[rows], gripper=events).noting(note)


def _folded_lead(positions: Array, folded: Array) -> int:
    """How many samples (N, D) pass before the arm leaves its fold for good. It may first settle into it."""
    lead = 0
    for start, stop in runs(folded).tolist():
        distances = np.linalg.norm(positions - positions[start], axis=1)
        if distances[:start].max(initial=0) > _NEAR * distances.max():
            break
        lead = stop
    return lead
