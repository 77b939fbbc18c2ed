import importlib.util
import json
import os
import re
import shutil
import signal

import pytest

from tests.ros.workspace import colcon_build

HAS_ROS = shutil.which("ros2") and shutil.which("colcon") and importlib.util.find_spec("launch_ros")


def check_finished(demo, rounds):
    assert demo.process.wait(300) == 0, demo.output
    assert not demo.nodes()
    assert not re.search("Traceback|process has died|Warning: ", demo.output), demo.output
    line = r"Round \d/\d: error .* with the prior.* without; planned in .* s; .* certified, .* measured"
    assert len(re.findall(line, demo.output)) == rounds, demo.output
    report = json.loads((demo.folder / "the report" / "report.json").read_text())
    assert report["status"] == "certified" and report["clearance_m"] >= 0.01
    assert report["executed"]["collisions"] == 0
    assert 0.005 < report["executed"]["min_clearance_m"] < 0.1
    assert [round_["error_m"] < 0.03 for round_ in report["rounds"]] == [True] * rounds
    assert "writes the letter A" in (demo.folder / "the report" / "report.html").read_text()
    assert not (demo.folder / "store").exists()
    return report


def test_the_demo_writes_letters_learns_and_reports(start):
    report = check_finished(
        start("cml-robot", "demo", "--headless", "--rounds", "2", "--out", "the report"), 2
    )
    assert report["rounds"][-1]["error_without_prior_m"] > 0


def test_the_pick_demo_puts_the_block_on_the_tray_from_one_take_and_then_from_the_prior(start):
    demo = start("cml-robot", "demo", "--scenario", "pick", "--headless", "--rounds", "2", "--out", "out")
    assert demo.process.wait(300) == 0, demo.output
    assert not re.search("Traceback|Warning: ", demo.output), demo.output
    sources = re.findall(
        r"Round \d/2: the block ended at .* s from (one demonstration|the prior)", demo.output
    )
    assert sources == ["one demonstration", "the prior"], demo.output
    rounds = json.loads((demo.folder / "out" / "report.json").read_text())["rounds"]
    ends = [round_["executed"]["objects"] for round_ in rounds]
    for end in ends:
        x, y, z = end["tray"]["position"]
        assert end["block"]["position"] == pytest.approx([x, y, z + 0.055], abs=0.005)
    assert ends[0]["tray"]["position"] != pytest.approx(ends[1]["tray"]["position"], abs=0.01)


@pytest.mark.skipif(not HAS_ROS, reason="needs ros2, colcon and launch_ros")
def test_the_launch_file_runs_after_colcon_build(start, tmp_path):
    colcon_build(tmp_path)
    script = '. install/local_setup.sh && exec ros2 launch cml_robot demo.launch.py "$@"'
    arguments = ["headless:=true", "rounds:=1", "out:=the report"]
    check_finished(start("bash", "-c", script, "bash", *arguments, folder=tmp_path), 1)


def test_ctrl_c_during_start_up_is_quiet(start):
    demo = start("cml-robot", "demo", "--headless")
    demo.wait_for(lambda: len(demo.nodes()) == 6)
    os.killpg(demo.process.pid, signal.SIGINT)
    assert demo.process.wait(20) == 0
    assert not demo.nodes()
    assert "Traceback" not in demo.output
