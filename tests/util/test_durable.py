import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from cml_robot.util.durable import write_atomically


def test_writers_at_once_leave_one_whole_file(tmp_path):
    path = tmp_path / "new" / "file"
    contents = [bytes([writer]) * 100_000 for writer in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write_atomically, [path] * 8, contents))
    assert path.read_bytes() in contents
    assert list(path.parent.iterdir()) == [path]


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError("No space left on device")

    path = tmp_path / "file"
    write_atomically(path, b"old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        write_atomically(path, b"new")
    assert path.read_bytes() == b"old"
    assert list(tmp_path.iterdir()) == [path]
