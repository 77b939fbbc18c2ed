import io
import zipfile
from pathlib import Path

import numpy as np
import pytest

from cml_robot.demos.demonstration import Demonstration
from cml_robot.errors import InputError
from cml_robot.util import archive

DATA = archive.pack("thing", 2, {"name": "é"}, {"x": np.arange(6.0).reshape(2, 3)})


def test_round_trip_gives_the_same_bytes():
    meta, arrays = archive.unpack(DATA, "thing", 3)
    assert meta == {"name": "é"} and arrays["x"].tolist() == [[0, 1, 2], [3, 4, 5]]
    assert archive.pack("thing", 2, meta, arrays) == DATA


def test_other_kinds_newer_versions_and_huge_files_are_refused(monkeypatch):
    with pytest.raises(InputError, match="this is a thing"):
        archive.unpack(DATA, "plan", 2)
    with pytest.raises(InputError, match="upgrade"):
        archive.unpack(DATA, "thing", 1)
    monkeypatch.setattr(archive, "MAX_BYTES", 100)
    with pytest.raises(InputError, match="unpacks to more"):
        archive.unpack(DATA, "thing", 2)


def test_damage_is_reported_and_never_changes_a_number():
    for index in range(len(DATA)):
        with pytest.raises(InputError):
            archive.unpack(DATA[:index], "thing", 2)
        try:
            _, arrays = archive.unpack(
                DATA[:index] + bytes([DATA[index] ^ 4]) + DATA[index + 1 :], "thing", 2
            )
        except InputError:
            continue
        assert all(array.ravel().tolist() == list(range(6)) for array in arrays.values())


def test_pickles_are_not_read():
    buffer = io.BytesIO(DATA)
    with zipfile.ZipFile(buffer, "a") as file, file.open("y.npy", "w") as member:
        np.save(member, np.array([{}], dtype=object))
    with pytest.raises(InputError, match="damaged"):
        archive.unpack(buffer.getvalue(), "thing", 2)


def test_demonstration_of_format_1_still_loads():
    shown = Demonstration.from_bytes(
        (Path(__file__).parents[1] / "fixtures/demonstration-1.zip").read_bytes()
    )
    assert (shown.name, shown.joint_names, shown.times.tolist()) == ("generated", ("a", "b"), [0, 0.5, 2])
    assert shown.positions.tolist() == [[0, 1], [0.25, 0.5], [1, -1]]
