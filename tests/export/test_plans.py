import csv
import json
import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import yaml
from click.testing import CliRunner
from rosbags.highlevel import AnyReader

import cml_robot as cml
from cml_robot.cli.main import main
from cml_robot.export.samples import gripper_commands, sample_times
from cml_robot.export.table import plan_as_csv
from cml_robot.motion.gripper import as_events
from cml_robot.util.assets import asset_path

PICK = asset_path("sim/tasks/pick.yaml")


def plan(*arguments):
    return CliRunner().invoke(main, ["plan", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    out = tmp_path_factory.mktemp("export") / "what? #1 100%"
    result = plan(PICK, "--out", out, "--csv", "--bag", "--rate", 50)
    assert result.exit_code == 0, result.output
    return out, cml.Plan.from_bytes((out / "certified.plan").read_bytes())


@pytest.mark.parametrize("name", ["certified.csv", "certified_bag"])
def test_our_readers_give_the_motion_back(exported, panda, name, tmp_path):
    out, certified = exported
    (tmp_path / name).symlink_to(out / name)
    (take,) = cml.read_demonstrations(tmp_path / name, panda)
    assert not take.notes
    np.testing.assert_allclose(np.diff(take.times), 0.02, atol=1e-8)
    assert 0 <= take.times[-1] - certified.trajectory.duration < 0.02
    np.testing.assert_allclose(take.positions, certified.trajectory.sample(take.times), atol=1e-8)
    assert [event.closes for event in take.gripper] == [True, False]
    for read, planned in zip(take.gripper, certified.gripper):
        assert 0 <= read.at - planned.at <= 0.0201


def test_the_table_has_the_derivatives(exported):
    out, certified = exported
    rows = list(csv.DictReader((out / "certified.csv").read_text().splitlines()))
    for derivative, column in enumerate(["panda_joint2_velocity", "panda_joint2_acceleration"], start=1):
        wanted = certified.trajectory.sample(np.arange(len(rows)) / 50, derivative)[:, 1]
        assert [float(row[column]) for row in rows] == wanted.tolist()


def test_the_bag_has_the_exact_trajectory_and_events(exported, tmp_path):
    out, certified = exported
    (tmp_path / "bag").symlink_to(out / "certified_bag")
    topics = {}
    with AnyReader([tmp_path / "bag"]) as reader:
        for connection, stamp, data in reader.messages():
            message = reader.deserialize(data, connection.msgtype)
            topics.setdefault(connection.topic, []).append(((stamp - reader.start_time) / 1e9, message))
    ((_, message),) = topics["/planned/trajectory"]
    fields = ("positions", "velocities", "accelerations")
    points = [
        {key: getattr(point, key) for key in fields} | {"time_from_start": vars(point.time_from_start)}
        for point in message.points
    ]
    trajectory = cml.Trajectory.from_dict({"joint_names": message.joint_names, "points": points})
    assert trajectory.fingerprint == certified.certificate.trajectory
    events = [(at, message.data) for at, message in topics["/planned/gripper_closed"]]
    np.testing.assert_allclose(events, certified.gripper, atol=1e-9)
    fingers = {
        state.position[state.name.index("panda_finger_joint1")]
        for _, state in topics["/planned/joint_states"]
    }
    assert fingers == {0.0, 0.04}


def test_the_bag_is_as_rosbag2_reads_it(exported):
    folder = exported[0] / "certified_bag"
    meta = yaml.safe_load((folder / "metadata.yaml").read_text())["rosbag2_bagfile_information"]
    (file,) = meta["relative_file_paths"]
    with closing(sqlite3.connect(folder / file)) as database:
        query = "SELECT name, COUNT(*) FROM messages JOIN topics ON topics.id = topic_id GROUP BY name"
        counts = dict(database.execute(query))
    listed = meta["topics_with_message_count"]
    assert counts == {each["topic_metadata"]["name"]: each["message_count"] for each in listed}
    # Humble reads them as text.
    assert all(isinstance(each["topic_metadata"]["offered_qos_profiles"], str) for each in listed)


def test_a_motion_without_a_gripper_has_no_such_column(example_plan):
    assert b"gripper" not in plan_as_csv(example_plan, 10)


def test_an_event_at_the_start_shows_as_a_change(pick_plan):
    opening = replace(pick_plan, gripper=as_events([(0.0, False), (1.0, True)]))
    assert gripper_commands(opening, np.array([0, 0.5, 1, 1.5])).tolist() == [1, 0, 0, 1]


def test_a_rate_that_would_lose_an_event_is_refused(pick_plan):
    with pytest.raises(cml.InputError, match="raise the rate"):
        sample_times(replace(pick_plan, gripper=as_events([(1.1, True), (1.3, False)])), 1)


@pytest.mark.parametrize("arguments", [["missing.yaml"], [PICK, "--rate", "0"], [PICK, "--cvs"]])
def test_exports_do_not_outlive_a_failed_run(tmp_path, arguments):
    (tmp_path / "certified_bag").mkdir()
    users = ["trajectory.csv", "certified_bag/notes.txt"]
    for name in ("certified.csv", "certified_bag/metadata.yaml", "certified_bag/certified_bag.db3", *users):
        (tmp_path / name).write_text("old")
    assert plan("--out", tmp_path, *arguments).exit_code == 2
    assert {path for path in tmp_path.rglob("*") if path.is_file()} == {tmp_path / name for name in users}


def test_an_export_that_cannot_be_written_takes_the_others_with_it(tmp_path):
    (tmp_path / "certified_bag").write_text(json.dumps("a file of the user's"))
    result = plan(PICK, "--out", tmp_path, "--csv", "--bag")
    assert result.exit_code == 2 and "certified_bag" in result.output
    assert [path.name for path in tmp_path.iterdir()] == ["certified_bag"]
