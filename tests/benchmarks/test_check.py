"""A target that was not measured is not met."""

import sys

import pytest
from click.testing import CliRunner

from benchmarks import arm, faults, teaching
from benchmarks.__main__ import main
from benchmarks.results import MissingInput


@pytest.fixture
def run(tmp_path):
    def run(name, *options):
        arguments = [name, "--quick", "--data", str(tmp_path / "data"), "--out", str(tmp_path), *options]
        return CliRunner().invoke(main, arguments, catch_exceptions=False)

    return run


@pytest.mark.parametrize("name", ["letters", "mbm", "risk", "skills", "robust-few-shot"])
@pytest.mark.parametrize("folders", [[], ["letters", "panda/pick-banana-short"]])
def test_missing_data_fails_the_check(run, tmp_path, name, folders):
    for folder in folders:
        (tmp_path / "data" / folder).mkdir(parents=True)
    result = run(name, "--check")
    assert result.exit_code == 1 and "NOT MEASURED" in result.output
    assert "NOT MEASURED" in (tmp_path / name / "results.md").read_text()
    assert run(name).exit_code == 0


@pytest.mark.parametrize(("name", "peer"), [("arm", "ompl"), ("recording", "rclpy"), ("faults", "rclpy")])
def test_a_missing_peer_fails_the_check(run, monkeypatch, name, peer):
    monkeypatch.setitem(sys.modules, peer, None)
    result = run(name, "--check")
    assert result.exit_code == 1 and "NOT MEASURED" in result.output


def test_the_faults_by_action_are_not_measured_without_control_msgs(run, monkeypatch):
    pytest.importorskip("rclpy")
    monkeypatch.setitem(sys.modules, "control_msgs", None)
    monkeypatch.setattr(faults, "_measure", lambda results, _: results.target("by topic", "enough", True))
    result = run("faults", "--check")
    assert result.exit_code == 1 and "NOT MEASURED" in result.output and "Met: by topic" in result.output


def test_one_skipped_part_fails_the_check(run, monkeypatch):
    def measured(results):
        results.target("a part", "enough", True)

    def skipped(results):
        raise MissingInput("there are no task files")

    monkeypatch.setattr(arm, "_parts", lambda: {"skipped": skipped, "measured": measured})
    result = run("arm", "--check")
    assert result.exit_code == 1 and "NOT MEASURED" in result.output and "Met: a part" in result.output


@pytest.mark.parametrize(("verdicts", "status"), [([], 1), ([True], 0), ([False, True], 1)])
def test_the_check_needs_targets_and_all_of_them_met(run, monkeypatch, verdicts, status):
    monkeypatch.setattr(teaching, "run", lambda results: [results.target("a", "b", met) for met in verdicts])
    assert run("teaching", "--check").exit_code == status
