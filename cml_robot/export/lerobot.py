"""LeRobot datasets of version 3.0, without pictures. LeRobot itself is not needed."""

from __future__ import annotations

import io
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from types import ModuleType
from typing import Any, BinaryIO

import numpy as np

from cml_robot.export.statistics import Statistics
from cml_robot.util.arrays import Array
from cml_robot.util.durable import make_folder, write_file
from cml_robot.util.extras import import_extra

_FILE = "chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
_FILES_A_CHUNK = 1000
_FILE_MEGABYTES = 100
_EPISODES_A_FILE = 1000  # in meta/episodes
_INDICES = ("frame_index", "episode_index", "index", "task_index")
# LeRobot reads the tasks with pandas and looks their text up in the frame's index, which this declares.
_TASK_AS_INDEX = {
    "index_columns": ["task"],
    "column_indexes": [],
    "columns": [
        {"name": name, "field_name": name, "pandas_type": kind, "numpy_type": dtype, "metadata": None}
        for name, kind, dtype in (("task_index", "int64", "int64"), ("task", "unicode", "object"))
    ],
}


def import_arrow(module: str = "pyarrow") -> ModuleType:
    """PyArrow or a part of it, or an error that says how to install it."""
    return import_extra(module, "lerobot", "writing a LeRobot dataset")


def write_dataset(
    folder: Path,
    episodes: Iterable[Mapping[str, Array]],
    names: Mapping[str, Sequence[str]],
    fps: int,
    task: str,
    robot_type: str,
) -> None:
    """Write ``data`` and ``meta`` into a folder, with one episode in memory at a time.

    Args:
        episodes: One or more. Each gives the N frames (N, K) of every feature.
        names: For each feature, the names of its K values.
        task: What is done in every episode, in words.
    """
    statistics: dict[str, Statistics] = {}
    episode_count = 0
    frame_count = 0
    with ExitStack() as files:
        data = _Series(folder / "data", files)
        index = _Series(folder / "meta/episodes", files)
        rows: list[dict[str, Any]] = []
        for features in episodes:
            columns = _columns({key: features[key] for key in names}, fps, episode_count, frame_count)
            length = len(columns["index"])
            if data.size > _FILE_MEGABYTES << 20:
                data.next_file()
            data.write(_frame_table(columns))
            if len(rows) == _EPISODES_A_FILE:
                index.write(import_arrow().Table.from_pylist(rows))
                index.next_file()
                rows = []
            rows.append(
                {
                    "episode_index": episode_count,
                    "tasks": [task],
                    "length": length,
                    **{f"data/{key}": number for key, number in data.place.items()},
                    "dataset_from_index": frame_count,
                    "dataset_to_index": frame_count + length,
                    **_episode_statistics(columns),
                    **{f"meta/episodes/{key}": number for key, number in index.place.items()},
                }
            )
            for key, values in columns.items():
                if key in statistics:
                    statistics[key].add(values)
                else:
                    statistics[key] = Statistics(values)
            episode_count += 1
            frame_count += length
        index.write(import_arrow().Table.from_pylist(rows))
    _write_tasks(folder / "meta/tasks.parquet", task)
    _write_json(folder / "meta/stats.json", {key: each.to_dict() for key, each in statistics.items()})
    _write_json(folder / "meta/info.json", _info(names, fps, robot_type, episode_count, frame_count))


class _Series:
    """Numbered Parquet files in a folder. Each table is a row group, so that it can be read alone.

    Attributes:
        size: Of the tables in the present file, bytes.
    """

    def __init__(self, folder: Path, cleanup: ExitStack) -> None:
        self._folder = folder
        self._number = 0
        self._open = cleanup.enter_context(ExitStack())
        self._writer: Any = None
        self.size = 0

    @property
    def place(self) -> dict[str, int]:
        return dict(zip(("chunk_index", "file_index"), divmod(self._number, _FILES_A_CHUNK)))

    def write(self, table: Any) -> None:
        if self._writer is None:
            path = self._folder / _FILE.format(**self.place)
            make_folder(path.parent)
            file = self._open.enter_context(path.open("wb"))
            self._open.callback(_sync, file)
            self._writer = self._open.enter_context(
                import_arrow("pyarrow.parquet").ParquetWriter(file, table.schema)
            )
        self._writer.write_table(table)
        self.size += table.nbytes

    def next_file(self) -> None:
        self._open.close()
        self._writer = None
        self._number += 1
        self.size = 0


def _sync(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())


def _columns(features: Mapping[str, Array], fps: int, episode: int, first_index: int) -> dict[str, Array]:
    """Each (N, K), with the columns that LeRobot adds to every frame."""
    columns = {key: np.asarray(values, dtype=np.float32) for key, values in features.items()}
    frames = np.arange(len(next(iter(columns.values()))), dtype=np.int64)[:, None]
    columns["timestamp"] = (frames / fps).astype(np.float32)
    indices = (frames, np.full_like(frames, episode), first_index + frames, np.zeros_like(frames))
    return columns | dict(zip(_INDICES, indices))


def _frame_table(columns: Mapping[str, Array]) -> Any:
    arrow = import_arrow()
    arrays = {}
    for key, values in columns.items():
        flat = arrow.array(values.ravel())
        width = values.shape[1]
        arrays[key] = flat if width == 1 else arrow.FixedSizeListArray.from_arrays(flat, width)
    return arrow.table(arrays)


def _episode_statistics(columns: Mapping[str, Array]) -> dict[str, list[float]]:
    return {
        f"stats/{key}/{name}": figures
        for key, values in columns.items()
        for name, figures in Statistics(values).to_dict().items()
    }


def _write_tasks(path: Path, task: str) -> None:
    arrow = import_arrow()
    table = arrow.table({"task_index": [0], "task": [task]}, metadata={"pandas": json.dumps(_TASK_AS_INDEX)})
    buffer = io.BytesIO()
    import_arrow("pyarrow.parquet").write_table(table, buffer)
    write_file(path, buffer.getvalue())


def _info(
    names: Mapping[str, Sequence[str]], fps: int, robot_type: str, episodes: int, frames: int
) -> dict[str, Any]:
    features: dict[str, Any] = {
        key: {"dtype": "float32", "shape": [len(own)], "names": list(own)} for key, own in names.items()
    }
    features["timestamp"] = {"dtype": "float32", "shape": [1], "names": None}
    features |= {key: {"dtype": "int64", "shape": [1], "names": None} for key in _INDICES}
    return {
        "codebase_version": "v3.0",
        "robot_type": robot_type,
        "total_episodes": episodes,
        "total_frames": frames,
        "total_tasks": 1,
        "chunks_size": _FILES_A_CHUNK,
        "data_files_size_in_mb": _FILE_MEGABYTES,
        "video_files_size_in_mb": 200,
        "fps": fps,
        "splits": {"train": f"0:{episodes}"},
        "data_path": f"data/{_FILE}",
        "video_path": None,
        "features": features,
    }


def _write_json(path: Path, content: Any) -> None:
    write_file(path, json.dumps(content, indent=4, allow_nan=False).encode())
