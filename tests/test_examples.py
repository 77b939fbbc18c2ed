"""The scripts in examples/ run where `cml-robot examples` puts them. tests/ros runs those that need the nodes."""

import ast
import runpy
from pathlib import Path

import pytest
from click.testing import CliRunner

import cml_robot as cml
from cml_robot.cli.main import main

CHECKOUT = Path(__file__).parents[1]
SCRIPTS = sorted((CHECKOUT / "examples").glob("*.py"))


@pytest.fixture(scope="module")
def copied(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cell")
    assert CliRunner().invoke(main, ["examples", str(folder)]).exit_code == 0
    return folder


@pytest.fixture
def run(copied):
    return lambda name: runpy.run_path(str(copied / "examples" / f"{name}.py"))


def test_a_copy_is_never_overwritten(copied):
    result = CliRunner().invoke(main, ["examples", str(copied)])
    assert result.exit_code == 2 and "exists already" in result.output


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.name)
def test_a_script_is_listed_and_uses_only_public_names(script):
    assert f"`{script.name}`" in (CHECKOUT / "docs/tutorials/examples.md").read_text(encoding="utf-8")
    for node in ast.walk(ast.parse(script.read_bytes())):
        assert not (isinstance(node, ast.ImportFrom) and node.module.startswith("cml_robot"))
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "cml":
            assert node.attr in cml.__all__


def test_first_motion(run):
    measured = run("first_motion")["measured"]
    assert measured.collisions == 0 and 0.009 < measured.min_clearance < 0.02


def test_pick_and_place(run, capsys):
    run("pick_and_place")
    assert capsys.readouterr().out.count("to (0.56, -0.24): done") == 2


def test_sequence(run):
    assert run("sequence")["plan"].handled == ("block",) * 4


def test_point_cloud(run):
    assert 0.01 <= run("point_cloud")["plan"].certificate.clearance < 0.02


def test_uncertain_obstacle(run):
    assert 0 < run("uncertain_obstacle")["plan"].risk.bound <= 0.05


def test_learn_from_many_tasks(run):
    names = run("learn_from_many_tasks")
    heights = [
        names["top_height"](motion.positions) for motion in (names["plan"].trajectory, names["never_shown"])
    ]
    assert heights[0] == pytest.approx(heights[1], abs=0.01)
