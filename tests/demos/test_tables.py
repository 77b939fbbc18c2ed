"""Workbooks, echoed topics, and refusals that name their cause."""

import gzip
import pickle
from datetime import datetime, timedelta

import numpy as np
import openpyxl
import pytest
from scipy.spatial.transform import Rotation

import cml_robot as cml

TIMES = np.arange(40) / 50
Q = (np.array([0, -0.5, 0, -2.2, 0, 1.7, 0.8]) + 0.2 * np.sin(TIMES[:, None] + np.arange(7))).round(6)


def check(take):
    np.testing.assert_allclose(take.times, TIMES, atol=1e-6)
    np.testing.assert_allclose(take.positions, Q, atol=1e-9)


def write_rows(path, rows):
    path.write_text("\n".join(",".join(map(str, row)) for row in rows))
    return path


def test_a_workbook_as_people_keep_it(panda, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Weight", 3, 4])
    clocks = {
        "seconds": TIMES.tolist(),
        "dates": [datetime(2025, 1, 1) + timedelta(seconds=time) for time in TIMES],
        "hidden": TIMES.tolist(),
    }
    for title, clock in clocks.items():
        sheet = book.create_sheet(title)
        for row in (["Pouring, second try"], [], [None, "Time", *panda.joint_names, "remark"]):
            sheet.append(row)
        for time, q in zip(clock, Q.tolist()):
            sheet.append([None, time, *q, "fine;\tgo on"])
    book["hidden"].sheet_state = "hidden"
    book.save(tmp_path / "a.xlsx")
    first, second = cml.read_demonstrations(tmp_path / "a.xlsx", panda)
    check(first)
    check(second)
    assert "Sheet have other columns" in first.notes[0]
    check(*cml.read_demonstrations(tmp_path / "a.xlsx", panda, sheet="hidden"))
    with pytest.raises(cml.InputError, match="no sheet other.*seconds, dates"):
        cml.read_demonstrations(tmp_path / "a.xlsx", panda, sheet="other")


def test_echoed_joint_states_with_a_gripper_warnings_and_a_cut_last_line(panda, tmp_path):
    rows = [["WARNING: topic [/joint_states] does not appear to be published yet"]]
    for time, q in zip(TIMES, Q):
        stamp = [1700000000, round(time * 1e9), ""]
        rows += [[*stamp, *panda.joint_names[::-1], *q[::-1], "", *["nan"] * 7]]
        rows += [[*stamp, "panda_finger_joint1", 0.04 * (time < 0.39), "", ""]]
    rows.insert(9, ["A message was lost!!!"])
    (take,) = cml.read_demonstrations(write_rows(tmp_path / "a.csv", [*rows, rows[1][:12]]), panda)
    check(take)
    assert list(take.gripper) == [(pytest.approx(0.4, abs=1e-6), True)]
    rows[3].insert(12, 0.5)
    with pytest.raises(cml.InputError, match="message 3 has 26 cells"):
        cml.read_demonstrations(write_rows(tmp_path / "a.csv", rows), panda)


def test_echoed_poses(panda, tmp_path):
    poses = panda.tool_pose(Q)
    cells = np.c_[poses[:, :3, 3], Rotation.from_matrix(poses[:, :3, :3]).as_quat()]
    rows = [[5, round(time * 1e9), "panda_link0", *row] for time, row in zip(TIMES, cells)]
    (take,) = cml.read_demonstrations(write_rows(tmp_path / "a.csv", rows), panda)
    np.testing.assert_allclose(panda.tool_pose(take.positions), poses, atol=2e-3)


def test_an_extra_cell_is_named_by_take_and_line(panda, tmp_path):
    rows = [[number, time, *q] for number in (4, 7) for time, q in zip(TIMES, Q)]
    rows.insert(0, ["episode", "time", *panda.joint_names])
    check(*cml.read_demonstrations(write_rows(tmp_path / "a.csv", rows), panda, episodes=7))
    rows[50].append(0.5)
    with pytest.raises(
        cml.InputError, match=r"\(episode 7\), on line 52, has 10 cells where 9.*remove the extra cell$"
    ):
        cml.read_demonstrations(write_rows(tmp_path / "a.csv", [[], *rows]), panda)


def test_only_object_arrays_that_are_needed_are_refused(panda, tmp_path):
    path = tmp_path / "a.npz"
    np.savez(path, positions=np.array([Q, Q[:9]], dtype=object))
    with pytest.raises(cml.InputError, match="positions holds an array of Python objects.*take_1=first"):
        cml.read_demonstrations(path, panda, rate=50)
    np.savez(path, take_1=Q, take_2=Q[:9])
    assert [len(take.times) for take in cml.read_demonstrations(path, panda, rate=50)] == [40, 9]
    np.savez(path, positions=Q, names=np.array(panda.joint_names, dtype=object))
    with pytest.raises(cml.InputError, match="names holds.*dtype=str"):
        cml.read_demonstrations(path, panda, rate=50)
    np.savez(path, positions=Q, times=TIMES, settings={"gain": 3})
    check(*cml.read_demonstrations(path, panda))


@pytest.mark.parametrize(
    "name, content, kind",
    [
        ("a.parquet", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("a.pkl", pickle.dumps([1.0]), "pickle"),
        ("a.csv.gz", gzip.compress(b"1,2", mtime=0), "compressed"),
        ("a.dat", b"\x89HDF\r\n\x1a\n", "HDF5 file.*must end in .hdf5"),
        ("a.xls", b"\xd0\xcf\x11\xe0\xa1\xb1", "save it as .xlsx"),
        ("a.mp4", b"\0\0\0\x18ftypmp42", "video"),
        ("a.json", b'{"q": [1, 2]}', "JSON"),
        ("a.txt", b"header:\n  stamp:\n    sec: 1", "ros2 topic echo --csv"),
        ("a.tfrecord-00000-of-00004", b"\1\0\0", "RLDS"),
        ("a.csv", b"\n", "is empty$"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unknown_file_is_named_for_what_it_is(name, content, kind, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(cml.InputError, match=f"{name}: .*{kind}"):
        cml.read_demonstrations(tmp_path / name)
