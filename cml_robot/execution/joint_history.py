"""Where the arm stood a moment ago, when a camera took its picture."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from cml_robot.errors import InputError
from cml_robot.motion.warping import interpolate
from cml_robot.util.arrays import Array

_LONGEST_GAP = 0.2  # s from the nearest joint state, over which the motion is guessed
_STILL = 2e-3  # rad or m


class JointHistory(NamedTuple):
    """The latest N joint states."""

    stamps: Array  # (N,), s on the driver's clock, in order
    positions: Array  # (N, D)

    @property
    def is_still(self) -> bool:
        """Whether the arm has stood still in all of them."""
        return len(self.stamps) > 0 and np.ptp(self.positions, axis=0).max() < _STILL

    def at(self, stamp: float) -> Array:
        """The positions (D,) at ``stamp``, s. Raises ``InputError`` if they cannot be told."""
        stamps, positions = self
        if not len(stamps):
            raise InputError("no joint state has arrived, so the arm cannot be found in it")
        after = int(np.searchsorted(stamps, stamp))
        if after == len(stamps) and stamp - stamps[-1] < _LONGEST_GAP:
            before = max(len(stamps) - 3, 0)
            velocity = (positions[-1] - positions[before]) / max(stamps[-1] - stamps[before], 1e-3)
            return positions[-1] + velocity * (stamp - stamps[-1])
        if 0 < after < len(stamps):
            has_moved = np.abs(positions[after] - positions[after - 1]).max() > _STILL
            if has_moved and min(stamps[after] - stamp, stamp - stamps[after - 1]) > _LONGEST_GAP:
                raise InputError("the joint states have a gap at its stamp, in which the arm moved")
            return interpolate(np.array([stamp]), stamps, positions)[0]
        raise InputError(
            f"its stamp is {abs(stamp - stamps[-1]):.2f} s {'after' if stamp > stamps[-1] else 'before'} the latest "
            "joint state's; stamp both by one clock"
        )
