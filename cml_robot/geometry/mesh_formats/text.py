"""What the text formats share."""

from __future__ import annotations

from collections.abc import Sequence

from cml_robot.errors import InputError
from cml_robot.util.text import decoded

CUT_SHORT = "is cut short: it holds less than its header states"
OVERLONG = "holds more than its header states"


def plain_text(data: bytes) -> bytes:
    """The text in UTF-8, without a byte order mark, with Unix line ends."""
    text = decoded(data).encode().rstrip(b"\0\x1a")
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def bad_line(number: int, line: bytes, problem: str) -> InputError:
    """The error for a line, counted from 1."""
    return InputError(f"line {number}: {problem}: {line.strip()[:60].decode(errors='replace')!r}")


def check_last_index(text: bytes, polygons: Sequence[Sequence[int]], vertex_count: int, base: int) -> None:
    """Refuse a file that stops within its last face, where 12 may be what is left of 123.

    Many whole files lack a final line break too. The sign of a cut is that a longer index would fit better.

    Args:
        polygons: Indices from 0.
        base: The number that the file gives to its first vertex.
    """
    if not polygons or text[-1:].isspace():
        return
    *others, last = polygons
    written = str(last[-1] + base)
    if text.rsplit(None, 1)[-1] != written.encode():
        return
    open_edges: set[frozenset[int]] = set()
    for polygon in others:
        open_edges ^= {frozenset((polygon[k - 1], polygon[k])) for k in range(len(polygon))}
    used = {index for polygon in polygons for index in polygon}

    def edges_closed(index: int) -> int:
        return sum(frozenset((index, neighbour)) in open_edges for neighbour in (last[0], last[-2]))

    for index in range(vertex_count):
        is_longer = index != last[-1] and str(index + base).startswith(written)
        if is_longer and (index not in used or edges_closed(index) > edges_closed(last[-1])):
            raise InputError("seems cut short in its last face; if it is whole, end it with a line break")
