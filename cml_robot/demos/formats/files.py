"""Choosing the reader for a file."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from cml_robot.demos.episodes import labelled_episodes
from cml_robot.demos.formats.bag import read_bag
from cml_robot.demos.formats.bag_files import is_bag
from cml_robot.demos.formats.datasets import open_dataset
from cml_robot.demos.formats.excel import read_excel
from cml_robot.demos.formats.kinds import refuse_by_content, refuse_by_name
from cml_robot.demos.formats.mat import read_mat
from cml_robot.demos.formats.npy import read_npy, read_npz
from cml_robot.demos.formats.request import Request
from cml_robot.demos.formats.text import read_text
from cml_robot.demos.limits import check_bytes
from cml_robot.demos.table import Table
from cml_robot.errors import InputError

_ARRAYS = {".npy": read_npy, ".npz": read_npz, ".mat": read_mat}


def read_tables(files: Sequence[Path], request: Request) -> list[Table]:
    """The tables in a file, a dataset, or the parts of one bag. A file with no known suffix is read as text."""
    path = files[0]
    try:
        refuse_by_content(path)
        if dataset := open_dataset(path):
            return dataset.tables(request)
        tables = _tables(files, request)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror or error}") from None
    wanted = request.options.episodes
    return tables if wanted is None else labelled_episodes(path, tables, wanted)


def _tables(files: Sequence[Path], request: Request) -> list[Table]:
    path = files[0]
    suffix = path.suffix.lower()
    if is_bag(path):
        return [read_bag(files, request)]
    check_bytes(path, path.stat().st_size)
    if suffix in _ARRAYS:
        return _ARRAYS[suffix](path)
    if suffix in (".xlsx", ".xlsm"):
        return read_excel(path, request)
    refuse_by_name(path)
    return [read_text(path, request)]
