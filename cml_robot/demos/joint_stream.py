"""Joint state messages, live or from a bag, merged by name into one take."""

from __future__ import annotations

from array import array
from collections.abc import Sequence

import numpy as np

from cml_robot.demos.demonstration import Demonstration
from cml_robot.demos.gripper_columns import AmbiguousGripper
from cml_robot.demos.interpretation import joint_take
from cml_robot.demos.message_clock import Messages, on_one_clock
from cml_robot.demos.options import ReadOptions
from cml_robot.demos.stamps import MOVED
from cml_robot.demos.table import Table
from cml_robot.errors import InputError
from cml_robot.robot.robot import Robot
from cml_robot.util.arrays import Array

_TIMES = 4  # a row starts with the message's number, its stamp, and when it was sent and received
_SILENCE = 0.5  # s


class JointStream:
    """Collects messages that may each name any of the joints, in any order."""

    def __init__(self) -> None:
        self._rows: dict[tuple[str, ...], array[float]] = {}  # per list of names, row after row
        self._count = 0

    def add(
        self,
        stamp: float,
        names: Sequence[str],
        positions: Sequence[float] | Array,
        received: float | None = None,
        sent: float | None = None,
    ) -> None:
        """Note one message. One that lacks a position for each name, as with efforts only, is passed over.

        Args:
            stamp: From its header, s.
            received: When it was recorded, s. It stands in for stamps that are faulty.
            sent: When it was published, s, which does that better.
        """
        if len(names) and len(names) == len(positions):
            received = stamp if received is None else received
            rows = self._rows.setdefault(tuple(names), array("d"))
            rows.extend((self._count, stamp, sent or received, received))
            rows.extend(positions)
            self._count += 1

    @property
    def span(self) -> tuple[float, float]:
        """When the first and the last message with the most joints were received, s."""
        received = max(self._groups(), key=lambda group: len(group.names)).received
        return float(received.min()), float(received.max())

    def demonstration(self, robot: Robot | None, name: str) -> Demonstration:
        """The robot's joints with its gripper's events, or without a robot all the joints.

        A live take cannot be read again, so a gripper that opens an unknown way costs only its events.
        """
        table = self.table(name, robot.joint_names if robot else ())
        try:
            return joint_take(table, robot, ReadOptions())
        except AmbiguousGripper:
            return joint_take(table, robot, ReadOptions(gripper="none"))

    def table(self, name: str, arm: Sequence[str] = ()) -> Table:
        """Time from the first sample, then every joint, interpolated to the stamps of the ``arm`` joints.

        By default the arm is the longest list of names.
        """
        groups = self._groups()
        heard = list(dict.fromkeys(joint for names in self._rows for joint in names))
        known = {j for g in groups for j, good in zip(g.names, np.isfinite(g.positions).any(axis=0)) if good}
        joints = [joint for joint in heard if joint in known]
        if not joints:
            raise InputError(f"{name}: holds no joint positions")
        arm = [joint for joint in arm if joint in known]
        arm = arm or [joint for joint in max(self._rows, key=len) if joint in known] or joints
        main = max(groups, key=lambda group: len(set(group.names) & set(arm)) * len(group.stamps))
        others = [group for group in groups if group is not main]
        timed, notes = on_one_clock(name, main, others)

        pieces: dict[str, list[Array]] = {}
        for group, (rows, times) in zip([main, *others], timed, strict=True):
            for joint, column in zip(group.names, group.positions[rows].T, strict=True):
                pieces.setdefault(joint, []).append(np.column_stack([times, column]))
        tracks = {joint: _track(pieces[joint]) for joint in joints}
        times = np.unique(np.concatenate([tracks[joint][:, 0] for joint in arm]))
        columns = {joint: _sampled(track, times) for joint, track in tracks.items()}
        for joint in arm:
            notes += _mark_silences(joint, tracks[joint], times, columns[joint])
        values = np.column_stack([times - times[0], *columns.values()])
        return Table(name, ("time", *joints), values, si=True, notes=tuple(notes))

    def _groups(self) -> list[Messages]:
        """The messages of each set of joints, whatever the order of their names."""
        blocks: dict[tuple[str, ...], list[Array]] = {}
        for names, numbers in self._rows.items():
            rows = np.array(numbers).reshape(-1, _TIMES + len(names))
            order = np.argsort(names, kind="stable")
            blocks.setdefault(tuple(sorted(names)), []).append(rows[:, np.r_[:_TIMES, _TIMES + order]])
        groups = []
        for names, pieces in blocks.items():
            rows = np.concatenate(pieces)
            rows = rows[np.argsort(rows[:, 0])]
            groups.append(Messages(names, rows[:, 1], rows[:, 2], rows[:, 3], rows[:, _TIMES:]))
        return groups


def _track(pieces: list[Array]) -> Array:
    """A joint's (time, position) rows in order. Of those with one time, the first with a number counts."""
    rows = np.concatenate(pieces)
    rows = rows[np.argsort(~np.isfinite(rows[:, 1]), kind="stable")]
    return rows[np.unique(rows[:, 0], return_index=True)[1]]


def _sampled(track: Array, times: Array) -> Array:
    """(N,): a joint's positions at these times; NaN around a message that had no number for it."""
    known = np.isfinite(track[:, 1])
    if not known.any():
        return np.full(len(times), np.nan)
    column = np.interp(times, *track[known].T)
    column[np.interp(times, track[:, 0], ~known) > 0] = np.nan
    return column


def _mark_silences(joint: str, track: Array, times: Array, column: Array) -> list[str]:
    """Put NaN in ``column`` (N,) where a joint fell silent on the move while the others went on.

    Returns:
        A note if it fell silent at rest, and so is taken to have stayed there.
    """
    if len(track) < 2 or len(track) == len(times):
        return []
    edges = np.r_[times[0], track[:, 0], times[-1]]
    longest = max(_SILENCE, 5 * np.median(np.diff(track[:, 0])))
    notes = []
    for index in np.flatnonzero(np.diff(edges) > longest):
        start, stop = edges[index : index + 2]
        unheard = (
            (times >= start) & (times <= stop) & ~np.isin(times, track[max(index - 1, 0) : index + 1, 0])
        )
        around = (track[:, 0] >= start - _SILENCE / 2) & (track[:, 0] <= stop + _SILENCE / 2)
        if np.ptp(track[around, 1]) > MOVED:
            column[unheard] = np.nan
        elif index and unheard.any():  # at the start, a publisher may just have been discovered late
            notes.append(
                f"{joint} is not heard from {start - times[0]:.2f} s to {stop - times[0]:.2f} s, "
                "and is taken to have stood still"
            )
    return notes[:1]
