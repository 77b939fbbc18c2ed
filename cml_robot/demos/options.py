"""What a file does not say about itself."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from cml_robot.errors import InputError
from cml_robot.geometry.poses import pose_matrix, unit_quaternion
from cml_robot.util.arrays import Array, finite_array, positive
from cml_robot.util.fields import Fields, located

LENGTHS = {"m": 1.0, "cm": 0.01, "mm": 0.001}
ANGLES = {"rad": 1.0, "deg": math.pi / 180}
TIMES = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_ORDERS = ("xyzw", "wxyz")
_UNTURNED = (0.0, 0.0, 0.0, 1.0)


@dataclass(frozen=True)
class ReadOptions:
    """How to read demonstrations. None leaves a matter to the file, which is refused if it is ambiguous.

    Attributes:
        rate: Samples a second, for files without times.
        units: A length (m, cm, mm), an angle (rad, deg), a time (s, ms, us, ns), or several. Kept as a tuple.
        quaternion: "xyzw" or "wxyz", for files whose columns have no names.
        offset: Where the frame of recorded poses is in the robot's base frame: [x, y, z] in m, that followed
            by a quaternion [x, y, z, w], or a mapping of ``position`` and ``orientation``. Kept as 7 numbers.
        topic: The joint topic, where a recording has several.
        columns: The joints' columns in the robot's order; for a file without names, a name for every column.
        gripper: "NAME:opens" or "NAME:closes", for what the gripper does as that column grows; or "none".
        orientation_tolerance: By how much the tool may be turned from a recorded pose that the arm cannot take, rad.
        start: Joint positions from which the arm will come. Tool poses are followed in a posture near them.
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

    def __post_init__(self) -> None:
        parsers: tuple[Any, ...] = (
            _rate,
            _units,
            _order,
            _offset,
            str,
            _columns,
            _gripper,
            _tolerance,
            _start,
        )
        for name, parse in zip((field.name for field in fields(self)), parsers, strict=True):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, parse(getattr(self, name)))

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
    if not units or len(units) != sum(
        any(unit in kind for unit in units) for kind in (LENGTHS, ANGLES, TIMES)
    ):
        raise InputError(
            f"units must be one of m, cm, mm, one of rad, deg, one of s, ms, us, ns, or one of each; not {value!r:.60}"
        )
    return units


def _columns(value: Any) -> tuple[str, ...]:
    words = value.split(",") if isinstance(value, str) else value
    names = tuple(str(word).strip() for word in words) if isinstance(words, (list, tuple)) else ()
    if not names or not all(names) or len(set(names)) != len(names):
        raise InputError(f"columns must list names, each once; not {value!r:.60}")
    return names


def _gripper(value: Any) -> str:
    if value != "none" and not str(value).endswith((":opens", ":closes")):
        raise InputError(f"gripper must be NAME:opens, NAME:closes or none, not {value!r:.60}")
    return str(value)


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
