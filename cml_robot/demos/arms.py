"""Choosing one arm of a table that names two."""

from __future__ import annotations

import re
from dataclasses import replace

from cml_robot.demos.table import Table

_SIDED = re.compile(r"(left|right)[_.](.+)")


def sides(table: Table) -> list[str]:
    """The prefixes of its columns' names that stand for an arm."""
    return sorted({match[1] for name in table.columns if (match := _SIDED.fullmatch(name))})


def one_arm(table: Table, arm: str | None) -> Table:
    """Without the other arm's columns, and with this arm's prefix dropped."""
    if arm not in sides(table):
        return table
    matches = [_SIDED.fullmatch(name) for name in table.columns]
    kept = [index for index, match in enumerate(matches) if not match or match[1] == arm]
    names = [match[2] if match else name for name, match in zip(table.columns, matches)]
    return replace(table, columns=tuple(names[index] for index in kept), values=table.values[:, kept])
