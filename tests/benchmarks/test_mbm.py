"""The MotionBenchMaker benchmark, on a folder of the same layout that holds the shipped Panda."""

import json
import shutil

import numpy as np
import pytest
from click.testing import CliRunner

from benchmarks.__main__ import main
from benchmarks.mbm import report
from benchmarks.mbm.problems import read_problems, scene_of
from benchmarks.planners.attempts import Attempt
from benchmarks.results import Results
from cml_robot.util.assets import asset_path


@pytest.fixture
def problems_file(tmp_path, panda):
    folder = tmp_path / "data/mbm/panda"
    folder.mkdir(parents=True)
    shutil.copy(asset_path("sim/robots/panda.yaml"), folder / "profile.yaml")
    turn = 0.8 * np.eye(7)[0]
    position = panda.tool_pose(panda.home)[:3, 3].tolist()
    can = {"name": "can", "shape": "cylinder", "position": position, "radius": 0.03, "height": 0.1}
    problem = {
        "start": (panda.home - turn).tolist(),
        "goal": (panda.home + turn).tolist(),
        "obstacles": [can],
    }
    file = folder / "problems.json"
    file.write_text(json.dumps([{"scene": "table_pick", "index": index, **problem} for index in range(4)]))
    return file


@pytest.fixture
def run(tmp_path, problems_file):
    def run(*options):
        arguments = ["mbm", "--data", str(tmp_path / "data"), "--out", str(tmp_path), "--check", *options]
        return CliRunner().invoke(main, arguments, catch_exceptions=False)

    return run


def test_a_problem_is_shown_as_a_straight_line(problems_file, panda):
    first, second = read_problems(problems_file, panda.joint_names, every=2)
    assert (second.name, scene_of(second), second.clearance) == ("table_pick 2", "table_pick", 0)
    steps = np.linalg.norm(np.diff(first.takes[0].positions, axis=0), axis=1)
    assert steps.sum() == pytest.approx(np.linalg.norm(first.goal - first.start))


def test_a_run_goes_on_without_a_broken_peer_and_fails_the_check_without_a_baseline(run, tmp_path):
    result = run(
        "--parts", "panda", "--every", "2", "--methods", "ours,vamp", "--vamp", str(tmp_path / "none")
    )
    assert "none did not start" in result.output
    assert "Met: panda: at least 99% solved. Measured: 2 of 2" in result.output
    assert "Met: panda: no false certificate" in result.output
    assert result.exit_code == 1 and "name one with --baseline" in result.output
    assert len((tmp_path / "mbm/panda.csv").read_text().splitlines()) == 3


def test_an_unknown_method_is_refused_with_the_choices(run):
    result = run("--methods", "ours,ompl")
    assert result.exit_code == 2 and "there is no 'ompl'" in result.output and "mplib" in result.output


@pytest.mark.parametrize(
    ("last", "missed"),
    [
        (Attempt(0.1, 4.7), None),
        (Attempt(0.1, refusal="no"), "99% solved"),
        (Attempt(0.1, 4.7, fault="touches"), "false certificate"),
        (Attempt(0.1, 5.7), "no longer than"),
        (Attempt(0.9, 4.7), "95th percentile"),
    ],
)
def test_each_target_can_be_missed_alone(tmp_path, problems_file, panda, last, missed):
    results = Results(tmp_path / "out", tmp_path, quick=False)
    problems = read_problems(problems_file, panda.joint_names)
    attempts = {"ours": [Attempt(0.1, 4.7)] * 3 + [last], "baseline": [Attempt(1.0, 4.7)] * 4}
    report.tables(results, "panda", problems, attempts, ["ours"])
    report.targets(results, "panda", problems, attempts, complete=True)
    lines = (results.folder / "results.md").read_text().splitlines()
    assert [missed in line for line in lines if line.startswith("MISSED")] == ([True] if missed else [])
