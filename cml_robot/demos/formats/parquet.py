"""Reading some columns and some episodes of a Parquet file."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from cml_robot.demos.formats.kinds import refuse_by_content
from cml_robot.demos.limits import check_bytes, check_counts
from cml_robot.errors import InputError
from cml_robot.util.arrays import Array
from cml_robot.util.extras import import_extra

EPISODE = "episode_index"


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    """A ``pyarrow.parquet.ParquetFile``. Damage that shows while it is read becomes an InputError."""
    parquet = import_extra("pyarrow.parquet", "lerobot", f"reading {path}")
    import pyarrow

    refuse_by_content(path)
    try:
        with path.open("rb") as stream:
            yield parquet.ParquetFile(stream)
    except (pyarrow.ArrowException, OSError, UnicodeError) as error:
        raise InputError(
            f"{path}: is not a complete Parquet file, as when recording was interrupted: {error!s:.200}"
        ) from None


def numeric_columns(file: Any) -> dict[str, bool]:
    """For each column of numbers, whether a row holds a list of them."""
    from pyarrow import types

    found = {}
    for column in file.schema_arrow:
        kind = column.type
        is_list = types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)
        item = kind.value_type if is_list else kind
        if types.is_floating(item) or types.is_integer(item) or types.is_boolean(item):
            found[column.name] = is_list
    return found


def episode_lengths(path: Path) -> Counter[int]:
    """The count of rows of each episode. A file that numbers none is episode 0."""
    with opened(path) as file:
        if EPISODE not in numeric_columns(file):
            return Counter({0: file.metadata.num_rows})
        lengths: Counter[int] = Counter()
        for batch in file.iter_batches(columns=[EPISODE]):
            numbers, counts = np.unique(_labels(path, batch), return_counts=True)
            lengths.update(dict(zip(numbers.tolist(), counts.tolist())))
        return lengths


def read_episodes(
    path: Path, columns: Sequence[str], numbers: Collection[int]
) -> dict[int, dict[str, Array]]:
    """For each of these episodes that the file holds, the values (N, width) of those columns that it has."""
    pieces: dict[int, list[dict[str, Array]]] = {}
    samples = size = 0
    with opened(path) as file:
        present = numeric_columns(file)
        names = [name for name in dict.fromkeys([*columns, EPISODE]) if name in present]
        groups = _row_groups(file, numbers)
        for batch in file.iter_batches(8192, row_groups=groups, columns=names) if groups else ():
            labels = _labels(path, batch) if EPISODE in present else np.full(len(batch), min(numbers))
            for number in set(np.unique(labels).tolist()).intersection(numbers):
                rows = batch.take(np.flatnonzero(labels == number))
                where = f"{path}, episode {number}"
                piece = {name: _matrix(where, name, rows.column(name), present[name]) for name in names}
                pieces.setdefault(number, []).append(piece)
                samples += len(rows)
                size += sum(values.nbytes for values in piece.values())
            check_counts(path, samples)
            check_bytes(path, size)
    try:
        return {
            number: {name: np.concatenate([piece[name] for piece in found]) for name in names}
            for number, found in pieces.items()
        }
    except ValueError:
        raise InputError(f"{path}: its samples hold lists of different lengths") from None


def _row_groups(file: Any, numbers: Collection[int]) -> list[int]:
    """Those that may hold these episodes. LeRobot writes one for each."""
    metadata = file.metadata
    leaves = [file.schema.column(index).path for index in range(metadata.num_columns)]
    groups = list(range(metadata.num_row_groups))
    if EPISODE not in leaves:
        return groups

    def may_hold(group: int) -> bool:
        known = metadata.row_group(group).column(leaves.index(EPISODE)).statistics
        if known is None or not known.has_min_max or isinstance(known.min, (str, bytes)):
            return True
        return any(known.min <= number <= known.max for number in numbers)

    return list(filter(may_hold, groups))


def _labels(path: Path, batch: Any) -> Array:
    column = batch.column(EPISODE)
    labels = _matrix(str(path), EPISODE, column, hasattr(column.type, "value_type"))
    if labels.shape[1] != 1 or not np.isfinite(labels).all():
        raise InputError(f"{path}: a sample lacks its {EPISODE}")
    return labels[:, 0].astype(np.int64)


def _matrix(where: str, name: str, column: Any, is_list: bool) -> Array:
    """(N, width), with NaN for what is null."""
    if not is_list:
        return column.to_numpy(zero_copy_only=False).astype(float)[:, None]
    from pyarrow.compute import list_value_length

    lengths = list_value_length(column).to_numpy(zero_copy_only=False).astype(float)
    given = np.isfinite(lengths)
    width = int(np.median(lengths[given])) if given.any() else 0
    for sample in np.flatnonzero(given & (lengths != width)):
        raise InputError(
            f"{where}: sample {sample + 1} has {lengths[sample]:.0f} values in {name}, and the others {width}"
        )
    values = np.full((len(column), width), np.nan)
    values[given] = column.flatten().to_numpy(zero_copy_only=False).astype(float).reshape(given.sum(), width)
    return values
