"""JointTrajectory messages, played as a controller plays them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from cml_robot.demos.formats.bag_files import Bag, stamp_of
from cml_robot.demos.joint_stream import JointStream
from cml_robot.demos.limits import check_counts
from cml_robot.errors import InputError
from cml_robot.util.arrays import Array

_HOLD_PERIOD = 0.1  # s between the samples of an arm that waits for its next trajectory
_SAME_PLACE = 0.02  # rad or m


class _Command(NamedTuple):
    arrival: float
    stamp: float
    offsets: Array  # (N,), s from its start
    positions: Array  # (N, D)


def commanded_joints(bag: Bag, topic: str) -> JointStream:
    """Each message starts at its stamp, or on arrival if that is zero, and replaces the rest of the one before."""
    by_joints = _commands(bag, topic)
    is_stamped = all(command.stamp for commands in by_joints.values() for command in commands)
    stream = JointStream()
    samples = 0
    for names, commands in by_joints.items():
        starts = np.array([command.stamp if is_stamped else command.arrival for command in commands])
        if len(commands) > 1 and not np.ptp(starts):  # one stamp, set once
            starts = np.array([command.arrival for command in commands])
        for index, command in enumerate(commands):
            times = starts[index] + command.offsets
            positions = command.positions
            if index + 1 < len(commands):
                times, positions = _until(times, positions, starts[index + 1], commands[index + 1], bag)
            samples += len(times)
            check_counts(bag.path, samples)
            for time, row in zip(times.tolist(), positions.tolist()):
                stream.add(time, names, row, time - starts[index] * is_stamped + command.arrival * is_stamped)
    return stream


def _commands(bag: Bag, topic: str) -> dict[tuple[str, ...], list[_Command]]:
    """By their sorted joint names. A message that only repeats a whole trajectory is passed over."""
    found: dict[tuple[str, ...], list[_Command]] = {}
    for number, (arrival, message) in enumerate(bag.messages(topic), 1):
        names = list(message.joint_names)
        points = [point for point in message.points if len(point.positions)]
        if not points:
            continue
        where = f"{bag.path}: message {number} on {topic}"
        if any(len(point.positions) != len(names) for point in points):
            raise InputError(f"{where} names {len(names)} joints, but a point has another count of positions")
        offsets = np.array(
            [point.time_from_start.sec + point.time_from_start.nanosec / 1e9 for point in points]
        )
        if len(points) > 1 and ((np.diff(offsets) < 0).any() or not np.ptp(offsets)):
            raise InputError(f"{where}: time_from_start does not increase, as in a path that was never timed")
        positions = np.array([point.positions for point in points])[:, np.argsort(names, kind="stable")]
        earlier = found.setdefault(tuple(sorted(names)), [])
        if len(points) == 1 or not earlier or not np.array_equal(earlier[-1].positions, positions):
            earlier.append(_Command(arrival, stamp_of(message), offsets, positions))
    return found


def _until(times: Array, positions: Array, end: float, following: _Command, bag: Bag) -> tuple[Array, Array]:
    """The points that are reached before the next message takes over at ``end``, and then the wait for it."""
    reached = max(int(np.searchsorted(times, end)), 1)  # a stream of single targets keeps each
    goes_on_from_here = np.abs(following.positions[0] - positions[-1]).max() < _SAME_PLACE
    if reached < len(times) or len(times) == 1 or not goes_on_from_here:
        return times[:reached], positions[:reached]
    check_counts(bag.path, int((end - times[-1]) / _HOLD_PERIOD))
    waiting = np.arange(times[-1] + _HOLD_PERIOD, end - _HOLD_PERIOD / 2, _HOLD_PERIOD)
    return np.r_[times, waiting], np.vstack([positions, np.tile(positions[-1], (len(waiting), 1))])
