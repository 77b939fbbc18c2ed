"""A plan at evenly spaced times."""

from __future__ import annotations

import math

import numpy as np

from cml_robot.demos.demonstration import Demonstration
from cml_robot.errors import InputError
from cml_robot.safety.plan import Plan
from cml_robot.util.arrays import Array

GRIPPER = "gripper_closed"  # from 0, open, to 1; our readers know this name
_MOST_SAMPLES = 1_000_000


def sample_times(plan: Plan, rate: int) -> Array:
    """(N,), s, at ``rate`` Hz from 0 until the motion has ended. Each gripper event has a sample of its own."""
    count = math.ceil(plan.trajectory.duration * rate) + 1
    if count > _MOST_SAMPLES:
        raise InputError(
            f"at {rate} Hz the motion has {count:,} samples, and the limit is {_MOST_SAMPLES:,}; lower the rate"
        )
    times = np.arange(count) / rate
    first_after = np.searchsorted(times, [event.at for event in plan.gripper], side="right")
    if (np.diff(first_after) == 0).any():
        raise InputError(f"at {rate} Hz two gripper events fall between the same samples; raise the rate")
    return times


def gripper_commands(plan: Plan | Demonstration, times: Array) -> Array:
    """(N,): 1 where the gripper was last told to close before each of ``times`` (N,), and else 0."""
    if not plan.gripper:
        return np.zeros(len(times))
    states = [not plan.gripper[0].closes, *(event.closes for event in plan.gripper)]
    events_before = np.searchsorted([event.at for event in plan.gripper], times)
    return np.array(states, dtype=float)[events_before]
