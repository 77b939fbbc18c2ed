"""What a file does not say about itself."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import partial
from typing import Any

from cml_robot.demos.selection import episode_numbers
from cml_robot.errors import InputError
from cml_robot.geometry.poses import pose_matrix, unit_quaternion
from cml_robot.util.arrays import Array, finite_array, positive
from cml_robot.util.fields import Fields, located

LENGTHS = {"m": 1.0, "cm": 0.01, "mm": 0.001}
ANGLES = {"rad": 1.0, "deg": math.pi / 180}
TIMES = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
NORMALISED = "normalised"  # LeRobot's −100 to 100 over each joint's calibrated range
_ORDERS = ("xyzw", "wxyz")
_UNTURNED = (0.0, 0.0, 0.0, 1.0)


@dataclass(frozen=True)
class ReadOptions:
    """How to read demonstrations. None leaves a matter to the file, which is refused if it is ambiguous.

    Attributes:
        rate: Samples a second, for files without times.
        units: A length (m, cm, mm), an angle (rad, deg, normalised), a time (s, ms, us, ns), or several. Kept as a tuple.
        quaternion: "xyzw" or "wxyz", for files whose columns have no names.
        offset: Where the frame of recorded poses is in the robot's base frame: [x, y, z] in m, that followed
            by a quaternion [x, y, z, w], or a mapping of ``position`` and ``orientation``. Kept as 7 numbers.
        topic: The topic of the motion, where a recording has several.
        columns: The joints' columns in the robot's order; for a file without names, a name for every column.
        gripper: "NAME:opens" or "NAME:closes", for what the gripper does as that column grows; or "none".
        orientation_tolerance: By how much the tool may be turned from a recorded pose that the arm cannot take, rad.
        start: Joint positions from which the arm will come. Tool poses are followed in a posture near them.
        episodes: The numbers of a dataset's episodes to read, as a list or as "0,3,5-9". Kept as a tuple.
        feature: The array, or arrays, of a dataset that hold the motion.
        arm: Which to read, where a recording has two.
        sheet: The one to read of a workbook.
        calibration: LeRobot's calibration file of the arm, for normalised values.
        frame: The frame of TF that stands for the tool.
        object_poses: For each object's name, its PoseStamped topic or TF frame in a bag, as a mapping or as
            "item=/item/pose,tray=tray"; or "none".
    """

    rate: float | None = None
    units: str | Sequence[str] | None = None
    quaternion: str | None = None
    offset: Sequence[float] | Mapping[str, Any] | None = None
    topic: str | None = None
    columns: str | Sequence[str] | None = None
    gripper: str | None = None
    orientation_tolerance: float | None = None
    start: Sequence[float] | None = None
    episodes: Sequence[int] | None = None
    feature: Sequence[str] | None = None
    arm: str | None = None
    sheet: str | None = None
    calibration: str | None = None
    frame: str | None = None
    object_poses: str | Mapping[str, str] | None = None

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if value is not None:
                object.__setattr__(self, field.name, _PARSERS.get(field.name, str)(value))

    @classmethod
    def from_mapping(cls, mapping: Any, where: str) -> ReadOptions:
        """Check options that a user wrote; ``where`` names their place in errors."""
        Fields(mapping, where, [field.name for field in fields(cls)])
        with located(where):
            return cls(**mapping)

    def scale(self, kind: Mapping[str, float]) -> float | None:
        """The factor to SI of the unit given for ``LENGTHS``, ``ANGLES`` or ``TIMES``, if one was."""
        return next((kind[unit] for unit in self.units or () if unit in kind), None)

    @property
    def object_sources(self) -> Mapping[str, str]:
        """The topics and frames that ``object_poses`` names, by object."""
        return self.object_poses if isinstance(self.object_poses, Mapping) else {}

    @property
    def base_from_recording(self) -> Array:
        """The offset as a pose (4, 4)."""
        numbers = finite_array(self.offset or (0, 0, 0, *_UNTURNED), (7,), "offset")
        return pose_matrix(numbers[:3], numbers[3:])


def _rate(value: Any) -> float:
    return positive(value, "rate")


def _tolerance(value: Any) -> float:
    tolerance = positive(value, "orientation_tolerance")
    if tolerance > math.pi:
        raise InputError(f"orientation_tolerance is in radians, up to π, not {tolerance:g}")
    return tolerance


def _start(value: Any) -> tuple[float, ...]:
    return tuple(finite_array(value, (None,), "start").tolist())


def _units(value: Any) -> tuple[str, ...]:
    words = value.replace(",", " ").split() if isinstance(value, str) else value
    units = tuple(str(word).lower() for word in words) if isinstance(words, (list, tuple)) else ()
    units = tuple(NORMALISED if unit == "normalized" else unit for unit in units)
    kinds = (LENGTHS, (*ANGLES, NORMALISED), TIMES)
    if not units or len(units) != sum(any(unit in kind for unit in units) for kind in kinds):
        raise InputError(
            f"units must be one of m, cm, mm, one of rad, deg, normalised, one of s, ms, us, ns, or one of each; "
            f"not {value!r:.60}"
        )
    return units


def _names(value: Any, option: str) -> tuple[str, ...]:
    words = value.split(",") if isinstance(value, str) else value
    names = tuple(str(word).strip() for word in words) if isinstance(words, (list, tuple)) else ()
    if not names or not all(names) or len(set(names)) != len(names):
        raise InputError(f"{option} must list names, each once; not {value!r:.60}")
    return names


def _gripper(value: Any) -> str:
    if value != "none" and not str(value).endswith((":opens", ":closes")):
        raise InputError(f"gripper must be NAME:opens, NAME:closes or none, not {value!r:.60}")
    return str(value)


def _object_poses(value: Any) -> str | dict[str, str]:
    if value == "none":
        return "none"
    pairs = [item.partition("=")[::2] for item in value.split(",")] if isinstance(value, str) else []
    pairs = list(value.items()) if isinstance(value, Mapping) else pairs
    sources = {str(name).strip(): str(source or "").strip() for name, source in pairs}
    if not sources or len(sources) < len(pairs) or not all(sources) or not all(sources.values()):
        raise InputError(
            f"object_poses must give each object a topic or a frame, as in item=/item/pose, or be none; "
            f"not {value!r:.60}"
        )
    return sources


def _order(value: Any) -> str:
    if str(value).lower() not in _ORDERS:
        raise InputError(f"quaternion must be xyzw or wxyz, not {value!r:.60}")
    return str(value).lower()


def _offset(value: Any) -> tuple[float, ...]:
    if isinstance(value, Mapping):
        given = Fields(value, "offset", ("position", "orientation"))
        position, orientation = given.get("position", (0, 0, 0)), given.get("orientation", _UNTURNED)
    else:
        numbers = finite_array(value, (None,), "offset")
        if len(numbers) not in (3, 7):
            raise InputError(f"offset must be [x, y, z] or [x, y, z, qx, qy, qz, qw], not {value!r:.60}")
        position, orientation = numbers[:3], numbers[3:] if len(numbers) == 7 else _UNTURNED
    return (
        *finite_array(position, (3,), "offset: position").tolist(),
        *unit_quaternion(orientation, "offset: orientation").tolist(),
    )


_PARSERS: dict[str, Callable[[Any], Any]] = {
    "rate": _rate,
    "units": _units,
    "quaternion": _order,
    "offset": _offset,
    "columns": partial(_names, option="columns"),
    "gripper": _gripper,
    "orientation_tolerance": _tolerance,
    "start": _start,
    "episodes": episode_numbers,
    "feature": partial(_names, option="feature"),
    "object_poses": _object_poses,
}
