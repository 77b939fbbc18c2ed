"""Derived robot files, named by their content. Losing them costs only time."""

from __future__ import annotations

import atexit
import shutil
import tempfile
from functools import cache
from pathlib import Path

from cml_robot.util.assets import cache_home
from cml_robot.util.durable import write_atomically


def read(name: str) -> bytes:
    """The cached bytes; empty if there are none."""
    try:
        return (cache_home() / "robots" / name).read_bytes()
    except OSError:
        return b""


def write(name: str, data: bytes) -> Path:
    """Keep ``data``, for this process only if the cache cannot be written, and return its path."""
    try:
        return _write(cache_home() / "robots", name, data)
    except OSError:
        return _write(_temporary_folder(), name, data)


def _write(folder: Path, name: str, data: bytes) -> Path:
    path = folder / name
    write_atomically(path, data)  # several nodes start at once, and none may see half a file
    return path


@cache
def _temporary_folder() -> Path:
    folder = tempfile.mkdtemp(prefix="cml_robot-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
