"""One recorded motion."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cml_robot.errors import InputError
from cml_robot.motion.gripper import GripperEvent, as_events
from cml_robot.util import archive
from cml_robot.util.arrays import Array, finite_array

FORMAT_VERSION = 2  # adds notes


@dataclass(frozen=True, eq=False)
class Demonstration:
    """N samples of D joints.

    Attributes:
        joint_names: (D,).
        times: Strictly increasing, (N,), s.
        positions: (N, D), rad or m.
        name: Where it came from; used in messages.
        gripper: When the gripper closed and opened, on the clock of ``times``.
        notes: What was found amiss in the recording, and how it was repaired.
    """

    joint_names: Sequence[str]
    times: Array
    positions: Array
    name: str = ""
    gripper: Sequence[GripperEvent] = ()
    notes: Sequence[str] = ()

    def __post_init__(self) -> None:
        names = tuple(map(str, self.joint_names))
        if not names or len(set(names)) != len(names):
            raise InputError(f"{self.label}: needs joint names, each once; got {list(names)}")
        times = finite_array(self.times, (None,), f"{self.label}: times")
        if len(times) < 2:
            raise InputError(f"{self.label}: needs at least two samples, and has {len(times)}")
        if (np.diff(times) <= 0).any():
            raise InputError(
                f"{self.label}: time does not increase at sample {np.argmax(np.diff(times) <= 0) + 2}"
            )
        self._refuse_missing(names, times)
        positions = finite_array(self.positions, (len(times), len(names)), f"{self.label}: positions")
        for field, value in (("joint_names", names), ("times", times), ("positions", positions)):
            object.__setattr__(self, field, value)
        object.__setattr__(self, "gripper", as_events(self.gripper))
        object.__setattr__(self, "notes", tuple(dict.fromkeys(map(str, self.notes))))

    def _refuse_missing(self, names: Sequence[str], times: Array) -> None:
        given = self.positions
        if (
            isinstance(given, np.ndarray)
            and given.dtype.kind == "f"
            and given.shape == (len(times), len(names))
        ):
            for sample, joint in np.argwhere(~np.isfinite(given))[:1]:
                raise InputError(
                    f"{self.label}: positions must be finite, and {names[joint]} is {given[sample, joint]} "
                    f"at {times[sample] - times[0]:.2f} s (sample {sample + 1})"
                )

    @property
    def label(self) -> str:
        """How messages refer to it."""
        return self.name or "demonstration"

    @property
    def duration(self) -> float:
        """From the first sample to the last, s."""
        return float(self.times[-1] - self.times[0])

    def ordered(self, joint_names: Sequence[str]) -> Demonstration:
        """Only these joints, in this order."""
        missing = [name for name in joint_names if name not in self.joint_names]
        if missing:
            raise InputError(
                f"{self.label}: lacks {', '.join(missing)}; it has {', '.join(self.joint_names)}"
            )
        columns = [self.joint_names.index(name) for name in joint_names]
        return replace(self, joint_names=joint_names, positions=self.positions[:, columns])

    def noting(self, *notes: str) -> Demonstration:
        """With these notes too."""
        return replace(self, notes=(*self.notes, *notes))

    def to_bytes(self) -> bytes:
        """The versioned stored form."""
        meta = {"joint_names": self.joint_names, "name": self.name, "gripper": self.gripper}
        if self.notes:
            meta["notes"] = self.notes
        version = FORMAT_VERSION if self.notes else 1  # so that a sound take keeps its bytes
        return archive.pack(
            "demonstration", version, meta, {"times": self.times, "positions": self.positions}
        )

    @classmethod
    def from_bytes(cls, data: bytes) -> Demonstration:
        """The inverse of ``to_bytes``."""
        meta, arrays = archive.unpack(data, "demonstration", FORMAT_VERSION)
        with archive.reading("demonstration"):
            return cls(
                meta["joint_names"],
                arrays["times"],
                arrays["positions"],
                meta["name"],
                meta.get("gripper", ()),
                meta.get("notes", ()),
            )
