"""MoveIt's allowed collision matrix."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from cml_robot.errors import InputError


@dataclass
class AllowedCollisions:
    """``rows`` decide between two names that both have one. Otherwise their ``defaults`` do."""

    rows: dict[str, dict[str, bool]] = field(default_factory=dict)
    defaults: dict[str, bool] = field(default_factory=dict)

    @classmethod
    def read(cls, message: Any) -> AllowedCollisions:
        """From a ``moveit_msgs/AllowedCollisionMatrix``."""
        names = message.entry_names
        values = [entry.enabled for entry in message.entry_values]
        if len(set(names)) != len(names) or any(len(each) != len(names) for each in (values, *values)):
            raise InputError("allowed_collision_matrix must have one row and one column for each name")
        if len(message.default_entry_names) != len(message.default_entry_values):
            raise InputError("allowed_collision_matrix must have one default value for each default name")
        rows = {name: dict(zip(names, row, strict=True)) for name, row in zip(names, values, strict=True)}
        return cls(rows, dict(zip(message.default_entry_names, message.default_entry_values, strict=True)))

    def touching(self, name: str, links: Iterable[str]) -> tuple[str, ...]:
        """Those of ``links`` that may touch the object ``name``."""
        return tuple(link for link in links if self._allows(name, link))

    def forget(self, name: str) -> None:
        """A later object of the same name inherits nothing."""
        self.rows.pop(name, None)
        self.defaults.pop(name, None)

    def _allows(self, first: str, second: str) -> bool:
        if first in self.rows and second in self.rows:
            return self.rows[first][second] and self.rows[second][first]
        defaults = [self.defaults[name] for name in (first, second) if name in self.defaults]
        return bool(defaults) and all(defaults)
