import json

import numpy as np
import pytest
from click.testing import CliRunner
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

import cml_robot as cml
from cml_robot.cli.main import main
from cml_robot.demos import limits
from cml_robot.demos.joint_stream import JointStream
from cml_robot.util.fields import load_yaml

TIMES = np.arange(40) / 50
Q = np.sin(TIMES[:, None] + np.arange(7)).round(6)


def messages(robot):
    """The arm in changing order, alternating with a gripper that closes at 0.4 s."""
    rng = np.random.default_rng(0)
    for time, q in zip(TIMES, Q):
        order = rng.permutation(7)
        yield 100 + time, [robot.joint_names[i] for i in order], q[order]
        yield 100.001 + time, ["panda_finger_joint1"], np.array([0.04 * (time < 0.39)])


def check(take, gripper=True):
    np.testing.assert_allclose(take.times, TIMES, atol=1e-6)
    np.testing.assert_allclose(take.positions, Q, atol=1e-9)
    assert list(take.gripper) == [(pytest.approx(0.4, abs=0.021), True)] * gripper


@pytest.mark.parametrize("seed", range(40))
def test_text_as_people_save_it(seed, panda, tmp_path):
    rng = np.random.default_rng(seed)
    separator = rng.choice(list(",;\t |"))
    clock = [TIMES, TIMES + 1.7e9, TIMES * 1e9, TIMES * 1e9 + 1.7e18, TIMES * 1e3 + 1.7e12][seed % 5]
    order = rng.permutation(9)
    header = np.array(["time", *panda.joint_names, "extra"])[order]
    values = np.repeat(np.c_[clock, Q, TIMES], rng.integers(1, 3, 40), axis=0)[:, order]
    lines = [separator.join(f"{value:.6f}" for value in row) for row in values]
    if separator != "," and rng.random() < 0.5:
        lines = [line.replace(".", ",") for line in lines]
    lines.insert(rng.integers(40), "")
    lines = ["Take 3"] * rng.integers(2) + [
        rng.choice([str.upper, str.lower])(separator.join(header)),
        *lines,
    ]
    text = rng.choice(["\n", "\r\n", "\r"]).join(lines)
    (tmp_path / "a.csv").write_bytes(text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"])))
    check(*cml.read_demonstrations(tmp_path / "a.csv", panda), gripper=False)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_units_in_headings_survive_the_encoding(encoding, panda, tmp_path):
    header = ["time (µs)", *(f"{name} (°)" for name in panda.joint_names)]
    rows = [header, *np.c_[TIMES * 1e6, np.degrees(Q)].tolist()]
    (tmp_path / "a.csv").write_text("\n".join(";".join(map(str, row)) for row in rows), encoding=encoding)
    check(*cml.read_demonstrations(tmp_path / "a.csv", panda), gripper=False)


def test_mixed_decimal_marks_are_never_misread_in_silence(panda, tmp_path):
    def read(rows, robot):
        lines = [";".join(row) for row in [["time (ms)", *panda.joint_names], *rows]]
        (tmp_path / "a.csv").write_text("\n".join(lines))
        return cml.read_demonstrations(tmp_path / "a.csv", robot)

    # Only the last stamp is long enough to have its thousands grouped.
    rows = [[str(800 + 2 * sample), *["0,5"] * 7] for sample in range(101)]
    rows[-1][0] = "1.000"
    with pytest.raises(cml.InputError, match="sample 101 lacks a number for time.*mixes decimal.*'1.000'"):
        read(rows, panda)

    rows = [[str(2 * sample), "0,5", *["0.5"] * 6] for sample in range(100)]
    with pytest.raises(cml.InputError, match="panda_joint1.*mixes decimal.*'0,5'"):
        read(rows, panda)
    (take,) = read(rows, None)  # with no robot, nothing says that the column is needed
    assert "mixes decimal points and commas" in take.notes[0]


def test_messages_are_merged_by_name(panda):
    stream = JointStream()
    for message in [*messages(panda)] * 2:
        stream.add(*message)
    check(stream.demonstration(panda, "live"))


@pytest.mark.parametrize("kind", ["ros1", "SQLITE3", "MCAP"])
def test_bags_with_two_topics_and_useless_velocities(kind, panda, tmp_path):
    old, name = kind == "ros1", "sensor_msgs/msg/JointState"
    store = get_typestore(Stores.ROS1_NOETIC if old else Stores.ROS2_HUMBLE)
    path, types = tmp_path / ("a.bag" if old else "a"), store.types
    bag = (
        rosbag1.Writer(path)
        if old
        else rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[kind])
    )
    with bag:
        topics = [bag.add_connection(topic, name, typestore=store) for topic in ("/a", "/b")]
        for index, (time, names, q) in enumerate(messages(panda)):
            stamp = types["builtin_interfaces/msg/Time"](*divmod(round(time * 1e9), 10**9))
            header = types["std_msgs/msg/Header"](*[0] * old, stamp, "")
            message = types[name](header, names, q, np.full(len(q) * (index % 3 > 0), np.nan), np.zeros(0))
            for topic in topics:
                bag.write(topic, index, (store.serialize_ros1 if old else store.serialize_cdr)(message, name))
    with pytest.raises(cml.InputError, match="'topic'.*/a, /b"):
        cml.read_demonstrations(path, panda)
    check(*cml.read_demonstrations(path, panda, topic="/b"))


def test_exports_with_alternating_messages(panda, tmp_path):
    fields = [f"field.{kind}{i}" for kind in ("name", "position") for i in range(7)]
    echo = [["%time", *fields]] + [[round(t * 1e9), *names, *q] for t, names, q in messages(panda)]
    joints = [*panda.joint_names, "panda_finger_joint1"]
    juggler = [["__time", *(f"/joint_states/{joint}/position" for joint in joints)]]
    juggler += [[t, *(dict(zip(names, q)).get(j, "") for j in joints)] for t, names, q in messages(panda)]
    for rows in (echo, juggler):
        (tmp_path / "a.csv").write_text("\n".join(",".join(map(str, row)) for row in rows))
        check(*cml.read_demonstrations(tmp_path / "a.csv", panda))


def test_options_settle_ambiguities(panda, tmp_path):
    names = [*"abcdefg", "hand"]
    np.savez(tmp_path / "a.npz", positions=np.c_[np.degrees(Q), TIMES > 0.39], t=TIMES * 1e3, names=names)
    options = {}
    for key, value in (("columns", names[:7]), ("units", "deg"), ("units", "deg ms")):
        with pytest.raises(cml.InputError, match=f"'{key}'"):
            cml.read_demonstrations(tmp_path / "a.npz", panda, **options)
        options[key] = value
    check(*cml.read_demonstrations(tmp_path / "a.npz", panda, gripper="hand:closes", **options))


@pytest.mark.parametrize("suffix", ["csv", "npz", "mat", "bag", "db3", "mcap"])
def test_damaged_and_oversized_files_are_refused(suffix, tmp_path):
    path = tmp_path / f"a.{suffix}"
    for size in (0, 10, 1000):
        path.write_bytes(np.random.default_rng(size).bytes(size))
        with pytest.raises(cml.InputError, match=path.name):
            cml.read_demonstrations(path)
    if suffix in ("csv", "npz", "mat"):
        with path.open("wb") as file:
            file.truncate(limits.MAX_BYTES + 1)
        with pytest.raises(cml.InputError, match="limit"):
            cml.read_demonstrations(path)


def test_yaml_numbers_are_not_misread():
    assert load_yaml("[010, 2]", "a") == [10, 2]
    with pytest.raises(cml.InputError, match="decimal commas"):
        load_yaml("position: [0,4, 1]", "a")


def test_a_real_bag_equals_its_export(data_dir, panda):
    bag, text = cml.read_demonstrations(data_dir / "recordings/ros1_panda_rostopic/*", panda)
    np.testing.assert_allclose(bag.positions, text.positions)
    np.testing.assert_allclose(bag.times, text.times, atol=1e-6)


@pytest.mark.parametrize(
    "pattern, flags, joints",
    [
        ("recordings/ros2_db3_lbr/*", [], 7),
        ("recordings/ros2_db3_lbr/*/*.db3", [], 7),
        ("recordings/ur5e_rtde/*", ["--rate", "125"], 6),
        ("letters/*.mat", [], 2),
        ("panda/*/*.csv", [], 7),
    ],
)
def test_inspect_reads_real_files(data_dir, pattern, flags, joints):
    result = CliRunner().invoke(main, ["inspect", str(data_dir / pattern), "--json", *flags])
    assert result.exit_code == 0, result.output
    assert {len(take["first"]) for take in json.loads(result.output)["demonstrations"]} == {joints}


def test_inspect_draws_moving_and_motionless_takes(tmp_path):
    for index, positions in enumerate((Q, Q * 0)):
        np.savez(tmp_path / "a.npz", positions=positions, times=TIMES)
        out = tmp_path / f"{index}.png"
        result = CliRunner().invoke(main, ["inspect", str(tmp_path / "a.npz"), "--out", str(out)])
        assert "40 samples, 0.78 s" in result.output
        assert out.read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("cell", ["nan", "#REF!", "N/A", "0.1x"])
def test_a_damaged_cell_neither_shifts_nor_drops_a_sample(cell, tmp_path):
    echo = "%time,field.name0,field.position0,field.velocity0,field.effort0\n1,a,{},2,3\n2,a,1,2,3\n3,a,1,2,3"
    for text in (echo, "time,a,b\n{},1,1\n0.1,2,2\n0.2,3,3"):
        (tmp_path / "a.csv").write_text(text.format(cell))
        with pytest.raises(cml.InputError, match="sample 1 lacks"):
            cml.read_demonstrations(tmp_path / "a.csv")
