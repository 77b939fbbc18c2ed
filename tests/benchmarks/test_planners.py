"""Planners in other processes, and the judging of their answers."""

from xml.etree import ElementTree

import numpy as np
import pytest

import cml_robot as cml
from benchmarks.arm import speed
from benchmarks.arm.referee import referee_for
from benchmarks.mbm.problems import straight_take
from benchmarks.planners.attempts import Attempt, attempt_all, judged, path_of
from benchmarks.planners.problem import Problem
from benchmarks.planners.process import CHECKOUT, SERVERS, PlannerProcess, ServerFailed, start_cml
from benchmarks.planners.urdf import write_urdf
from benchmarks.results import Results

NOISY_SERVER = f"""
import sys
print("a library's banner")
sys.path.insert(0, {str(SERVERS)!r})
from serving import serve
serve(lambda setup: lambda problem: print("noise") or {{"product": setup["factor"] * problem["number"]}})
"""


@pytest.fixture(scope="module")
def swing(panda):
    """A swing of the first joint, with a ball in the hand's way and another far off."""
    turn = 0.8 * np.eye(7)[0]
    start = panda.home - turn
    goal = panda.home + turn
    balls = [cml.Sphere((0, 0, 3), 0.1), cml.Sphere(panda.tool_pose(panda.home)[:3, 3], 0.04, name="near")]
    return Problem("swing", [straight_take(panda.joint_names, start, goal)], start, goal, balls, 0.01)


@pytest.fixture(scope="module")
def ours():
    with start_cml(CHECKOUT, "panda") as process:
        yield process


def test_what_a_server_prints_is_no_answer_and_its_last_words_are_quoted(tmp_path):
    script = tmp_path / "noisy.py"
    script.write_text(NOISY_SERVER)
    with PlannerProcess(script, {"factor": 3}) as process:
        assert process.ask({"number": 2}) == {"product": 6}
        with pytest.raises(ServerFailed, match="KeyError: 'number'"):
            process.ask({})


def test_a_missing_interpreter_is_named(tmp_path):
    with pytest.raises(ServerFailed, match="nowhere did not start"):
        PlannerProcess(SERVERS / "serve_vamp.py", {}, tmp_path / "nowhere")


def test_a_folder_without_the_package_is_no_baseline(tmp_path):
    """Python would fall back on the installed package, and that would be compared with itself."""
    with pytest.raises(ServerFailed, match="cml_robot"):
        start_cml(tmp_path, "panda")


def test_a_checkout_plans_round_the_ball(ours, swing):
    (attempt,) = attempt_all({"ours": ours}, [swing], {"ours": referee_for("panda")})["ours"]
    assert attempt.solved and attempt.fault is None
    assert attempt.length > 1.6 and attempt.seconds > 0


@pytest.mark.skipif(not hasattr(cml, "Planner"), reason="there is no cml.Planner")
def test_a_checkout_plans_again(ours, swing):
    attempt = speed.plan_again(ours, swing, referee_for("panda"))
    assert attempt.solved and attempt.fault is None


def test_a_certificate_for_the_straight_line_is_false(swing):
    rest = np.zeros((2, 7))
    ends = [swing.start, swing.goal]
    trajectory = {"times": [0, 2], "positions": ends, "velocities": rest, "accelerations": rest}
    answer = {"seconds": 1.0, "trajectory": trajectory, "clearance": 0.01}
    attempt = judged(answer, swing, referee_for("panda"))
    assert "obstacle" in attempt.fault
    assert attempt.length == pytest.approx(1.6)
    assert np.allclose(path_of(answer)[[0, -1]], ends)


def test_a_path_must_reach_the_goal(swing):
    answer = {"seconds": 1.0, "path": [swing.start, swing.start]}
    assert "goal" in judged(answer, swing, referee_for("panda")).fault


def test_only_the_named_obstacle_moves_and_always_the_same_way(swing):
    first, second = (speed.with_obstacle_moved(swing, "near", referee_for("panda")) for _ in range(2))
    shift = np.subtract(first.obstacles[1].position, swing.obstacles[1].position)
    assert np.linalg.norm(shift) == pytest.approx(0.02)
    assert first.obstacles[0] == swing.obstacles[0]
    assert first.obstacles == second.obstacles


@pytest.mark.parametrize(("refusals", "met"), [(1, True), (2, False)])
def test_quick_refusals_do_not_meet_the_target_for_planning_again(tmp_path, swing, refusals, met):
    results = Results(tmp_path, tmp_path, quick=False)
    again = [Attempt(0.001, refusal="no")] * refusals + [Attempt(0.05, length=1.0)] * (3 - refusals)
    speed.report_replanning(results, [swing] * 3, again, [Attempt(1.0, length=1.0)] * 3)
    assert results.all_met == met


def test_a_peer_gets_the_same_arm_with_its_fingers_fixed(panda, tmp_path):
    root = ElementTree.parse(write_urdf(panda, tmp_path, convex=False)).getroot()
    joints = {joint.get("name"): joint for joint in root.findall("joint")}
    moving = [name for name, joint in joints.items() if joint.get("type") != "fixed"]
    assert tuple(moving) == panda.joint_names
    assert [float(joints[name].find("limit").get("upper")) for name in moving] == list(panda.limits.upper)
    origins = [joints[f"panda_finger_joint{number}"].find("origin").get("xyz") for number in (1, 2)]
    assert [float(origin.split()[1]) for origin in origins] == [0.04, -0.04]
    assert all((tmp_path / mesh.get("filename")).is_file() for mesh in root.iter("mesh"))
