"""Pairing a joint's leap away with its leap back."""

from __future__ import annotations

import numpy as np

from cml_robot.demos.holes import can_bridge
from cml_robot.demos.jumps import TURN, Jumps, whole_turns
from cml_robot.util.arrays import Array

_SAMPLES, _SECONDS = 5, 0.1  # a spike lasts for at most the longer of these
_MISMATCH = 0.35  # share of the leap by which the joint may come back elsewhere than its motion leads


def bridge_spikes(clock: Array, track: Array, jumps: Jumps, joint: int, wraps: bool) -> tuple[Array, Array]:
    """One joint's ``track`` (N,) with its spikes bridged, and which samples (N,) were spikes.

    Those at an end are marked and left as they are. ``clock`` (N,) starts at zero.
    """
    track = track.copy()
    steps = jumps.steps[:, joint]
    longest = min(max(_SAMPLES, int(_SECONDS * len(clock) / clock[-1])), len(clock) // 4)
    spiked = np.zeros(len(track), dtype=bool)
    sound_from = 0  # the first sample after the last spike
    for step in np.flatnonzero(jumps.abrupt[:, joint]):
        if spiked[step] or spiked[step + 1]:  # an edge of a spike that is already found
            continue
        drift = np.median(steps[max(step - 8, 0) : step + 9])
        # On a moving joint only one of the two leaps may stand out, so look both ways.
        others = np.r_[step + 1 : min(step + longest + 1, len(steps)), max(step - longest, 0) : step]
        outs = np.minimum(others, step)
        backs = np.maximum(others, step)
        nets = track[backs + 1] - track[outs]
        nets -= TURN * wraps * whole_turns(nets)
        leaps = np.minimum(np.abs(steps[outs] - drift), np.abs(steps[backs] - drift))
        returns = np.abs(nets - drift * (backs + 1 - outs)) < _MISMATCH * leaps
        returns &= (leaps > _MISMATCH * abs(steps[step] - drift)) | jumps.abrupt[others, joint]
        returns &= outs >= sound_from
        if returns.any():
            found = returns.argmax()
            before = outs[found]
            after = backs[found] + 1
            if can_bridge(clock, track[:, None], before, after):
                inside = slice(before + 1, after)
                rise = np.interp(clock[inside], clock[[before, after]], [0, nets[found]])
                track[inside] = track[before] + rise
                spiked[inside] = True
                sound_from = after
        elif jumps.impossible[step, joint] and step < longest:
            spiked[: step + 1] = True
        elif jumps.impossible[step, joint] and step >= len(steps) - longest:
            spiked[step + 1 :] = True
    return track, spiked
