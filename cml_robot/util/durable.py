"""Writing that survives a crash: build under a scratch name, flush to disk, then rename."""

from __future__ import annotations

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def write_atomically(path: Path, data: bytes) -> None:
    """Write a file whole or not at all. Several processes may do so at once, with no lock."""
    with staged(path, f".{uuid.uuid4().hex}.incoming") as scratch:
        write_file(scratch, data)


def write_file(path: Path, data: bytes) -> None:
    """Write a file and wait until it is on disk. It is atomic only inside `staged`."""
    make_folder(path.parent)
    with open(path, "wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    _sync_folder(path.parent)


def make_folder(path: Path) -> None:
    if not path.is_dir():
        make_folder(path.parent)
        path.mkdir(exist_ok=True)
        _sync_folder(path.parent)


@contextmanager
def staged(target: Path, scratch_name: str = ".incoming") -> Iterator[Path]:
    """Yield a path at which to build a file or folder, which then appears at ``target`` whole or not at all.

    With the default scratch name the caller holds a lock: all writers to a folder share that name, so that each
    clears away what a killed one left.
    """
    scratch = target.with_name(scratch_name)
    make_folder(target.parent)
    _remove(scratch)
    try:
        yield scratch
        os.replace(scratch, target)
        _sync_folder(target.parent)
    finally:
        _remove(scratch)


def discard(path: Path) -> None:
    _remove(path)
    _sync_folder(path.parent)


def retire(path: Path) -> None:
    """Replace a file or folder by an empty ``<stem>.removed``. One rename both removes and marks it."""
    marker = path.with_suffix(".removed")
    os.replace(path, marker)
    _sync_folder(path.parent)
    if marker.is_symlink():
        return
    if marker.is_dir():
        for child in marker.iterdir():
            _remove(child)
    elif marker.stat().st_nlink == 1:  # another hard link may be a backup
        os.truncate(marker, 0)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _sync_folder(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
