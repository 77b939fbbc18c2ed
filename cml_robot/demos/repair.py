"""The check that every take passes before it is imitated, wherever it came from.

A fault is repaired, with a note, if it is clear what the arm did. Any other is refused.
"""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np

from cml_robot.demos.demonstration import Demonstration
from cml_robot.demos.holes import Damage, can_bridge, gaps, line_error, listed
from cml_robot.demos.jumps import TURN, Jumps, find_jumps, whole_turns
from cml_robot.demos.spikes import bridge_spikes
from cml_robot.util.arrays import Array

_MOST_SPIKED = 0.05  # share of the samples, if there are more than a few spikes
_FEW = 5
_LEAST_LASTING = 0.06  # rad or m; real takes have single steps of 0.04
_HARMLESS_GAP = 0.5  # s
_STILL, _SETTLED = 0.02, 0.2  # rad or m, over so many seconds on each side of a pause
_FINGER = re.compile(r"finger|gripper|knuckle|jaw", re.IGNORECASE)  # these may snap open and shut


def repaired(take: Demonstration, wrapping: Array | None = None) -> Demonstration:
    """The take without spikes, and with a note on each repair and gap. Applying this again changes nothing.

    Args:
        wrapping: (D,), which joints may wrap round by a whole turn. Without it, any may.

    Raises:
        Damage: Naming the joint and the time of a jump or a gap that cannot be bridged.
    """
    take = without_spikes(take, wrapping)
    jumps = _jumps(take, wrapping)
    lasting = _lasting(jumps)
    if lasting.any():
        raise _jump_refusal(take, jumps, lasting)
    clock = take.times - take.times[0]
    silences = gaps(clock)
    if not len(silences):
        return take
    for sample in _unbridgeable_gaps(take, jumps):
        joint = int(line_error(clock, _path(jumps), sample, sample + 1).argmax())
        raise Damage(
            f"{take.label}: has a gap from {clock[sample]:.2f} s to {clock[sample + 1]:.2f} s, in which "
            f"{take.joint_names[joint]} moved in an unknown way; record it again, or cut it there"
        )
    longest = silences[np.diff(clock)[silences].argmax()]
    return take.noting(
        f"it has {len(silences)} gap(s) in time, bridged by straight lines; the longest is a gap of "
        f"{clock[longest + 1] - clock[longest]:.1f} s at {clock[longest]:.2f} s"
    )


def breaks(take: Demonstration) -> Array:
    """The indices of the samples after which the motion does not go on: lasting jumps, and unbridgeable gaps."""
    jumps = _jumps(take, None)
    return np.union1d(np.flatnonzero(_lasting(jumps).any(axis=1)), _unbridgeable_gaps(take, jumps)).astype(
        int
    )


def without_wraps(take: Demonstration) -> Demonstration:
    """For a take with no robot to say which joints are continuous: those that jump by a whole turn are."""
    jumps = _jumps(take, np.zeros(len(take.joint_names), dtype=bool))
    turns = whole_turns(jumps.steps) * jumps.impossible
    if not turns.any():
        return take
    positions = take.positions.copy()
    positions[1:] -= TURN * np.cumsum(turns, axis=0)
    first = take.times[turns.any(axis=1).argmax() + 1] - take.times[0]
    return replace(take, positions=positions).noting(
        f"{listed(take.joint_names, turns.any(axis=0))} wraps round by a whole turn at {first:.2f} s, "
        "and is unwrapped as a continuous joint"
    )


def without_spikes(take: Demonstration, wrapping: Array | None = None) -> Demonstration:
    """Bridge the few samples in which joints leap away and back, and drop those that leap at an end."""
    jumps = _jumps(take, wrapping)
    if not jumps.abrupt.any():
        return take
    clock = take.times - take.times[0]
    spiked = np.zeros(take.positions.shape, dtype=bool)
    positions = take.positions.copy()
    for joint in np.flatnonzero(jumps.abrupt.any(axis=0)).tolist():
        wraps = wrapping is None or bool(wrapping[joint])
        positions[:, joint], spiked[:, joint] = bridge_spikes(clock, positions[:, joint], jumps, joint, wraps)
    samples = np.flatnonzero(spiked.any(axis=1))
    if not len(samples):
        return take
    count = 1 + np.count_nonzero(np.diff(samples) > 1)
    leaps = np.count_nonzero(jumps.abrupt.any(axis=1))
    if max(count, leaps // 2) > _FEW and len(samples) > _MOST_SPIKED * len(clock):
        raise _jump_refusal(take, jumps, jumps.abrupt)
    first = int(np.argmax(~spiked, axis=0).max())
    last = len(clock) - int(np.argmax(~spiked[::-1], axis=0).max())
    hint = ". A second node may be publishing these joints" if count > _FEW else ""
    return replace(take, times=take.times[first:last], positions=positions[first:last]).noting(
        f"{listed(take.joint_names, spiked.any(axis=0))} has {count} spike(s) that no arm can make, the first "
        f"at {clock[samples[0]]:.2f} s; {len(samples)} sample(s) are filled in from their neighbours, or "
        f"dropped at an end{hint}"
    )


def _jumps(take: Demonstration, wrapping: Array | None) -> Jumps:
    any_joint = np.ones(len(take.joint_names), dtype=bool)
    jumps = find_jumps(take.times, take.positions, any_joint if wrapping is None else wrapping)
    fingers = np.array([bool(_FINGER.search(name)) for name in take.joint_names])
    jumps.impossible[:, fingers] = False
    jumps.abrupt[:, fingers] = False
    return jumps


def _lasting(jumps: Jumps) -> Array:
    """(N − 1, D): the impossible steps that are large, or frequent."""
    frequent = jumps.impossible.sum(axis=0) > _FEW
    return jumps.impossible & (frequent | (np.abs(jumps.steps) > _LEAST_LASTING))


def _path(jumps: Jumps) -> Array:
    """(N, D): the positions from the first one, unwrapped."""
    return np.cumsum(np.vstack([np.zeros_like(jumps.steps[0]), jumps.steps]), axis=0)


def _unbridgeable_gaps(take: Demonstration, jumps: Jumps) -> list[int]:
    path = _path(jumps)
    unbridgeable = []
    for sample in gaps(take.times):
        first, last = np.searchsorted(take.times, take.times[sample : sample + 2] + [-_SETTLED, _SETTLED])
        around = path[first : last + 1]
        pause = np.ptp(around, axis=0).max() < _STILL
        harmless = take.times[sample + 1] - take.times[sample] <= _HARMLESS_GAP
        if not (pause or harmless or can_bridge(take.times, path, sample, sample + 1)):
            unbridgeable.append(int(sample))
    return unbridgeable


def _jump_refusal(take: Demonstration, jumps: Jumps, found: Array) -> Damage:
    samples = np.flatnonzero(found.any(axis=1))
    sample = samples[0]
    joint = int(np.argmax(np.abs(jumps.steps[sample]) * found[sample]))
    cause = "Samples may be lost, an encoder may have been reset, or several takes may be joined"
    if len(samples) > _FEW:
        cause = f"It jumps {len(samples)} times, as when a second node publishes the same joints"
    return Damage(
        f"{take.label}: {take.joint_names[joint]} jumps by {jumps.steps[sample, joint]:.3g} rad at "
        f"{take.times[sample + 1] - take.times[0]:.2f} s (sample {sample + 2}), which no arm can do. {cause}"
    )
