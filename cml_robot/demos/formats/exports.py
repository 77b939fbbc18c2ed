"""The layouts in which ROS tools export joint states as text."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from cml_robot.demos.formats.topics import choose_topic
from cml_robot.demos.joint_stream import JointStream
from cml_robot.demos.table import Table
from cml_robot.errors import InputError

# A damaged number must not pass for a name: that would shift the positions after it.
JOINT_NAME = re.compile(r"(?!(nan?|n/a|null|none|inf|infinity|error)$)[a-z_/][\w/.:-]*", re.IGNORECASE)
_SERIES = re.compile(r"(.+)/([^/]+)/(?:position|pos)", re.IGNORECASE)


def from_rostopic(
    path: str,
    header: list[str],
    rows: Iterable[list[str]],
    number: Callable[[str], float],
    arm: Sequence[str],
) -> Table:
    """``rostopic echo -p``. Its header fits the first message only: another may name more or fewer joints."""
    header = [name.lower() for name in header]
    names = [header.index(key) for i in range(len(header)) if (key := f"field.name{i}") in header]
    places = [header.index(key) for i in range(len(names)) if (key := f"field.position{i}") in header]
    clocks = [header.index(key) for key in ("field.header.stamp", "%time") if key in header]
    as_written = names + places == list(range(names[0], names[0] + 2 * len(names)))
    stream = JointStream()
    for sample, row in enumerate(rows, 1):
        own_names, own_places = names, places
        if as_written:
            end = names[0]
            while end < len(row) and JOINT_NAME.fullmatch(row[end].strip()):
                end += 1
            own_names, own_places = list(range(names[0], end)), list(range(end, 2 * end - names[0]))
        cells = row + [""] * (len(header) + len(row))
        times = [value for clock in clocks if math.isfinite(value := number(cells[clock]))]
        positions = [number(cells[place]) for place in own_places]
        if not positions or len(times) < max(len(clocks), 1):
            raise InputError(f"{path}: sample {sample} lacks a stamp, or a position for each of its names")
        stream.add(times[0] / 1e9, [cells[index].strip() for index in own_names], positions, times[-1] / 1e9)
    return stream.table(path, arm)


def from_plotjuggler(path: str, table: Table, topic: str | None, arm: Sequence[str]) -> Table:
    """Columns TOPIC/JOINT/position, empty in the rows of other messages. Other tables pass unchanged."""
    series = [(i, match) for i, name in enumerate(table.columns) if (match := _SERIES.fullmatch(name))]
    if not series or not table.has(["__time"]):
        return table
    chosen = choose_topic(path, {match[1] for _, match in series}, topic)
    joints = {match[2]: index for index, match in series if match[1] == chosen}
    times, values = table.select(["__time"])[:, 0], table.values[:, list(joints.values())]
    stream = JointStream()
    for time, row, given in zip(times.tolist(), values.tolist(), np.isfinite(values).tolist()):
        stream.add(time, [n for n, g in zip(joints, given) if g], [v for v, g in zip(row, given) if g])
    return stream.table(table.name, arm)
