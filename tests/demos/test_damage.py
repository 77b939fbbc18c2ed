"""Generated recordings, damaged at random: each gives the motion that was shown and a note, or is refused."""

from pathlib import Path

import numpy as np
import pytest
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

import cml_robot as cml
from cml_robot.demos.repair import repaired
from cml_robot.motion.warping import interpolate
from cml_robot.ros.conversions.joint_log import JointLog

DATE = 1.7e9
FINGER = "panda_finger_joint1"
SEEDS = range(6)
MESSAGES = ("bag", "live")
FILES = ("table", *MESSAGES)
SOURCES = (*FILES, "arrays")


def motion(panda, rng, rates=(30, 50, 125)):
    """4 s of a curved reach, with a little sensor noise."""
    rate = rng.choice(rates)
    times = np.arange(4 * rate + 1) / rate
    phase = (1 - np.cos(np.pi * times / 4)) / 2
    reach = rng.uniform(0.4, 0.7, 7) * rng.choice([-1, 1], 7)
    bow = np.outer(np.sin(np.pi * phase), rng.uniform(-0.2, 0.2, 7))
    noise = rng.normal(0, rng.choice([0, 1e-4]), bow.shape)
    return times, panda.home + np.outer(phase, reach) + bow + noise


def write_bag(path, messages):
    """From (stamp, arrival, names, positions)."""
    old = path.suffix == ".bag"
    store = get_typestore(Stores.ROS1_NOETIC if old else Stores.ROS2_HUMBLE)
    kind = "sensor_msgs/msg/JointState"
    mcap = rosbag2.StoragePlugin.MCAP
    with rosbag1.Writer(path) if old else rosbag2.Writer(path, version=9, storage_plugin=mcap) as bag:
        topic = bag.add_connection("/joint_states", kind, typestore=store)
        for stamp, arrival, names, positions in messages:
            time = store.types["builtin_interfaces/msg/Time"](*divmod(round(stamp * 1e9), 10**9))
            header = store.types["std_msgs/msg/Header"](*[0] * old, time, "")
            message = store.types[kind](header, list(names), np.array(positions), np.zeros(0), np.zeros(0))
            data = (store.serialize_ros1 if old else store.serialize_cdr)(message, kind)
            bag.write(topic, round(arrival * 1e9), data)


def write_table(path, **columns):
    values = np.column_stack(list(columns.values()))
    np.savetxt(path, values, delimiter=",", header=",".join(columns), comments="")
    return path


@pytest.fixture
def read(panda, tmp_path):
    def read(source, times, positions, stamps=None, extra=()):
        stamps = 100 + times if stamps is None else stamps
        if source == "arrays":
            return repaired(cml.Demonstration(panda.joint_names, stamps, positions, "take"))
        path = tmp_path / f"take{len(list(tmp_path.iterdir()))}"
        if source == "table":
            write_table(path, time=stamps, **dict(zip(panda.joint_names, positions.T)))
            (take,) = cml.read_demonstrations(path, panda)
            return take
        messages = [(s, DATE + t, panda.joint_names, q) for s, t, q in zip(stamps, times, positions)]
        messages = sorted([*messages, *extra], key=lambda message: message[1])
        if source == "bag":
            write_bag(path, messages)
            return cml.read_demonstrations(path, panda)[0]
        log = JointLog(panda)
        for stamp, arrival, names, values in messages:
            log.add(names, values, stamp, arrival, arrival)
        return log.demonstration("take", DATE + times[-1])[0]

    return read


def assert_mended(take, times, positions, word):
    assert any(word in note for note in take.notes), take.notes
    assert take.duration == pytest.approx(4, abs=0.2)
    assert np.abs(take.positions - interpolate(take.times - take.times[0], times, positions)).max() < 0.08
    nearest = np.abs(take.positions[::3, None] - positions).max(axis=2).min(axis=1)
    assert nearest.max() < 0.02
    again = repaired(take)
    assert again.notes == take.notes and np.array_equal(again.positions, take.positions)


def cases(sources):
    """Bags are slow to write and share the live topic's code, so they get fewer seeds."""
    return [(source, seed) for source in sources for seed in SEEDS[: 2 if source == "bag" else None]]


@pytest.mark.parametrize("source, seed", cases(SOURCES))
class TestEverySource:
    def test_a_sound_take_is_unchanged(self, panda, read, source, seed):
        rng = np.random.default_rng(seed)
        times, positions = motion(panda, rng)
        held = np.arange(len(times)) // (seed % 3 + 1) * (seed % 3 + 1)  # readings are repeated
        positions = positions[held] + rng.normal(0, 0.01 * (seed == 3), positions.shape)
        take = read(source, times, positions, times + rng.uniform(0, 0.8 * times[1], len(times)))
        assert take.notes == () and np.array_equal(take.positions, positions)

    @pytest.mark.parametrize("place", ["start", "middle", "end"])
    def test_a_spike_is_bridged(self, panda, read, source, seed, place):
        rng = np.random.default_rng(seed)
        times, positions = motion(panda, rng)
        length = rng.integers(1, 5)
        first = {"start": 0, "middle": rng.integers(1, len(times) - 6), "end": len(times) - length}[place]
        damaged = positions.copy()
        if seed % 3 == 0:
            damaged[first : first + length] = 0
        elif seed % 3 == 1:
            damaged[first : first + length, 3] += rng.uniform(0.25, 1)
        else:
            damaged[first : first + length, 3] = rng.uniform(0, 900, length)
        take = read(source, times, damaged)
        assert_mended(take, times, positions, "panda_joint4")

    def test_a_lasting_step_is_refused(self, panda, read, source, seed):
        rng = np.random.default_rng(seed)
        times, positions = motion(panda, rng)
        joint = rng.integers(7)
        positions[times >= 2, joint] += rng.choice([-1, 1]) * rng.uniform(0.2, 2)
        with pytest.raises(cml.InputError, match=rf"take.*panda_joint{joint + 1} jumps .* at 2\.00 s"):
            read(source, times, positions)

    def test_two_publishers_are_refused(self, panda, read, source, seed):
        rng = np.random.default_rng(seed)
        times, positions = motion(panda, rng)
        theirs = rng.random(len(times)) < 0.4 if seed % 2 else np.arange(len(times)) % (seed + 2) == 1
        positions[theirs] = panda.home * (seed > 2)
        with pytest.raises(cml.InputError, match=r"take.*panda_joint\d jumps .* s .*second node"):
            read(source, times, positions)

    def test_a_gap_is_named_or_refused(self, panda, read, source, seed):
        rng = np.random.default_rng(seed)
        times, positions = motion(panda, rng)
        kept = (times <= 1) | (times >= 1.35)
        assert_mended(read(source, times[kept], positions[kept]), times, positions, "gap")
        kept = (times <= 1) | (times >= rng.uniform(2.2, 3.5))
        with pytest.raises(cml.InputError, match=r"take.*gap from 1\.00 s .* panda_joint"):
            read(source, times[kept], positions[kept])


@pytest.mark.parametrize("source, seed", cases(FILES))
class TestRecordings:
    def test_missing_numbers_are_bridged_only_if_brief(self, panda, read, source, seed):
        rng = np.random.default_rng(seed)
        times, positions = motion(panda, rng)
        start = [0, 1, 3.9][seed % 3]
        damaged = positions.copy()
        damaged[(times >= start) & (times <= start + 0.12), 2] = np.nan
        assert_mended(read(source, times, damaged), times, positions, "lack a number for panda_joint3")
        damaged[(times >= min(start, 2)) & (times <= start + 1.1), 2] = np.nan
        with pytest.raises(cml.InputError, match=rf"take.*panda_joint3.* from {min(start, 2)}\.00 s"):
            read(source, times, damaged)

    @pytest.mark.parametrize("fault", ["frozen", "frozen end", "reset", "date", "set", "stray", "swapped"])
    def test_faulty_stamps_are_mended(self, panda, read, source, seed, fault):
        rng = np.random.default_rng(seed)
        times, positions = motion(panda, rng)
        at = int(len(times) * rng.uniform(0.3, 0.6))
        stamps = times + rng.choice([0, 50, DATE]) * (fault != "date")
        damaged = positions.copy()
        if fault.startswith("frozen"):
            stamps[at : None if fault == "frozen end" else at + len(times) // 4] = stamps[at]
        elif fault == "reset":
            stamps[at:] = times[at:] - times[at]
        elif fault == "date":
            stamps[at if seed % 2 else 1 :] += DATE
        elif fault == "set":
            stamps[at:] += 30
        elif fault == "stray":
            stamps[at] = 0
        else:
            stamps[[at, at + 2]] = stamps[[at + 2, at]]
            damaged[[at, at + 2]] = positions[[at + 2, at]]
        assert_mended(read(source, times, damaged, stamps), times, positions, "stamp")


@pytest.mark.parametrize("source", MESSAGES)
def test_stamps_from_zero_are_sound_and_frozen_ones_are_replaced(panda, read, source):
    times, positions = motion(panda, np.random.default_rng(0))
    take = read(source, times, positions, times)
    assert take.notes == () and take.times == pytest.approx(times)
    assert_mended(read(source, times, positions, 0 * times + 7), times, positions, "stand still")


@pytest.mark.parametrize("source", MESSAGES)
@pytest.mark.parametrize("clock", [0, 97, DATE])
def test_a_gripper_on_another_clock_closes_when_it_did(panda, read, source, clock):
    times, positions = motion(panda, np.random.default_rng(0))
    fingers = [(clock + t, DATE + t, [FINGER], [0.04 * (t < 2.5)]) for t in times[::2]]
    take = read(source, times, positions, extra=fingers)
    assert take.gripper == ((pytest.approx(2.5, abs=0.05), True),)
    assert "another clock" in take.notes[0]


def test_a_finger_s_spike_is_no_grasp(panda, read):
    times, positions = motion(panda, np.random.default_rng(0))
    fingers = [(100 + t, DATE + t, [FINGER], [0.04 * (t != 2)]) for t in times]
    take = read("live", times, positions, extra=fingers)
    assert take.gripper == () and "spike at 2.00 s" in take.notes[0]


def test_a_joint_whose_publisher_dies_is_refused(panda):
    times, positions = motion(panda, np.random.default_rng(0))
    log = JointLog(panda)
    for time, row in zip(times + DATE, positions):
        log.add(panda.joint_names[1:], row[1:], time, time, time)
        if time < DATE + 2:
            log.add(panda.joint_names[:1], row[:1], time, time, time)
    with pytest.raises(cml.InputError, match=r"panda_joint1.* from 2\.0"):
        log.demonstration("take", DATE + 4)


@pytest.mark.parametrize("mark", ["episode_index", "frame_index", "time", "nothing", "gap"])
@pytest.mark.parametrize("seed", SEEDS)
def test_episodes_become_takes(panda, tmp_path, mark, seed):
    rng = np.random.default_rng(seed)
    _, path = motion(panda, rng, [50])
    paths = [path[: len(path) - rng.integers(4)] + rng.normal(0, 0.01, 7) for _ in range(2 + seed % 3)]
    episodes = np.concatenate([np.full(len(each), index) for index, each in enumerate(paths)])
    frames = np.concatenate([np.arange(len(each)) for each in paths])
    marks = {
        "episode_index": {mark: episodes},
        "frame_index": {mark: frames},
        "time": {mark: frames / 50},
        "nothing": {},
        "gap": {"time": np.arange(len(frames)) / 50 + 8 * episodes},
    }
    joints = dict(zip(panda.joint_names, np.concatenate(paths).T))
    takes = cml.read_demonstrations(write_table(tmp_path / "a.csv", **marks[mark], **joints), panda, rate=50)
    assert len(takes) == len(paths)
    assert all(np.array_equal(take.positions, each) for take, each in zip(takes, paths))
    assert bool(takes[0].notes) == (mark != "episode_index")


def test_a_frame_counter_that_overflows_splits_nothing(panda, tmp_path):
    times, path = motion(panda, np.random.default_rng(0), [125])
    file = write_table(
        tmp_path / "a.csv", time=times, frame=np.arange(501) % 256, **dict(zip("abcdefg", path.T))
    )
    (take,) = cml.read_demonstrations(file)
    assert np.array_equal(take.positions, path)


def test_the_parts_of_a_split_bag_are_one_take(panda, tmp_path):
    times, positions = motion(panda, np.random.default_rng(0), [30])
    messages = [(DATE + t, DATE + t, panda.joint_names, q) for t, q in zip(times, positions)]
    folder = tmp_path / "whole"
    write_bag(folder, messages)
    (folder / "whole.mcap").unlink()
    names = [f"whole_{index}.mcap" for index in range(11)]
    for index, name in enumerate(names):
        part = messages[11 * index : 11 * index + 11]
        write_bag(tmp_path / f"old_{index}.bag", part)
        write_bag(tmp_path / f"part{index}", part)
        (tmp_path / f"part{index}" / f"part{index}.mcap").rename(folder / name)
    metadata = folder / "metadata.yaml"
    metadata.write_text(metadata.read_text().replace("- whole.mcap", "- " + "\n  - ".join(names)))
    for source in (folder, folder / "*.mcap", folder / "*", tmp_path / "old_*.bag"):
        (take,) = cml.read_demonstrations(source, panda)
        assert take.notes == () and np.array_equal(take.positions, positions)
    assert "1 of the 11 parts" in cml.read_demonstrations(folder / names[3], panda)[0].notes[0]
    for index in range(2):
        write_bag(
            tmp_path / f"take_{index}.bag", [(s + 20 * index, a + 20 * index, *m) for s, a, *m in messages]
        )
    assert len(cml.read_demonstrations(tmp_path / "take_*.bag", panda)) == 2


@pytest.mark.parametrize("counts", [(2, 3), (4, 6), (3, 1, 2), (3, 3)])
@pytest.mark.parametrize("width, approach", [(0.15, 0.8), (0.0, 0.0)], ids=["stir", "wipe"])
def test_a_cycle_keeps_its_shape_however_often_it_is_repeated(counts, width, approach):
    rng = np.random.default_rng(sum(counts))
    takes = []
    for count in counts:
        times = np.arange(100 * count + 201) / 50
        angle = np.pi * count * (1 - np.cos(np.pi * np.clip((times - 2) / (2 * count), 0, 1)))
        height = approach * (1 + np.cos(np.pi * np.minimum(times / 2, 1))) / 2
        path = np.c_[0.15 * np.cos(angle), width * np.sin(angle), height] * rng.uniform(0.97, 1.03)
        takes.append(cml.Demonstration("abc", times, path + rng.normal(0, 2e-4, path.shape)))
    reference = cml.fit_reference(takes)
    cycle = reference.positions[reference.positions[:, 2] < 0.02]
    swings = np.abs(np.diff(cycle[:, 0])).sum() / 0.3
    assert min(abs(swings / (2 * count) - 1) for count in counts) < 0.08
    if width:
        assert np.linalg.norm(cycle[:, :2], axis=1) == pytest.approx(0.15, abs=0.015)
    assert bool(reference.notes) == (len(set(counts)) > 1)


def test_wrapped_angles_are_no_jumps():
    times = np.linspace(0, 4, 200)
    path = np.c_[3.2 - np.cos(np.pi * times / 4), np.cos(np.pi * times / 4)]
    reference = cml.fit_reference([cml.Demonstration("ab", times, (path + np.pi) % (2 * np.pi) - np.pi)])
    assert reference.positions[-1] == pytest.approx(path[-1], abs=0.01)
    assert "a wraps round" in reference.notes[0]


def test_a_repair_s_note_is_stored_and_reaches_the_reference(panda, read):
    times, positions = motion(panda, np.random.default_rng(0))
    positions[times == 2, 3] = 0
    take = read("table", times, positions)
    (note,) = cml.fit_reference([cml.Demonstration.from_bytes(take.to_bytes())]).notes
    assert take.name in note and "panda_joint4" in note and "2.00 s" in note
    stored = (Path(__file__).parents[1] / "fixtures/demonstration-2.zip").read_bytes()
    assert cml.Demonstration.from_bytes(stored).notes == ("a generated note",)


def test_a_refusal_says_which_unnamed_take(panda):
    times, positions = motion(panda, np.random.default_rng(0))
    takes = [cml.Demonstration(panda.joint_names, times, each) for each in (positions, 0 * positions)]
    with pytest.raises(cml.InputError, match="take 2: motionless"):
        cml.fit_reference(takes)


def test_ragged_arrays_are_named_and_not_unpickled(tmp_path):
    ragged = np.array([np.zeros((3, 2)), np.zeros((4, 2))], dtype=object)
    np.savez(tmp_path / "a.npz", positions=ragged)
    np.save(tmp_path / "a.npy", ragged)
    for name in ("a.npz", "a.npy"):
        with pytest.raises(cml.InputError, match="different lengths"):
            cml.read_demonstrations(tmp_path / name)
