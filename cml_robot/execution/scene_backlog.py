"""Scene messages that have arrived but are not yet understood. Times are the caller's, in s."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

MAX_WAITING_BYTES = 256 << 20  # on each topic

MarkerTopic = Literal["markers", "objects", "moveit"]


@dataclass(frozen=True)
class Loss:
    """Stands for messages that are gone. What they said is unknown, so the scene is too."""

    cause: str


@dataclass(frozen=True)
class Stated:
    """A scene that a client has sent.

    Attributes:
        data: The bytes of a ``Setup``.
        says_holding: Whether it tells what the hand holds, even if that is nothing.
    """

    data: bytes
    says_holding: bool


@dataclass
class Batch:
    """Messages, still serialised, that are read together and give one scene.

    Attributes:
        written: The newest YAML or client's scene, which replaces all before it.
        task: The scene of the newest task, which does so too.
        task_is_newer: Whether that came after ``written``.
        has_let_go: Whether the gripper was opened outside of a run.
        markers, objects, transforms: In their order, since each changes a part.
        clouds: The newest of each frame.
        moveit: Planning scenes and their differences, in their order.
        final_stage: If a job ended after these messages, the stage that says where it left the objects.
        since: When the first of them arrived.
        urgent_since: The same, but for reports of objects and for clouds.
        number: Counts the batches.
    """

    number: int
    written: bytes | Stated | Loss | None = None
    task: Stated | Loss | None = None
    task_is_newer: bool = False
    has_let_go: bool = False
    markers: list[bytes | Loss] = field(default_factory=list)
    objects: list[bytes | Loss] = field(default_factory=list)
    transforms: list[bytes] = field(default_factory=list)
    clouds: dict[str, bytes | Loss] = field(default_factory=dict)
    moveit: list[bytes | Loss] = field(default_factory=list)
    final_stage: int | None = None
    since: float = math.inf
    urgent_since: float = math.inf


class SceneBacklog:
    """One batch is being read while the next one gathers, so a flood costs two readings, not one a message."""

    def __init__(self) -> None:
        self._gathering = Batch(1)
        self._reading: Batch | None = None
        self._finished = 0
        self._cameras: set[str] = set()
        self._waiting_bytes: Counter[str] = Counter()
        # The last on each topic that has spoken, by its field of a batch. Saying it again changes nothing.
        self._last: dict[str, bytes | Stated | Loss | None] = {}
        self._task: Stated | None = None  # the last

    @property
    def since(self) -> float:
        """When the oldest message arrived that is not yet read; infinite if there is none."""
        return min(self._gathering.since, self._reading.since if self._reading else math.inf)

    @property
    def urgent_since(self) -> float:
        """``since``, but for reports of objects and for clouds, which are sent all the time."""
        return min(self._gathering.urgent_since, self._reading.urgent_since if self._reading else math.inf)

    @property
    def pending(self) -> bool:
        return self.since < math.inf

    @property
    def newest(self) -> int:
        """The number of the batch that holds the newest message."""
        return self._gathering.number - (self._gathering.since == math.inf)

    def has_finished(self, number: int) -> bool:
        return self._finished >= number

    def add_written(self, message: bytes | Stated, arrived: float) -> None:
        if message != self._last.get("written"):
            self._last["written"] = self._gathering.written = message
            self._gathering.task_is_newer = False
            self.ask(arrived)

    def add_task(self, scene: Stated, arrived: float) -> None:
        self._task = self._gathering.task = scene
        self._gathering.task_is_newer = True
        if "written" in self._last:  # to repeat where its objects stand is news again
            self._last["written"] = None
        self.ask(arrived)

    def let_go(self, now: float) -> None:
        self._gathering.has_let_go = True
        self.ask(now)

    def add_markers(self, message: bytes | Loss, arrived: float, topic: MarkerTopic = "markers") -> None:
        if message == self._last.get(topic) and topic != "moveit":  # there a diff may append
            return
        waiting = getattr(self._gathering, topic)
        if isinstance(message, bytes):
            self._waiting_bytes[topic] += len(message)
        if self._waiting_bytes[topic] > MAX_WAITING_BYTES:
            waiting.clear()
            self._waiting_bytes[topic] = 0
            message = Loss(f"more than {MAX_WAITING_BYTES >> 20} MiB waited to be read")
        self._last[topic] = message
        waiting.append(message)
        self.ask(arrived, is_urgent=topic != "objects" or isinstance(message, Loss))

    def add_cloud(self, frame: str, message: bytes | Loss, arrived: float) -> None:
        self._cameras.add(frame)
        self._gathering.clouds[frame] = message
        self.ask(arrived, is_urgent=False)

    def end_job(self, final_stage: int, now: float) -> None:
        """A job has moved objects, so a message that repeats their old places is news again."""
        self._gathering.final_stage = final_stage
        self._last = dict.fromkeys(self._last)
        self.ask(now)

    def add_transforms(self, message: bytes, arrived: float) -> None:
        self._gathering.transforms.append(message)
        self.ask(arrived)

    def ask(self, now: float, is_urgent: bool = True) -> None:
        """Have the scene read again, even if no message comes."""
        self._gathering.since = min(self._gathering.since, now)
        if is_urgent:
            self._gathering.urgent_since = min(self._gathering.urgent_since, now)

    def take(self) -> Batch:
        """Begin to read all that has gathered."""
        batch = self._reading = self._gathering
        self._gathering = Batch(batch.number + 1)
        self._waiting_bytes.clear()
        return batch

    def finish(self) -> None:
        """The batch that was taken has given its verdict."""
        assert self._reading is not None
        self._finished = self._reading.number
        self._reading = None

    def lose_all_read(self, loss: Loss) -> None:
        """The reader has forgotten the scene. The next one must not take it for empty."""
        batch = self._gathering
        if "written" in self._last and batch.written is None:
            self._last["written"] = batch.written = loss
        if self._task is not None and batch.task is None:
            batch.task = loss
        for frame in self._cameras:
            batch.clouds.setdefault(frame, loss)
        for topic in ("markers", "objects", "moveit"):
            if topic in self._last:
                getattr(batch, topic).insert(0, loss)
                self._last[topic] = loss
