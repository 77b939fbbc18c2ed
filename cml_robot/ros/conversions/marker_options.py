"""What a marker cannot say of its obstacle, given in YAML for a namespace or for one marker."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from cml_robot.errors import InputError
from cml_robot.geometry.limits import MAX_OBSTACLES
from cml_robot.geometry.mesh_cache import replaced
from cml_robot.geometry.shapes import Shape, Sphere
from cml_robot.util.fields import Fields, located

KEYS = ("touchable_by", "velocity", "max_speed", "horizon")

_SHAPE_NAME = re.compile(r"(?P<marker>(?P<namespace>.*)/-?\d+)(?P<item>\[\d+\])?", re.DOTALL)


@dataclass(frozen=True)
class MarkerOptions:
    """Values for fields of ``Shape``, under NS or NS/ID. For each field, NS/ID wins over NS."""

    entries: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    # By name, a shape and what it became. Every marker is asked for again whenever one of them moves.
    _applied: dict[str, tuple[Shape, Shape]] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    @classmethod
    def read(cls, mapping: Any, where: str) -> MarkerOptions:
        """From the value of the key ``markers``, which ``where`` names in errors."""
        if not isinstance(mapping, Mapping):
            raise InputError(f"{where}: expected NS or NS/ID, each with its options, not {mapping!r:.60}")
        return cls(
            {str(name): _read_entry(name, entry, f"{where}: {name}") for name, entry in mapping.items()}
        )

    def apply(self, shape: Shape) -> Shape:
        """The shape of an obstacle's marker, with the options that its name calls for."""
        if not self.entries or not (name := _SHAPE_NAME.fullmatch(shape.name)):
            return shape
        changes = {**self.entries.get(name["namespace"], {}), **self.entries.get(name["marker"], {})}
        if not changes:
            return shape
        if shape.name not in self._applied or self._applied[shape.name][0] is not shape:
            if len(self._applied) > MAX_OBSTACLES:
                self._applied.clear()
            with located(f"markers: {name['marker']}"):
                self._applied[shape.name] = shape, replaced(shape, **changes)
        return self._applied[shape.name][1]


def _read_entry(name: Any, entry: Any, where: str) -> dict[str, Any]:
    # YAML makes true of 'on', and 1.1 of '1.10'. Neither would match the marker that was meant.
    if not isinstance(name, str) or not name:
        raise InputError(f"{where}: a name must be text, so put it in quotes; an empty ns is called 'marker'")
    parts = _SHAPE_NAME.fullmatch(name)
    if parts and parts["item"]:
        raise InputError(f"{where}: options hold for a whole list; write '{parts['marker']}'")
    given = Fields(entry, where, KEYS)
    changes = {key: given[key] for key in KEYS if key in given}
    with located(where):  # a shape judges the values now, as the markers may come much later
        replace(Sphere((0.0, 0.0, 0.0), 1.0), **changes)
    return changes
