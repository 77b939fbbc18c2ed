"""What came of one layout."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from cml_robot.util import archive
from cml_robot.util.arrays import Array

FORMAT_VERSION = 1
_KIND = "generated layout"

NO_ROOM = "no room for an object"
NO_PLAN = "no certified plan"
OUT_OF_TIME = "out of time"
FAILED = "failed in simulation"


@dataclass(frozen=True, eq=False)
class Outcome:
    """An episode, or why there is none.

    Attributes:
        layout: Its number, from 0.
        objects: The pose [x, y, z, qx, qy, qz, qw] in which each began, by name.
        dropped: One of the four causes above; None for an episode.
        reason: The cause in full.
        clearance: That the plan was certified for, m.
        notes: Of the planner and the simulator.
        frames: By LeRobot's name for the feature, (N, K).
    """

    layout: int
    objects: Mapping[str, list[float]] = field(default_factory=dict)
    dropped: str | None = None
    reason: str | None = None
    clearance: float | None = None
    notes: Sequence[str] = ()
    frames: Mapping[str, Array] = field(default_factory=dict)

    def to_bytes(self) -> bytes:
        """The versioned stored form."""
        meta = {key: value for key, value in vars(self).items() if key != "frames"}
        return archive.pack(_KIND, FORMAT_VERSION, meta, self.frames)

    @classmethod
    def from_bytes(cls, data: bytes) -> Outcome:
        """The inverse of ``to_bytes``."""
        meta, frames = archive.unpack(data, _KIND, FORMAT_VERSION)
        with archive.reading(_KIND):
            return cls(**meta, frames=frames)
