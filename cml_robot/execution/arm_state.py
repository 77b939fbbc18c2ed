"""The measured state of an arm, merged by joint name from whatever messages arrive."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Sequence

import numpy as np

from cml_robot.errors import ExecutionError
from cml_robot.execution.joint_history import JointHistory
from cml_robot.util.arrays import Array

_STAMPS_KEPT = 50
_STATES_KEPT = 400  # more than 2 s of those that are read
_FEWEST_STAMPS = 3
_STEADY = 0.01  # s by which the clocks may drift apart over half of the stamps kept
_CLOCK_STEP = 0.2  # s


class ArmState:
    """Times are the caller's, in s; a joint is stale ``timeout`` s after its last finite position."""

    def __init__(self, joint_names: Sequence[str], timeout: float) -> None:
        self.joint_names = tuple(joint_names)
        self.timeout = timeout
        self.clock_offset: float | None = None  # by how much the last stamp was ahead of our ROS clock
        self.queued = 0.0  # for how long the last message waited to be read
        self._stamp_offsets: deque[float] = deque(maxlen=_STAMPS_KEPT)  # stamp minus arrival
        self._history: deque[tuple[float, Array]] = deque(maxlen=_STATES_KEPT)
        self._columns = {name: column for column, name in enumerate(joint_names)}
        self._positions = np.full(len(joint_names), np.nan)
        self._velocities = np.zeros(len(joint_names))
        self._heard = np.full(len(joint_names), -np.inf)

    @property
    def positions(self) -> Array:
        """(D,), rad or m; NaN for a joint not heard of yet."""
        return self._positions.copy()

    @property
    def velocities(self) -> Array:
        """(D,), per s; 0 where the driver gives none."""
        return self._velocities.copy()

    @property
    def heard(self) -> float:
        """When the joint that has been silent longest was last heard of."""
        return float(self._heard.min())

    @property
    def arrived(self) -> float:
        """``heard``, less the time for which the last message waited to be read."""
        return self.heard - self.queued

    def note_stamp(self, stamp: float, arrived: float) -> None:
        """A message that the driver stamped ``stamp`` by its own clock reached us at ``arrived``."""
        self._stamp_offsets.append(stamp - arrived)

    def remember(self, stamp: float) -> None:
        """Keep the present positions under the driver's ``stamp``, s."""
        if self._history and stamp < self._history[-1][0]:  # its clock was set back
            self._history.clear()
        if not np.isnan(self._positions).any():
            self._history.append((stamp, self.positions))

    @property
    def history(self) -> JointHistory:
        """What ``remember`` has kept."""
        stamps = np.array([stamp for stamp, _ in self._history])
        positions = np.array([position for _, position in self._history])
        return JointHistory(stamps, positions.reshape(len(stamps), len(self.joint_names)))

    def driver_time(self, now: float) -> float | None:
        """What the driver's clock shows at ``now``; None unless it has lately kept step with the caller's."""
        if len(self._stamp_offsets) < _FEWEST_STAMPS:
            return None
        offsets = np.array(self._stamp_offsets)
        quickest = float(offsets.max())  # the message that spent least time on its way
        # A busy machine delays most messages but not all, so only the quickest show a drift.
        older, newer = np.array_split(offsets, 2)
        drift = abs(newer.max() - older.max())
        if drift > _STEADY or quickest - offsets[-1] > _CLOCK_STEP:
            return None
        return now + quickest

    def update(
        self, names: Sequence[str], positions: Sequence[float], velocities: Sequence[float], now: float
    ) -> None:
        """Take in one message. Other joints are ignored, and so is a message whose lists do not match."""
        if len(positions) != len(names):
            return
        if len(velocities) != len(names):
            velocities = [0.0] * len(names)
        for name, position, velocity in zip(names, positions, velocities, strict=True):
            column = self._columns.get(name)
            if column is not None and math.isfinite(position):
                self._positions[column] = position
                self._heard[column] = now
                self._velocities[column] = velocity if math.isfinite(velocity) else 0.0

    def stale(self, now: float) -> list[str]:
        """The joints without a fresh state."""
        return [self.joint_names[column] for column in np.flatnonzero(now - self._heard > self.timeout)]

    def check_fresh(self, now: float) -> None:
        if stale := self.stale(now):
            which = "any joint" if len(stale) == len(self.joint_names) else ", ".join(stale)
            raise ExecutionError(f"no joint state has arrived for {which} in the last {self.timeout:g} s")
