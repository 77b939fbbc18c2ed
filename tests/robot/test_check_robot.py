"""`cml-robot check-robot`."""

import re
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from matplotlib.image import imread

import cml_robot as cml
from cml_robot.cli.main import main
from tests.robot.building import box, link

MIXED = Path(__file__).parents[1] / "fixtures/robots/mixed.urdf"


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def check(*words):
    return CliRunner().invoke(main, ["check-robot", *map(str, words)], catch_exceptions=False)


def red_pixels(file):
    red, green, blue = np.moveaxis(imread(file)[:, :1000, :3], 2, 0)  # left of the legend
    return int(((red > 0.4) & (green < 0.15) & (blue < 0.15)).sum())


def test_it_describes_draws_and_writes_a_profile_whose_comments_work():
    Path("mixed.yaml").write_text("mine")
    result = check(MIXED)
    assert result.exit_code == 0
    assert re.search(r"^turn +continuous +-inf +inf ", result.output, re.MULTILINE)
    assert "Tool: tcp" in result.output and "Gripper: 2 fingers; grip is open" in result.output
    assert "outside the collision body" not in result.output
    assert red_pixels("mixed-body.png") < 1000  # the tool's x axis
    assert Path("mixed.yaml").read_text() == "mine"

    robot = cml.Robot.load(MIXED)
    assert cml.Robot.load("mixed-2.yaml").fingerprint == robot.fingerprint
    Path("all.yaml").write_text(
        re.sub(r"^# (?![A-Z])", "", Path("mixed-2.yaml").read_text(), flags=re.MULTILINE)
    )
    edited = cml.Robot.load("all.yaml")
    assert edited.profile.held_joints == robot.held_joints
    np.testing.assert_allclose(edited.limits.rates, robot.limits.rates, rtol=1e-3)


def test_it_shows_what_the_body_leaves_out_and_offers_visual_geometry():
    picture = box("$(arg size) 0.1 0.1").replace("collision", "visual")
    links = link("arm", "base", "0 0 0.2", box("0.1 0.1 0.1") + picture, "0 0 1")
    links += link("_hand$^a^$b", "arm", "0 0 0.2", picture, "0 1 0")
    Path("r.urdf.xacro").write_text(f'<robot name="r"><link name="base"/>{links}</robot>')
    result = check("r.urdf.xacro", "size:=0.3", "--out", "made")
    assert result.exit_code == 2
    assert "arm by 99 mm" in result.output and "collision_from_visual" in result.output
    assert red_pixels("made/r-body.png") > 10_000
    robot = cml.Robot.load("made/r.yaml")
    assert not robot.missing_geometry
    assert np.ptp(robot.hulls[1].vertices[:, 0]) == pytest.approx(0.3)


def test_a_robot_that_needs_a_profile_to_load_gets_one():
    Path("lost.urdf").write_text(
        MIXED.read_text().replace('sphere radius="0.03"', 'mesh filename="package://p/a.stl"')
    )
    result = check("lost.urdf")
    assert result.exit_code == 2 and "cannot find package://p/a.stl" in result.output
    assert "urdf: lost.urdf" in Path("lost.yaml").read_text()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["nothing.urdf"], "neither a file"),
        ([MIXED, "size=1"], "NAME:=VALUE"),
        ([MIXED, "size:=1"], "takes no xacro arguments"),
        (["panda", "size:=1"], "xacro_args"),
    ],
)
def test_bad_input_writes_nothing(words, message):
    result = check(*words)
    assert result.exit_code == 2 and message in result.output
    assert not list(Path().iterdir())
