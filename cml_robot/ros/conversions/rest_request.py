"""The executor's request for the rest of a job, as the bytes that pass to the adaptation node."""

from __future__ import annotations

from dataclasses import asdict, dataclass

import numpy as np

from cml_robot.planning.going_on import Place
from cml_robot.util import archive

REFUSED = " refused"  # ends the label of an answer that is a reason, and no plan
_VERSION = 1


@dataclass(frozen=True)
class RestRequest:
    """
    Attributes:
        trajectory: The fingerprint of the running plan's.
        budget: For the search, s. None for a user's call of resume, which has the node's own.
        situation: The bytes of a ``Setup``, whose scene is as ``Underway.go_on`` takes it.
    """

    trajectory: str
    place: Place
    budget: float | None
    situation: bytes

    def to_bytes(self) -> bytes:
        meta = {"trajectory": self.trajectory, "place": asdict(self.place), "budget": self.budget}
        return archive.pack("request", _VERSION, meta, {"situation": np.frombuffer(self.situation, np.uint8)})

    @classmethod
    def from_bytes(cls, data: bytes) -> RestRequest:
        meta, arrays = archive.unpack(data, "request", _VERSION)
        with archive.reading("request"):
            return cls(
                meta["trajectory"], Place(**meta["place"]), meta["budget"], arrays["situation"].tobytes()
            )
