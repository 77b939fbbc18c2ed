import json
import subprocess
import sys

import h5py
import numpy as np
import pytest
from click.testing import CliRunner

import cml_robot as cml
from cml_robot.cli.main import main
from cml_robot.demos.selection import episode_numbers
from tests.demos.recordings import write_lerobot

TIMES = np.arange(60) / 30
OPEN = (TIMES < 1).astype(float)[:, None]


def motion(number, joints=7):
    return 0.3 + np.sin(TIMES[:, None] + np.arange(joints)) / 2 + number / 100


def check(take, number, rate=30, joints=7, gripper=True):
    np.testing.assert_allclose(take.positions, motion(number, joints), atol=1e-6)
    np.testing.assert_allclose(take.times, np.arange(60) / rate, atol=1e-6)
    assert list(take.gripper) == [(pytest.approx(30 / rate), True)] * gripper


def dataset(root, panda, count=5, gripper="gripper.pos", **layout):
    names = [gripper, *(f"{name}.pos" for name in reversed(panda.joint_names))]
    episodes = [np.c_[OPEN, motion(number)[:, ::-1]] for number in range(count)]
    return write_lerobot(root, episodes, {"motors": names} if layout.get("version") == 2 else names, **layout)


@pytest.mark.parametrize("version", [2, 3])
def test_lerobot_episodes_are_read_without_the_others(version, panda, tmp_path):
    root = dataset(tmp_path, panda, version=version)
    files = sorted(root.glob("data/*/*"))
    for number, take in enumerate(cml.read_demonstrations(root, panda)):
        check(take, number)
    assert number == 4
    check(*cml.read_demonstrations(files[-1], panda), 4)
    (action,) = cml.read_demonstrations(root, panda, episodes=0, feature="action")
    check(action, 1)

    files[0].write_bytes(files[0].read_bytes()[:-20])
    later, earlier = cml.read_demonstrations(root, panda, episodes="4, 2")
    check(later, 4)
    check(earlier, 2)
    assert earlier.name.endswith("episode 2")
    with pytest.raises(cml.InputError, match=f"{files[0].name}: is not a complete Parquet"):
        cml.read_demonstrations(root, panda)
    with pytest.raises(cml.InputError, match="no episode 5.*from 0 to 4"):
        cml.read_demonstrations(root, panda, episodes=5)
    files[0].unlink()
    with pytest.raises(cml.InputError, match="lists episode 0, but no file"):
        cml.read_demonstrations(root, panda)


def test_a_gripper_of_unknown_direction_is_asked_about(panda, tmp_path):
    root = dataset(tmp_path, panda, 1, gripper="gripper")
    with pytest.raises(cml.InputError, match="episode 0: gripper moves.*gripper:opens"):
        cml.read_demonstrations(root, panda)
    check(*cml.read_demonstrations(root, panda, gripper="gripper:opens"), 0)


def test_one_of_two_named_arms_is_chosen(panda, tmp_path):
    names = [f"{side}_{name}.pos" for side in ("left", "right") for name in panda.joint_names]
    root = write_lerobot(tmp_path, [np.c_[motion(0), motion(9)]], names)
    with pytest.raises(cml.InputError, match="'arm'"):
        cml.read_demonstrations(root, panda)
    check(*cml.read_demonstrations(root, panda, arm="right"), 9, gripper=False)


def test_a_motionless_episode_is_named(panda, tmp_path):
    root = write_lerobot(tmp_path, [motion(0), 0 * motion(0), motion(1)], None)
    takes = cml.read_demonstrations(root, panda)
    assert "taken for joints in order" in takes[0].notes[0]
    with pytest.raises(cml.InputError, match="episode 1: motionless"):
        cml.fit_reference(takes)


def test_a_large_dataset_is_listed_from_its_metadata_alone(panda, tmp_path):
    root = dataset(tmp_path, panda, 21, per_file=21)
    next(root.glob("data/*/*")).write_bytes(b"")
    listed = json.loads(CliRunner().invoke(main, ["inspect", str(root), "--json"]).output)["demonstrations"]
    assert [(entry["episode"], entry["samples"]) for entry in listed] == [
        (number, 60) for number in range(21)
    ]
    script = "import sys, cml_robot.demos.formats.datasets; print({'numba', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_a_task_file_chooses_episodes_for_each_entry(panda, tmp_path):
    dataset(tmp_path / "set", panda)
    entries = "[{file: set, episodes: [3, 1]}, {file: set, episodes: 0}, set]"
    (tmp_path / "a.yaml").write_text(f"robot: panda\ndemonstrations: {entries}\nreading: {{episodes: 4}}")
    takes = cml.read_task(tmp_path / "a.yaml").reference.takes
    np.testing.assert_allclose(takes[:, 0], [motion(number)[0] for number in (3, 1, 0, 4)], atol=5e-3)


@pytest.mark.parametrize("value", ["", "3-1", "-1", 1.5, True, [], "0-999999999", {"a": 1}])
def test_a_bad_choice_of_episodes_is_refused(value):
    with pytest.raises(cml.InputError, match="episodes"):
        episode_numbers(value)


def write_hdf5(path, arrays, arguments=None):
    with h5py.File(path, "w") as file:
        for key, values in arrays.items():
            file[key] = values
        if arguments:
            file["data"].attrs["env_args"] = json.dumps(arguments)
    return path


def test_robomimic_episodes_come_in_numeric_order(panda, tmp_path):
    arrays = {}
    for number in (0, 2, 10):
        arrays[f"data/demo_{number}/obs/robot0_joint_pos"] = motion(number)
        arrays[f"data/demo_{number}/obs/robot0_gripper_qpos"] = OPEN * [0.04, -0.04]
    path = write_hdf5(tmp_path / "a.hdf5", arrays, {"env_kwargs": {"control_freq": 20}})
    for number, take in zip((0, 2, 10), cml.read_demonstrations(path, panda), strict=True):
        check(take, number, rate=20)
    check(*cml.read_demonstrations(path, panda, episodes=10, rate=30), 10)


def test_isaac_labs_relative_observations_are_never_taken_for_positions(panda, tmp_path):
    absolute = np.c_[motion(0), OPEN * [0.04, 0.04]]
    arguments = {"type": 2, "sim_args": {"dt": 0.01, "decimation": 5}}
    observed = {"data/demo_0/obs/joint_pos": absolute - absolute[0] + 0.02}
    for key, values in (("states", absolute), ("initial_state", absolute[:1])):
        arrays = {**observed, f"data/demo_0/{key}/articulation/robot/joint_position": values}
        check(*cml.read_demonstrations(write_hdf5(tmp_path / "a.h5", arrays, arguments), panda), 0, rate=20)
    with pytest.raises(cml.InputError, match="episode 0.*relative"):
        cml.read_demonstrations(write_hdf5(tmp_path / "a.h5", observed, arguments), panda)


def test_aloha_has_a_file_for_each_episode_and_two_arms(tmp_path):
    for number in (0, 1):
        qpos = np.c_[motion(50, 6), 1 - OPEN, motion(number, 6), OPEN]
        write_hdf5(tmp_path / f"episode_{number}.hdf5", {"observations/qpos": qpos, "action": qpos})
    with pytest.raises(cml.InputError, match="'arm' to left or right"):
        cml.read_demonstrations(tmp_path)
    check(*cml.read_demonstrations(tmp_path, arm="right", episodes=1), 1, rate=50, joints=6)
    check(*cml.read_demonstrations(tmp_path / "episode_0.hdf5", arm="right"), 0, rate=50, joints=6)


def test_another_layout_is_read_by_feature(panda, tmp_path):
    path = write_hdf5(tmp_path / "a.h5", {"log/q": motion(0), "log/t": TIMES})
    with pytest.raises(cml.InputError, match="'feature'.*log/q, log/t"):
        cml.read_demonstrations(path, panda)
    check(*cml.read_demonstrations(path, panda, feature="log/q", rate=30), 0, gripper=False)


def test_an_array_that_is_too_large_is_refused_unread(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("observations/qpos", (10**10, 14), "f4", chunks=True)
    with pytest.raises(cml.InputError, match="limit"):
        cml.read_demonstrations(tmp_path / "a.h5")


@pytest.mark.parametrize(
    "suffix, module, extra",
    [("parquet", "pyarrow.parquet", "lerobot"), ("h5", "h5py", "hdf5"), ("xlsx", "openpyxl", "excel")],
)
def test_damage_and_a_missing_library_are_named(suffix, module, extra, tmp_path, monkeypatch):
    path = tmp_path / f"a.{suffix}"
    path.write_bytes(b"half a file")
    with pytest.raises(cml.InputError, match=f"a.{suffix}: is not a complete"):
        cml.read_demonstrations(path)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(cml.InputError, match=rf"pip install 'cml_robot\[{extra}\]'"):
        cml.read_demonstrations(path)
