"""File formats. Each module turns a file into tables, and knows nothing of robots or units."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from cml_robot.demos.formats.bag import is_bag, read_bag
from cml_robot.demos.formats.mat import read_mat
from cml_robot.demos.formats.npy import read_npy, read_npz
from cml_robot.demos.formats.text import read_text
from cml_robot.demos.limits import check_bytes
from cml_robot.demos.table import Table
from cml_robot.errors import InputError

_ARRAYS = {".npy": read_npy, ".npz": read_npz, ".mat": read_mat}


def read_tables(files: Sequence[Path], topic: str | None = None, arm: Sequence[str] = ()) -> list[Table]:
    """The tables in a file, or in the parts of one bag. A file with no known suffix is read as text.

    Args:
        topic: Which to read, where there are several.
        arm: The joints whose stamps become the samples, where messages are merged.
    """
    path = files[0]
    try:
        if is_bag(path):
            return [read_bag(files, topic, arm)]
        check_bytes(path, path.stat().st_size)
        reader = _ARRAYS.get(path.suffix.lower())
        return reader(path) if reader else [read_text(path, topic, arm)]
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror or error}") from None
