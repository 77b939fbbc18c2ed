"""One recorded motion."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cml_robot.errors import InputError
from cml_robot.motion.gripper import GripperEvent, as_events
from cml_robot.scene.mappings import as_objects, object_to_dict
from cml_robot.scene.objects import SceneObject
from cml_robot.util import archive
from cml_robot.util.arrays import Array, finite_array

FORMAT_VERSION = 2  # adds notes and objects


@dataclass(frozen=True, eq=False)
class Demonstration:
    """N samples of D joints.

    Attributes:
        joint_names: The D joints, in the order of the columns.
        times: Strictly increasing, (N,), s.
        positions: (N, D), rad or m.
        name: Where it came from; used in messages.
        gripper: When the gripper closed and opened, on the clock of ``times``.
        notes: What was found amiss in the recording, and how it was repaired.
        objects: Where the named objects stood when it began, given as for a ``Task``.
    """

    joint_names: Sequence[str]
    times: Array
    positions: Array
    name: str = ""
    gripper: Sequence[GripperEvent] = ()
    notes: Sequence[str] = ()
    objects: Sequence[SceneObject] = ()

    def __post_init__(self) -> None:
        names = tuple(map(str, self.joint_names))
        if not names or len(set(names)) != len(names):
            raise InputError(f"{self.label}: needs joint names, each once; got {list(names)}")
        times = finite_array(self.times, (None,), f"{self.label}: times")
        if len(times) < 2:
            raise InputError(f"{self.label}: needs at least two samples, and has {len(times)}")
        stalled = np.flatnonzero(np.diff(times) <= 0)
        if len(stalled):
            raise InputError(f"{self.label}: time does not increase at sample {stalled[0] + 2}")
        self._refuse_missing(names, times)
        positions = finite_array(self.positions, (len(times), len(names)), f"{self.label}: positions")
        distinct_notes = tuple(dict.fromkeys(map(str, self.notes)))
        object.__setattr__(self, "joint_names", names)
        object.__setattr__(self, "times", times)
        object.__setattr__(self, "positions", positions)
        object.__setattr__(self, "objects", as_objects(self.objects, f"{self.label}: objects"))
        object.__setattr__(self, "gripper", as_events(self.gripper))
        object.__setattr__(self, "notes", distinct_notes)

    def _refuse_missing(self, names: Sequence[str], times: Array) -> None:
        """Name the joint and time of the first position that is not finite. Other faults are left to the caller."""
        given = self.positions
        is_float_array = isinstance(given, np.ndarray) and given.dtype.kind == "f"
        if not is_float_array or given.shape != (len(times), len(names)):
            return
        missing = np.argwhere(~np.isfinite(given))
        if len(missing):
            sample, joint = missing[0]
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
        meta: dict[str, object] = {
            "joint_names": self.joint_names,
            "name": self.name,
            "gripper": self.gripper,
        }
        if self.notes:
            meta["notes"] = self.notes
        if self.objects:
            meta["objects"] = [object_to_dict(thing) for thing in self.objects]
        version = FORMAT_VERSION if self.notes or self.objects else 1  # so that a sound take keeps its bytes
        arrays = {"times": self.times, "positions": self.positions}
        return archive.pack("demonstration", version, meta, arrays)

    @classmethod
    def from_bytes(cls, data: bytes) -> Demonstration:
        """The inverse of ``to_bytes``."""
        meta, arrays = archive.unpack(data, "demonstration", FORMAT_VERSION)
        with archive.reading("demonstration"):
            return cls(
                joint_names=meta["joint_names"],
                times=arrays["times"],
                positions=arrays["positions"],
                name=meta["name"],
                gripper=meta.get("gripper", ()),
                notes=meta.get("notes", ()),
                objects=meta.get("objects", ()),
            )
