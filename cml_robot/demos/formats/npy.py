"""NumPy's .npy and .npz files."""

from __future__ import annotations

import re
import zipfile
import zlib
from pathlib import Path
from tokenize import TokenError

import numpy as np

from cml_robot.demos.limits import check_bytes, check_counts
from cml_robot.demos.table import Table
from cml_robot.errors import InputError
from cml_robot.util.arrays import Array

_HEADER_BYTES = 128
_PICKLED = "holds an array of Python objects, and is never unpickled"
_RAGGED = "Takes of different lengths become that; save them as np.savez(file, take_1=first, take_2=second)"
_TAKE = re.compile(r"(take|demo|episode)_?\d+")
_KEYS = (
    ("positions", "position", "q", "joint_positions", "poses"),
    ("times", "time", "t", "timestamps"),
    ("joint_names", "names", "columns"),
)


def read_npy(path: Path) -> list[Table]:
    """One take from an array (N, C), or H from (H, N, C)."""
    try:
        # Mapping never unpickles, and allocates nothing for a header that claims more than the file holds.
        array = np.lib.format.open_memmap(path, mode="r")
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    except (ValueError, EOFError, OverflowError, SyntaxError, TokenError):
        with path.open("rb") as file:
            if _holds_objects(file.read(_HEADER_BYTES)):
                raise InputError(f"{path}: {_PICKLED}. {_RAGGED}") from None
        raise InputError(f"{path}: is not a complete .npy file of plain numbers") from None
    return _tables(path, array)


def read_npz(path: Path) -> list[Table]:
    """Takes from ``positions`` or the only table, with ``times`` and ``joint_names``; or one from each ``take_N``."""
    try:
        with zipfile.ZipFile(path) as archive:
            check_bytes(path, sum(member.file_size for member in archive.infolist()))
            pickled = [name.removesuffix(".npy") for name in archive.namelist() if _is_pickled(archive, name)]
        with np.load(path, allow_pickle=False) as content:
            arrays = {key.lower(): np.asarray(content[key]) for key in content.files if key not in pickled}
    except InputError:
        raise
    except (ValueError, EOFError, MemoryError, SyntaxError, TokenError, zipfile.BadZipFile, zlib.error):
        raise InputError(f"{path}: is not a complete .npz file of plain numbers") from None
    values, times, names = (next((arrays[key] for key in keys if key in arrays), None) for keys in _KEYS)
    for key in pickled:  # one that is not needed does no harm
        if key.lower() in _KEYS[2]:
            raise InputError(f"{path}: {key} {_PICKLED}; save it as np.array(names, dtype=str)")
        if values is None or any(key.lower() in keys for keys in _KEYS):
            raise InputError(f"{path}: {key} {_PICKLED}. {_RAGGED}")
    if values is None:
        candidates = {key: array for key, array in arrays.items() if array.ndim > 1 and array is not times}
        if len(candidates) > 1 and times is None and all(map(_TAKE.fullmatch, candidates)):
            check_counts(path, sum(map(len, candidates.values())), len(candidates))
            return [
                table
                for key, array in candidates.items()
                for table in _named(f"{path}, {key}", array, None, names)
            ]
        if len(candidates) != 1:
            raise InputError(f"{path}: needs an array named positions; it has {', '.join(arrays):.200}")
        (values,) = candidates.values()
    return _named(str(path), values, times, names)


def _named(path: str, values: Array, times: Array | None, names: Array | None) -> list[Table]:
    tables = _tables(path, values)
    columns = () if names is None else tuple(names.astype(str).ravel().tolist())
    if columns and len(columns) != values.shape[-1]:
        raise InputError(f"{path}: has {len(columns)} names for {values.shape[-1]} columns")
    if times is None:
        return [Table(table.name, columns, table.values) for table in tables]
    if times.dtype.kind not in "fiu" or times.shape not in (values.shape[:-1], values.shape[-2:-1]):
        raise InputError(f"{path}: needs one time for each of its {values.shape[-2]} samples")
    columns = columns or ("",) * values.shape[-1]
    return [
        Table(table.name, ("time", *columns), np.column_stack([clock, table.values]))
        for table, clock in zip(tables, np.broadcast_to(times, (len(tables), values.shape[-2])))
    ]


def _is_pickled(archive: zipfile.ZipFile, name: str) -> bool:
    with archive.open(name) as member:
        return _holds_objects(member.read(_HEADER_BYTES))


def _holds_objects(header: bytes) -> bool:
    return header.startswith(np.lib.format.MAGIC_PREFIX) and b"'descr': '|O'" in header


def _tables(path: str | Path, array: Array) -> list[Table]:
    if array.dtype.kind not in "fiu" or array.ndim not in (2, 3) or not array.size:
        raise InputError(
            f"{path}: must hold numbers as samples x columns or takes x samples x columns, "
            f"not {array.dtype} of shape {array.shape}"
        )
    check_counts(path, array.size // array.shape[-1], len(array) if array.ndim == 3 else 1)
    values = np.array(array, dtype=float)
    if values.ndim == 2:
        return [Table(str(path), (), values)]
    return [Table(f"{path}, take {index + 1}", (), take) for index, take in enumerate(values)]
