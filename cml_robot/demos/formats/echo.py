"""What ``ros2 topic echo --csv`` prints: a message's fields in order, with no heading.

A row is seconds, nanoseconds and a frame, and then either a JointState's names, positions, velocities and efforts,
or a PoseStamped's position and quaternion. An empty array leaves one empty cell.
"""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace

from cml_robot.demos.formats.exports import JOINT_NAME
from cml_robot.demos.formats.request import Request
from cml_robot.demos.formats.transforms import Transforms, in_base_frame
from cml_robot.demos.joint_stream import JointStream
from cml_robot.demos.table import POSE, Table
from cml_robot.errors import InputError

_HEADER = 3  # cells
_NUMERIC = re.compile(r"[-+]?([\d.,]+(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
_Number = Callable[[str], float]


def is_echo(rows: list[list[str]], number: _Number) -> bool:
    """Whether a file's first rows are such messages. The command's own warnings may lie among them."""
    messages = [row for row in rows if _is_message(row)]
    first = next((row for row in rows if sum(map(bool, row)) > _HEADER + 1), None)
    if not messages or first is not messages[0]:  # a heading says what the columns are
        return False
    fitting = [row for row in messages if _names(row) or _is_pose(row, number)]
    return 2 * len(fitting) > len(messages)


def from_echo(name: str, rows: Iterable[list[str]], number: _Number, request: Request) -> Table:
    """The take that the messages make."""
    messages = [row for row in rows if _is_message(row)]
    # Stopping the command may cut its last line short.
    if len(messages) > 1 and not any(len(row) == len(messages[-1]) for row in messages[:-1]):
        messages.pop()
    is_joints = any(_names(row) for row in messages)
    widths: dict[tuple[str, ...], Counter[int]] = {}
    for row in messages:
        widths.setdefault(_names(row), Counter())[len(row)] += 1
    stream = JointStream()
    for sample, row in enumerate(messages, 1):
        names = _names(row)
        cells = row[_HEADER + len(names) :]
        if not _fits(cells, len(names), is_joints) and not (names and widths[names][len(row)] > 1):
            raise InputError(f"{name}: message {sample} has {len(row)} cells, which does not fit its fields")
        if is_joints and not (cells and cells[0].strip()):  # velocities or efforts only
            continue
        names = names or POSE
        stream.add(int(row[0]) + int(row[1]) / 1e9, names, [number(cell) for cell in cells[: len(names)]])
    if is_joints:
        return stream.table(name, request.joints)
    frames = {row[2].strip() for row in messages}
    if len(frames) > 1:
        raise InputError(f"{name}: its poses are in several frames: {', '.join(sorted(frames)):.200}")
    table = stream.table(name, POSE)
    poses, notes = in_base_frame(
        name, table.select(POSE), frames.pop(), table.values[:, 0], Transforms(), request
    )
    table.values[:, 1:] = poses
    return replace(table, notes=(*table.notes, *notes))


def _fits(cells: list[str], count: int, is_joints: bool) -> bool:
    """Whether the cells after the names are a pose, or up to three arrays of a value for each name."""
    if not is_joints:
        return len(cells) == len(POSE)
    return count > 0 and sum(bool(cell.strip()) for cell in cells) in (0, count, 2 * count, 3 * count)


def _is_message(row: list[str]) -> bool:
    has_stamp = len(row) > _HEADER and all(cell.isascii() and cell.strip().isdigit() for cell in row[:2])
    return has_stamp and len(row[0]) < 12 and len(row[1].strip()) < 10 and _is_frame(row[2].strip())


def _is_frame(cell: str) -> bool:
    return not _NUMERIC.fullmatch(cell)


def _names(row: list[str]) -> tuple[str, ...]:
    end = _HEADER
    while end < len(row) and JOINT_NAME.fullmatch(row[end].strip()):
        end += 1
    return tuple(cell.strip() for cell in row[_HEADER:end])


def _is_pose(row: list[str], number: _Number) -> bool:
    return len(row) == _HEADER + len(POSE) and abs(math.hypot(*map(number, row[-4:])) - 1) < 0.01
