"""Telling the parts of one split bag from bags of their own."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from cml_robot.demos.formats.bag_files import listed_parts, opened_bag

_PART = re.compile(r"(.+)_(\d+)(\.(?:bag|db3|mcap)(?:\.zstd?)?)", re.IGNORECASE)
_SEAM = 0.5  # s between parts, at most; nobody sets up another take so fast


def recordings(paths: Sequence[Path]) -> list[list[Path]]:
    """The files of each recording: one, or a split bag's parts in order.

    Parts are listed in one ``metadata.yaml``, or else are numbered and follow each other without a break.
    """
    whole = {path.parent.resolve() for path in paths if path.name == "metadata.yaml"}
    whole |= {path.resolve() for path in paths if path.is_dir()}
    found: list[list[Path]] = []
    series: dict[tuple[Path, str, str], list[Path]] = {}
    for path in paths:
        match = _PART.fullmatch(path.name) if path.is_file() else None
        if path.parent.resolve() in whole and path.name in listed_parts(path):
            continue
        found.append([path])
        if match:
            key = (path.parent, match[1], match[3])
            series.setdefault(key, []).append(path)
    for members in series.values():
        members = sorted(set(members), key=_number)
        group = [members[0]]
        for earlier, later in zip(members, members[1:]):
            if not _continues(earlier, later):
                group = [later]
                continue
            found[found.index(group)] = [*group, later]
            found.remove([later])
            group = [*group, later]
    return found


def _number(path: Path) -> int:
    return int(path.name.rpartition("_")[2].partition(".")[0])


def _continues(earlier: Path, later: Path) -> bool:
    if {earlier.name, later.name} <= set(listed_parts(earlier)):
        return True
    with opened_bag([earlier]) as first, opened_bag([later]) as second:
        start, end = first.span
        next_start = second.span[0]
    return abs(next_start - end) < min(_SEAM, (end - start) / 2)
