"""Planned jobs in physics."""

import json
from dataclasses import replace

import numpy as np
import pytest
import yaml
from click.testing import CliRunner

import cml_robot as cml
from benchmarks.jobs import physics
from benchmarks.results import Results
from cml_robot.cli.plan import plan as plan_command
from cml_robot.util.assets import asset_path

EXAMPLE = asset_path("sim/tasks/pick.yaml")
ON_THE_TRAY = (0.56, -0.24, 0.11)


@pytest.fixture(scope="module")
def pick():
    return cml.plan(cml.read_task(EXAMPLE))


def simulate_file(path, out):
    result = CliRunner().invoke(plan_command, [str(path), "--out", str(out), "--simulate"])
    return result, json.loads((out / "report.json").read_text())


def test_the_command_says_where_the_block_ended(tmp_path):
    result, report = simulate_file(EXAMPLE, tmp_path)
    assert result.exit_code == 0
    assert "block ended at [0.56" in result.output
    executed = report["executed"]
    assert executed["objects"]["block"]["position"] == pytest.approx(ON_THE_TRAY, abs=0.002)
    assert np.abs(executed["objects"]["tray"]["orientation"]) == pytest.approx([0, 0, 0, 1], abs=0.01)
    assert executed["collisions"] == 0
    # The block passes the divider nearer than any link does.
    assert executed["min_clearance_m"] == pytest.approx(report["clearance_m"], abs=0.003)


def test_the_command_refuses_a_job_whose_block_is_too_heavy(tmp_path):
    task = yaml.safe_load(EXAMPLE.read_text())
    task["demonstrations"] = [str(EXAMPLE.parent / name) for name in task["demonstrations"]]
    task["objects"][0]["mass"] = 8
    (tmp_path / "heavy.yaml").write_text(yaml.safe_dump(task))
    result, report = simulate_file(tmp_path / "heavy.yaml", tmp_path)
    assert isinstance(result.exception, cml.PlanningError)
    assert report["status"] == "refused" and "the gripper dropped block" in report["reason"]
    assert report["executed"]["objects"]["block"]["position"][1] > 0
    assert "the gripper dropped block" in (tmp_path / "report.html").read_text()
    assert not (tmp_path / "trajectory.json").exists()


def test_a_block_that_has_moved_since_is_missed(panda, pick):
    *others, block, tray = pick.scene.obstacles
    moved = replace(block, position=np.add(block.position, [0, 0.12, 0]))
    with cml.Simulator(panda, [*others, moved, tray]) as simulator:
        run = simulator.execute(pick)
    assert run.failure == f"the gripper closed on air at {pick.gripper[0].at:.2f} s, and missed block"
    assert run.objects["block"].position == pytest.approx(moved.position, abs=0.001)


def test_a_carried_block_that_hits_an_obstacle_is_a_collision(panda, pick):
    table, divider = pick.scene.fixed_obstacles
    taller = replace(divider, position=np.add(divider.position, [0, 0, 0.03]))
    with cml.Simulator(panda, [table, taller]) as simulator:
        run = simulator.execute(pick)
    assert run.failure.startswith("block hit divider")
    assert run.collisions > 0 and run.min_clearance <= 0


def test_a_job_leaves_no_trace_in_the_simulator(panda, pick, example_plan):
    with cml.Simulator(panda) as simulator:
        before = simulator.execute(example_plan)
        assert simulator.execute(pick).failure is None
        after = simulator.execute(example_plan)
    assert (after.objects, after.failure) == ({}, None)
    assert after.positions == pytest.approx(before.positions, abs=1e-6)
    assert after.clearances == pytest.approx(before.clearances, abs=1e-6)


def test_the_benchmark_counts_refusals_and_misplaced_items(tmp_path, panda, pick):
    shown = physics.plan_file(EXAMPLE)
    assert shown.place[:3, 3] == pytest.approx(ON_THE_TRAY, abs=0.001)
    elsewhere = shown.place.copy()
    elsewhere[0, 3] += 0.02
    results = Results(tmp_path, tmp_path, quick=True)
    jobs = [replace(shown, place=elsewhere), physics.PlannedJob("refused", panda, None)]
    misplaced, refused = physics.report(results, jobs)
    assert misplaced.failure is None and misplaced.distance == pytest.approx(0.02, abs=0.002)
    assert not (misplaced.succeeded or refused.succeeded or results.all_met)
