import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import yaml
from click.testing import CliRunner
from filelock import FileLock

import cml_robot as cml
from cml_robot.cli.main import main
from cml_robot.generation import dataset
from cml_robot.generation.job import Job
from cml_robot.generation.outcome import FAILED, Outcome
from cml_robot.generation.workspace import claimed
from cml_robot.util.assets import asset_path

parquet = pytest.importorskip("pyarrow.parquet")

PICK = asset_path("sim/tasks/pick.yaml")
FIXTURES = Path(__file__).parents[1] / "fixtures"
FPS = 25  # which falls between the simulator's steps
# In the first of these layouts, the hand would hit the divider.
OPTIONS = (
    "--episodes",
    2,
    "--fps",
    FPS,
    "--shift",
    0.2,
    "--turn",
    1.5,
    "--vary",
    "tray",
    0.05,
    0,
    "--seed",
    9,
)


def write_task(folder, **changes):
    task = yaml.safe_load(PICK.read_text())
    task |= {"demonstrations": [str(PICK.parent / "pick/1.csv")], "speed": 2.5, "gripper_wait": 0.5}
    task = {key: value for key, value in (task | changes).items() if value is not None}
    (folder / "pick.yaml").write_text(yaml.safe_dump(task))
    return folder / "pick.yaml"


def invoke(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def generate(task, out, *options):
    return invoke(
        "generate", task, "--out", out, *options, *([] if "--scheduler" in options else ["--workers", 1])
    )


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def meta(folder, name):
    return json.loads((folder / "meta" / name).read_text())


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    return write_task(tmp_path_factory.mktemp("task"))


@pytest.fixture(scope="module")
def first_run(task):
    result = generate(task, task.with_name("dataset"), *OPTIONS)
    assert result.exit_code == 0, result.output
    return result


@pytest.fixture
def made(task, first_run):
    return task.with_name("dataset")


@pytest.fixture
def made_up_outcomes(monkeypatch):
    """In place of planning and simulating, for tests of the folder. Odd layouts fail."""

    def run(job, layout):
        if layout % 2:
            return Outcome(layout, dropped=FAILED, reason=f"the gripper dropped block at {layout}.00 s")
        return Outcome(
            layout, frames={key: np.full((3, len(names)), layout) for key, names in job.names.items()}
        )

    monkeypatch.setattr(Job, "run", run)


def test_each_episode_puts_the_block_on_the_tray(made):
    info = meta(made, "info.json")
    assert (info["codebase_version"], info["fps"], info["total_episodes"]) == ("v3.0", FPS, 2)
    assert info["features"]["action"]["names"][-2:] == ["panda_joint7", "gripper_closed"]
    assert info["features"]["observation.environment_state"]["names"][6:8] == ["block.qw", "tray.x"]
    file = parquet.ParquetFile(made / "data/chunk-000/file-000.parquet")
    starts = []
    for index, entry in enumerate(meta(made, "generated.json")["episodes"]):
        frames = {key: np.array(values) for key, values in file.read_row_group(index).to_pydict().items()}
        state, action = frames["observation.state"], frames["action"]
        block, tray = np.split(frames["observation.environment_state"], 2, axis=1)
        assert entry["clearance_m"] >= 0.01
        np.testing.assert_allclose(block[0], entry["objects"]["block"], atol=1e-6)
        np.testing.assert_allclose(block[-1, :3], tray[-1, :3] + [0, 0, 0.055], atol=0.015)
        assert block[:, 2].max() > 0.2 and np.abs(np.diff(block[:, 3:], axis=0)).max() < 0.2
        # An action is what the next state should be; the arm is in motion, so it is not the present one.
        assert np.abs(action[:-1, :7] - state[1:, :7]).max() < 0.005 < np.abs(action - state)[:, :7].max() / 4
        assert [step for step in np.diff(action[:, 7]) if step] == [1, -1]
        assert state[:, 7].max() == pytest.approx(1 - 0.03 / 0.08, abs=0.05)  # stalled on the block
        starts.append(block[0, :2])
    assert np.ptp(starts, axis=0).max() > 0.005


def test_our_reader_gives_the_episodes_back(made, panda):
    takes = cml.read_demonstrations(made, panda)
    states = parquet.read_table(made / "data/chunk-000/file-000.parquet")["observation.state"].to_pylist()
    np.testing.assert_array_equal(np.vstack([take.positions for take in takes]), np.array(states)[:, :7])
    assert [[event.closes for event in take.gripper] for take in takes] == [[True, False]] * 2


def test_it_shows_progress_says_what_was_dropped_and_is_marked_as_generated(made, first_run):
    record = meta(made, "generated.json")
    (dropped, *_) = record["dropped"]
    assert f"{dropped['cause']}: {dropped['reason']}" in first_run.output and "2/2" in first_run.output
    assert record["generated"] is True and "- generated" in (made / "README.md").read_text()
    assert sorted(path.name for path in made.iterdir()) == ["README.md", "data", "meta"]


def test_two_workers_that_are_killed_go_on_to_the_same_dataset(task, made, tmp_path):
    out = tmp_path / "out"
    arguments = ["generate", task, "--out", out, *OPTIONS, "--workers", 2]
    with subprocess.Popen(
        [sys.executable, "-m", "cml_robot", *map(str, arguments)], start_new_session=True
    ) as process:
        try:
            while process.poll() is None and not has_episode(out):
                time.sleep(0.01)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    assert process.returncode == -signal.SIGKILL and not (out / "meta").exists()

    kept = contents(out)
    refused = generate(task, out, *OPTIONS, "--turn", 0.1)
    assert refused.exit_code == 2 and "turn 1.5, not 0.1" in refused.output
    refused = generate(write_task(tmp_path, speed=2), out, *OPTIONS)
    assert refused.exit_code == 2 and "another task" in refused.output
    assert {key: value for key, value in contents(out).items() if key.name != "lock"}.items() <= kept.items()

    assert "Going on after" in generate(task, out, *OPTIONS).output
    assert contents(out) == contents(made)


def has_episode(out):
    return any(Outcome.from_bytes(path.read_bytes()).frames for path in out.glob(".generating/*.zip"))


def test_a_dask_cluster_gives_the_same_dataset(task, made, tmp_path):
    distributed = pytest.importorskip("distributed")
    local = {
        "host": "127.0.0.1",
        "protocol": "tcp://",
        "dashboard_address": "127.0.0.1:0",
        "processes": False,
    }
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster:
        result = generate(task, tmp_path / "out", *OPTIONS, "--scheduler", cluster.scheduler_address)
        assert sum(worker.state.executed_count for worker in cluster.workers.values()) > 2
    assert result.exit_code == 0, result.output
    assert contents(tmp_path / "out") == contents(made)


def test_a_finished_dataset_is_never_written_again(task, made):
    before = contents(made)
    again = generate(task, made, *OPTIONS)
    assert again.exit_code == 0 and "complete already" in again.output
    other = generate(task, made, *OPTIONS, "--seed", 99)
    assert other.exit_code == 2 and "not 99" in other.output
    assert contents(made) == before


@pytest.mark.parametrize("name", ["notes.txt", "meta/generated.json"])
def test_a_folder_of_the_users_is_left_alone(task, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("[]")
    result = generate(task, tmp_path)
    assert result.exit_code == 2 and "name a new folder" in result.output
    assert contents(tmp_path) == {Path(name): b"[]"}


def test_a_second_command_cannot_share_the_folder(task, tmp_path):
    (tmp_path / ".generating").mkdir()
    with FileLock(str(tmp_path / ".generating/lock")):
        assert "is writing there" in generate(task, tmp_path).output


def test_a_file_in_the_way_stops_the_last_step_which_then_goes_on(
    task, tmp_path, monkeypatch, made_up_outcomes
):
    write = dataset.write
    monkeypatch.setattr(
        dataset, "write", lambda *given: (write(*given), (tmp_path / "README.md").write_text("mine"))
    )
    assert "README.md is in the way" in generate(task, tmp_path, "--layouts", 5).output
    assert (tmp_path / "README.md").read_text() == "mine"
    (tmp_path / "README.md").unlink()
    result = generate(task, tmp_path, "--layouts", 5)
    assert (
        result.exit_code == 0
        and "2  failed in simulation: the gripper dropped block at 1.00 s" in result.output
    )
    assert [entry["layout"] for entry in meta(tmp_path, "generated.json")["episodes"]] == [0, 2, 4]


def test_too_few_episodes_are_written_and_refused(task, tmp_path, made_up_outcomes):
    result = generate(task, tmp_path, "--layouts", 4, "--episodes", 3)
    assert result.exit_code == 3 and "only 2 of the 3" in result.output
    assert meta(tmp_path, "info.json")["total_episodes"] == 2


def test_a_job_that_fails_in_simulation_gives_no_dataset(tmp_path):
    block, tray = yaml.safe_load(PICK.read_text())["objects"]
    result = generate(
        write_task(tmp_path, objects=[block | {"mass": 30}, tray]), tmp_path / "out", "--layouts", 1
    )
    assert result.exit_code == 3 and "failed in simulation" in result.output
    assert not list((tmp_path / "out").iterdir())


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"objects": None, "taught_objects": None}, [], "no 'objects'"),
        ({"taught_objects": None}, [], "give 'taught_objects'"),
        ({"objects": yaml.safe_load(PICK.read_text())["taught_objects"]}, [], "block, which has no shape"),
        ({}, ["--vary", "blok", 0, 0], "there is no object 'blok'"),
        ({}, ["--turn", 30], "--turn"),
        ({}, ["--shift", "nan"], "not a number"),
        ({}, ["--layouts", 2, "--episodes", 3], "cannot come from"),
    ],
)
def test_bad_input_is_named(tmp_path, changes, options, message):
    result = generate(write_task(tmp_path, **changes), tmp_path / "out", *options)
    assert result.exit_code == 2 and message in result.output


def test_a_skill_is_generated_among_the_given_objects(tmp_path):
    assert "no such skill" in generate("pick", tmp_path / "out").output
    invoke("teach", "pick", PICK.parent / "pick/1.csv", "--objects", PICK.parent / "pick/objects.yaml")
    assert "cml-robot learn pick" in generate("pick", tmp_path / "out").output
    invoke("learn", "pick", "--steps", 0)
    assert "no shape" in generate("pick", tmp_path / "out").output
    scene = {key: yaml.safe_load(PICK.read_text())[key] for key in ("objects", "obstacles")}
    (tmp_path / "scene.yaml").write_text(yaml.safe_dump(scene))
    result = generate("pick", tmp_path / "out", "--objects", tmp_path / "scene.yaml", "--layouts", 1)
    assert result.exit_code == 0, result.output
    assert parquet.read_table(tmp_path / "out/meta/tasks.parquet")["task"].to_pylist() == ["pick"]


def test_an_unfinished_folder_of_version_1_is_read(tmp_path):
    shutil.copytree(FIXTURES / "generating-1", tmp_path / ".generating")
    (tmp_path / ".generating/0000002.zip").write_bytes(b"damaged")
    with claimed(tmp_path, json.loads((FIXTURES / "generating-1/run.json").read_text())["run"]) as workspace:
        dropped, episode = workspace.outcomes()
    assert episode.frames["action"].shape[1] == 8 and episode.clearance >= 0.01
    assert dropped.dropped and dropped.reason and not dropped.frames
