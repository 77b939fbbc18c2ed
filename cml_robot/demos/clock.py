"""Finding a table's times, and their unit."""

from __future__ import annotations

import numpy as np

from cml_robot.demos.options import TIMES, ReadOptions
from cml_robot.demos.stamps import mended
from cml_robot.demos.table import Table
from cml_robot.errors import InputError
from cml_robot.util.arrays import Array

TIME_COLUMNS = (
    "time",
    "t",
    "timestamp",
    "time_stamp",
    "stamp",
    "time_from_start",
    "times",
    "%time",
    "__time",
)
SPLIT_STAMPS = (("sec", "nanosec"), ("secs", "nsecs"))


def stamps_of(table: Table) -> Array | None:
    """(N,), in the file's own unit; None if it has no times."""
    if column := _time_column(table):
        return table.select([column])[:, 0]
    pair = next((names for names in SPLIT_STAMPS if table.has(names)), None)
    return table.select(pair) @ [1, 1e-9] if pair else None


def sample_times(table: Table, options: ReadOptions, motion: Array) -> tuple[Array, Array, list[str]]:
    """The rows that count (K,), their strictly increasing times (K,) in s, and a note on each repair.

    Stamps counted from 1970 are moved to start at zero. ``motion`` (N, D) is the arm's position, in rad or m.
    """
    stamps = stamps_of(table)
    frozen = stamps is not None and np.ptp(stamps) == 0
    rate = options.rate or table.rate
    if stamps is None or frozen:
        if not rate:
            cause = "has no column named time"
            if frozen:
                cause = "time does not increase: every sample has the same stamp"
            raise InputError(f"{table.name}: {cause}; set the option 'rate' to its samples a second")
        rows = np.arange(len(table.values))
        return (
            rows,
            rows / rate,
            ["the stamps stand still, so the option 'rate' times the take"] * int(frozen),
        )
    column = _time_column(table)
    scale = 1.0 if table.si or not column else TIMES.get(table.unit(column)) or options.scale(TIMES)
    steps = np.abs(np.diff(stamps))
    scale = scale or _unit(
        table.name, float(np.median(stamps)), float(np.median(steps[steps > 0])), len(stamps)
    )
    return mended(table.name, (stamps - stamps[0] * (stamps[0] * scale > 1e8)) * scale, motion)


def _time_column(table: Table) -> str | None:
    return next((name for name in TIME_COLUMNS if table.has([name])), None)


def _unit(name: str, middle: float, step: float, count: int) -> float:
    for scale in TIMES.values():
        if 1e9 <= middle * scale < 5e9 and 1e-5 < step * scale < 10:  # a date of this century
            return scale
    if step < 1 or (step <= 10 and count <= 20):  # a few waypoints may be seconds apart
        return 1.0
    if step >= 9e5:  # in any larger unit, about a second or more a sample
        return TIMES["ns"]
    raise InputError(
        f"{name}: its time advances by {step:g} a sample, which may not be seconds; "
        "set the option 'units' to s, ms, us or ns"
    )
