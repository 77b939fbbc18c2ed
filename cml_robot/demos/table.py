"""What every file format is read into, before its numbers are given a meaning."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from cml_robot.errors import InputError
from cml_robot.util.arrays import Array

if TYPE_CHECKING:
    from cml_robot.scene.objects import SceneObject

# The objects as they stood at a time of a table, and notes on them.
ObjectsAt = Callable[[float], tuple[Sequence["SceneObject"], Sequence[str]]]

POSE = ("x", "y", "z", "qx", "qy", "qz", "qw")
UNIT_WORDS = {
    **{unit: unit for unit in ("m", "cm", "mm", "rad", "deg", "s", "ms", "us", "ns")},
    "°": "deg",
    "degrees": "deg",
    "radians": "rad",
    "sec": "s",
    "seconds": "s",
    "µs": "us",
}
_WITH_UNIT = re.compile(rf"(.+?)[ _(\[]+({'|'.join(UNIT_WORDS)})[)\]]?")


def split_unit(column: str) -> tuple[str, str]:
    """A name in plain form, and the unit that it states if any: 'Joint 1 (deg)' gives joint_1 and deg."""
    match = _WITH_UNIT.fullmatch(column.lower())
    name, unit = (match[1], UNIT_WORDS[match[2]]) if match else (column.lower(), "")
    return re.sub(r"[\s-]+", "_", name.removesuffix(".pos")), unit  # LeRobot's mark of a position


@dataclass(frozen=True, eq=False)
class Table:
    """One take: N samples of C channels, in the file's own units.

    Attributes:
        name: The file, and the take if it holds several.
        columns: (C,); empty if the format has no names. An empty name stands for the next joint.
        values: (N, C); NaN where a cell holds no number, which matters only if its column is used.
        si: Whether the format itself prescribes seconds, radians and metres.
        rate: Samples a second, if the format has a convention.
        notes: What was repaired on the way here.
        unread: Why some cells that look like numbers are NaN, if any are. A refusal repeats it.
        is_episode: Whether a dataset says that it is one take, which is then never split.
        objects: Where the recording says that they stood.
    """

    name: str
    columns: tuple[str, ...]
    values: Array
    si: bool = False
    rate: float | None = None
    notes: tuple[str, ...] = ()
    unread: str = ""
    is_episode: bool = False
    objects: ObjectsAt | None = None

    def has(self, names: Sequence[str]) -> bool:
        """Whether all these columns are there, in any letter case."""
        return all(self._matches(name) for name in names)

    def index(self, name: str) -> int:
        """Of a column that is there."""
        return self._matches(name)[0]

    def unit(self, name: str) -> str:
        """The unit in this column's heading; empty if there is none."""
        return split_unit(self.columns[self.index(name)])[1]

    def select(self, names: Sequence[str], finite: bool = True) -> Array:
        """The values (N, len(names)) of these columns. With ``finite``, a missing number is refused."""
        for name in names:
            if len(self._matches(name)) != 1:
                raise InputError(
                    f"{self.name}: needs one column named {name}; its columns are {', '.join(self.columns):.400}"
                )
        values = self.values[:, [self.index(name) for name in names]]
        if finite and not np.isfinite(values).all():
            sample, column = np.argwhere(~np.isfinite(values))[0]
            raise InputError(f"{self.name}: sample {sample + 1} lacks a number for {names[column]}")
        return values

    def _matches(self, name: str) -> list[int]:
        exact = [index for index, column in enumerate(self.columns) if column == name]
        plain = name.lower().removesuffix(".pos").replace("-", "_").replace(" ", "_")
        return exact or [index for index, column in enumerate(self.columns) if split_unit(column)[0] == plain]
