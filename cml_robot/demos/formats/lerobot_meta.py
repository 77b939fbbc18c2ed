"""The folder ``meta`` of a LeRobot dataset."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from cml_robot.demos.formats import parquet
from cml_robot.demos.formats.kinds import refuse_by_content
from cml_robot.errors import InputError
from cml_robot.util.arrays import positive
from cml_robot.util.fields import read_bytes
from cml_robot.util.text import decoded

INFO = Path("meta", "info.json")
_V3_PLACE = ("data/chunk_index", "data/file_index")


class Entry(NamedTuple):
    """An episode as the metadata lists it. ``place`` is its chunk and file in version 3."""

    samples: int
    task: str = ""
    place: tuple[int, ...] = ()


class Metadata:
    """Of the dataset in ``root``; empty for None, as for a lone Parquet file."""

    def __init__(self, root: Path | None) -> None:
        self._root = root
        self._info: dict[str, Any] = {}
        self.rate: float | None = None
        if root is None:
            return
        path = root / INFO
        self._info = _mapping(path, decoded(read_bytes(path)))
        version = str(self._info.get("codebase_version", ""))
        if re.match(r"v(1|[4-9])\.", version):
            raise InputError(f"{root}: is a LeRobot dataset of version {version:.20}; v2 and v3 are read")
        if self._info.get("fps") is not None:
            self.rate = positive(self._info["fps"], f"{path}: fps")

    def names(self, feature: str) -> list[str]:
        """What the values of a feature are called; empty if that is not said."""
        features = self._info.get("features")
        described = features.get(feature) if isinstance(features, dict) else None
        names = described.get("names") if isinstance(described, dict) else None
        if isinstance(names, dict):  # {"motors": [...]}, or the index of each name
            is_indexed = all(isinstance(index, int) for index in names.values())
            names = sorted(names, key=names.__getitem__) if is_indexed else list(names.values())
        groups = names if isinstance(names, list) else []
        return [str(name) for group in groups for name in (group if isinstance(group, list) else [group])]

    def entries(self) -> dict[int, Entry]:
        """By episode number; empty if there is no list."""
        if self._root is None:
            return {}
        lines = self._root / "meta" / "episodes.jsonl"
        files = sorted((self._root / "meta" / "episodes").glob("*/*.parquet"))
        rows = [row for file in files for row in _listed_rows(file)]
        if not files and lines.is_file():
            rows = [_mapping(lines, line) for line in decoded(read_bytes(lines)).split("\n") if line.strip()]
        try:
            return {int(row[parquet.EPISODE]): _entry(row) for row in rows}
        except (KeyError, TypeError, ValueError, OverflowError):
            raise InputError(
                f"{self._root / 'meta'}: each episode in its list needs an episode_index and a length"
            ) from None


def _listed_rows(path: Path) -> list[dict[str, Any]]:
    with parquet.opened(path) as file:
        # The other columns are statistics, and far larger.
        wanted = (parquet.EPISODE, "length", "tasks", *_V3_PLACE)
        return file.read(columns=[name for name in wanted if name in file.schema_arrow.names]).to_pylist()


def _entry(row: dict[str, Any]) -> Entry:
    tasks = row.get("tasks") or []
    task = "; ".join(map(str, tasks)) if isinstance(tasks, list) else str(tasks)
    return Entry(int(row["length"]), task, tuple(int(row[key]) for key in _V3_PLACE if key in row))


def _mapping(path: Path, text: str) -> dict[str, Any]:
    if text.startswith("version "):
        refuse_by_content(path)
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: is not valid JSON: {error!s:.200}") from None
    if not isinstance(content, dict):
        raise InputError(f"{path}: must hold a JSON object")
    return content
