"""Scene messages that have arrived but are not yet understood. Times are the caller's, in s."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

MAX_WAITING_BYTES = 256 << 20


@dataclass(frozen=True)
class Loss:
    """Stands for messages that are gone. What they said is unknown, so the scene is too."""

    cause: str


@dataclass
class Batch:
    """Messages, still serialised, that are read together and give one scene.

    Attributes:
        written: The newest YAML, which replaces all before it.
        markers, transforms: In their order, since each changes a part.
        since: When the first of them arrived.
        number: Counts the batches.
    """

    number: int
    written: bytes | Loss | None = None
    markers: list[bytes | Loss] = field(default_factory=list)
    transforms: list[bytes] = field(default_factory=list)
    since: float = math.inf


class SceneBacklog:
    """One batch is being read while the next one gathers, so a flood costs two readings, not one a message."""

    def __init__(self) -> None:
        self._gathering = Batch(1)
        self._reading: Batch | None = None
        self._finished = 0
        self._waiting_bytes = 0
        # The last on each topic. Saying it again changes nothing.
        self._written: bytes | Loss | None = None
        self._markers: bytes | Loss | None = None

    @property
    def since(self) -> float:
        """When the oldest message arrived that is not yet read; infinite if there is none."""
        return min(self._gathering.since, self._reading.since if self._reading else math.inf)

    @property
    def pending(self) -> bool:
        return self.since < math.inf

    @property
    def newest(self) -> int:
        """The number of the batch that holds the newest message."""
        return self._gathering.number - (self._gathering.since == math.inf)

    def has_finished(self, number: int) -> bool:
        return self._finished >= number

    def add_written(self, message: bytes, arrived: float) -> None:
        if message != self._written:
            self._written = self._gathering.written = message
            self.ask(arrived)

    def add_markers(self, message: bytes | Loss, arrived: float) -> None:
        if message == self._markers:
            return
        if isinstance(message, bytes):
            self._waiting_bytes += len(message)
        if self._waiting_bytes > MAX_WAITING_BYTES:
            self._gathering.markers.clear()
            self._waiting_bytes = 0
            message = Loss(f"more than {MAX_WAITING_BYTES >> 20} MiB waited to be read")
        self._markers = message
        self._gathering.markers.append(message)
        self.ask(arrived)

    def add_transforms(self, message: bytes, arrived: float) -> None:
        self._gathering.transforms.append(message)
        self.ask(arrived)

    def ask(self, now: float) -> None:
        """Have the scene read again, even if no message comes."""
        self._gathering.since = min(self._gathering.since, now)

    def take(self) -> Batch:
        """Begin to read all that has gathered."""
        batch = self._reading = self._gathering
        self._gathering = Batch(batch.number + 1)
        self._waiting_bytes = 0
        return batch

    def finish(self) -> None:
        """The batch that was taken has given its verdict."""
        assert self._reading is not None
        self._finished = self._reading.number
        self._reading = None

    def lose_all_read(self, loss: Loss) -> None:
        """The reader has forgotten the scene. The next one must not take it for empty."""
        batch = self._gathering
        if self._written is not None and batch.written is None:
            self._written = batch.written = loss
        if self._markers is not None:
            batch.markers.insert(0, loss)
            self._markers = loss
