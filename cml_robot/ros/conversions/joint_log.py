"""The joint states of one recording: kept compactly, and checked for losses."""

from __future__ import annotations

from array import array
from collections.abc import Sequence

import numpy as np

from cml_robot.demos.demonstration import Demonstration
from cml_robot.demos.joint_stream import JointStream
from cml_robot.demos.turns import unwrapped
from cml_robot.errors import InputError
from cml_robot.robot.robot import Robot

_SILENCE = 0.5  # s


class JointLog:
    """The messages so far.

    Attributes:
        messages: How many arrived.
        lost: How many are missing between those; None if the middleware does not number them.
    """

    def __init__(self, robot: Robot) -> None:
        self._robot = robot
        self._stream = JointStream()
        self._heard: dict[tuple[str, ...], bool] = {}  # whether each list of names has a joint of the arm
        self._arm_arrivals = array("d")
        self._numbers: dict[bytes, int] = {}
        self._malformed = 0
        self.messages = 0
        self.lost: int | None = 0

    def add(
        self, names: Sequence[str], positions: Sequence[float], stamp: float, sent: float, received: float
    ) -> None:
        """Keep one message.

        Args:
            names: Its joints, in any order.
            positions: One for each name, in rad or m.
            stamp: Of its header, s.
            sent: When the middleware sent it, s of the wall clock.
            received: When it reached this process, s of the wall clock.
        """
        self.messages += 1
        if len(names) != len(positions):
            self._malformed += len(positions) > 0  # a message may hold efforts alone
            return
        self._stream.add(stamp, names, positions, received, sent)
        key = tuple(names)
        if key not in self._heard:
            self._heard[key] = not set(key).isdisjoint(self._robot.joint_names)
        if self._heard[key]:
            self._arm_arrivals.append(received)

    def count(self, publisher: bytes | None, number: int | None) -> None:
        """Note a message's sequence number."""
        if publisher is None or number is None or self.lost is None:
            self.lost = None
            return
        self.lost += max(0, number - self._numbers.get(publisher, number) - 1)
        self._numbers[publisher] = number

    def heard(self) -> list[str]:
        """The joints that have had a position."""
        return list(dict.fromkeys(name for names in self._heard for name in names))

    def demonstration(self, name: str, stopped: float) -> tuple[Demonstration, list[str]]:
        """The checked take, and its notes. ``stopped`` is when the recording ended, on the clock of ``received``."""
        if not self._arm_arrivals:
            raise InputError(f"{name}: no joint state of the arm arrived")
        (take,) = unwrapped([self._stream.demonstration(self._robot, name)], self._robot)
        notes = []
        elapsed = np.ptp(self._arm_arrivals)
        if elapsed > 1.0 and not 0.8 < take.duration / elapsed < 1.25:
            pace = take.duration / elapsed
            notes.append(f"the stamps, which time the take, ran at {pace:.2g} times the wall clock")
        silence = stopped - max(self._arm_arrivals)
        if silence > _SILENCE:
            notes.append(
                f"the arm's joint states were silent for the last {silence:.1f} s, so the take may be cut off"
            )
        if self.lost:
            gap = np.diff(take.times).max()
            notes.append(f"{self.lost} message(s) were lost; the longest gap is {1000 * gap:.0f} ms")
        if self._malformed:
            notes.append(
                f"{self._malformed} message(s) with unequal numbers of names and positions were left out"
            )
        take = take.noting(*notes)
        return take, list(take.notes)
