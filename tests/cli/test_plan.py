import json
import math
import subprocess
import sys

import pytest
import yaml
from click.testing import CliRunner

from cml_robot.cli.main import main
from cml_robot.motion.trajectory import Trajectory
from cml_robot.safety.certificate import certify
from cml_robot.simulation.simulator import Execution, Simulator
from cml_robot.store import Store
from cml_robot.util.assets import asset_path

EXAMPLE = asset_path("sim/tasks/letter.yaml")


@pytest.fixture
def out(tmp_path):
    """A folder that an earlier run has used."""
    (tmp_path / "out").mkdir()
    for name in ("trajectory.json", "report.json", "report.html"):
        (tmp_path / "out" / name).write_text("old")
    return tmp_path / "out"


def plan(*arguments):
    return CliRunner().invoke(main, ["plan", *map(str, arguments)], catch_exceptions=False)


def changed_example(folder, **changes):
    task = yaml.safe_load(EXAMPLE.read_text())
    task["demonstrations"] = [str(EXAMPLE.parent / name) for name in task["demonstrations"]]
    (folder / "task.yaml").write_text(yaml.safe_dump({**task, **changes}))
    return folder / "task.yaml"


def report(out):
    return json.loads((out / "report.json").read_text())


def test_certified_plan_is_written_and_simulated(out, example_task):
    result = plan(EXAMPLE, "--out", out, "--simulate")
    assert result.exit_code == 0, result.output
    summary = report(out)
    trajectory = Trajectory.from_dict(json.loads((out / "trajectory.json").read_text()))
    assert certify(example_task.robot, trajectory, example_task.scene).clearance >= 0.01
    assert not trajectory.velocities[[0, -1]].any() and not trajectory.accelerations[[0, -1]].any()
    assert summary["status"] == "certified" and summary["clearance_m"] >= 0.01
    assert summary["reference_seconds"] > 0 and summary["plan_seconds"] > 0
    assert summary["executed"]["collisions"] == 0
    assert summary["executed"]["min_clearance_m"] > summary["clearance_m"] - 0.002
    assert "Certified" in (out / "report.html").read_text(encoding="utf-8")


def test_quoted_numbers_give_the_same_plan(tmp_path, out, example_plan):
    def quoted(value):
        if isinstance(value, dict):
            return {key: quoted(item) for key, item in value.items()}
        return [quoted(item) for item in value] if isinstance(value, list) else str(value)

    path = example_plan.trajectory.positions
    numbers = {
        "obstacles": yaml.safe_load(EXAMPLE.read_text())["obstacles"],
        "start": {"joints": path[0].tolist()},
        "goal": {"joints": path[-1].tolist()},
        "via": [{"joints": path[len(path) // 2].tolist(), "phase": 0.5}],
        "clearance": 0.01,
        "speed": 1.5,
        "upright": 1.0,
        "risk": 0.02,
    }
    trajectories = []
    for keys in (numbers, quoted(numbers)):
        result = plan(changed_example(tmp_path, **keys), "--out", out)
        assert result.exit_code == 0, result.output
        trajectories.append((out / "trajectory.json").read_text())
    assert trajectories[0] == trajectories[1]


def test_a_refusal_draws_the_fingers_whole_travel(tmp_path, out, panda):
    header, *rows = (EXAMPLE.parent / "letter/1.csv").read_text().splitlines()
    with_presses = [f"{header},grip_presses", *(f"{row},{int(index > 60)}" for index, row in enumerate(rows))]
    (tmp_path / "take.csv").write_text("\n".join(with_presses))
    grasp = panda.tool_pose([float(cell) for cell in rows[61].split(",")[1:8]])[:3, 3]
    pea = {"name": "pea", "shape": "sphere", "radius": 0.005, "position": grasp.tolist()}
    result = plan(changed_example(tmp_path, demonstrations=["take.csv"], obstacles=[pea]), "--out", out)
    assert result.exit_code == 3 and "pea at the place of gripper event 1 (closing)" in report(out)["reason"]
    page = (out / "report.html").read_text(encoding="utf-8")
    assert panda.with_moving_gripper().fingerprint in page and panda.fingerprint not in page


def test_the_reports_show_the_risk_bound(tmp_path, out):
    (ball,) = yaml.safe_load(EXAMPLE.read_text())["obstacles"]
    result = plan(
        changed_example(tmp_path, obstacles=[ball | {"position_std": 0.007}], risk=0.05), "--out", out
    )
    assert result.exit_code == 0, result.output
    risk = report(out)["risk"]
    assert 0 < risk["collisions"] / risk["scenes"] < risk["bound"] <= risk["allowed"] == 0.05
    for text in (result.output, (out / "report.html").read_text(encoding="utf-8")):
        assert f"the collision risk is at most {math.ceil(1e4 * risk['bound']) / 100:g}%" in text


def test_refusal_exits_3_with_reports_and_no_trajectory(tmp_path, out):
    crate = {"name": "crate", "shape": "box", "size": [0.2, 0.2, 0.2], "position": [0, 0, 0.3]}
    result = plan(changed_example(tmp_path, obstacles=[crate]), "--out", out)
    assert result.exit_code == 3
    assert "crate" in result.output and "crate" in report(out)["reason"]
    assert report(out)["status"] == "refused"
    assert sorted(path.name for path in out.iterdir()) == ["report.html", "report.json"]


def test_contact_in_simulation_withholds_the_trajectory(out, monkeypatch):
    execute = Simulator.execute

    def hit(simulator, plan):
        execution = execute(simulator, plan)
        return Execution(0.0, 1, execution.times, execution.positions)

    monkeypatch.setattr(Simulator, "execute", hit)
    assert plan(EXAMPLE, "--out", out, "--simulate").exit_code == 3
    assert report(out)["status"] == "refused"
    assert not (out / "trajectory.json").exists()


@pytest.mark.parametrize("arguments", [["missing.yaml"], [], [EXAMPLE, "--simlate"], [EXAMPLE, "extra"]])
def test_bad_input_exits_2_and_leaves_nothing_old(out, arguments):
    assert plan(*arguments, "--out", out).exit_code == 2
    assert not list(out.iterdir())


def test_help_removes_nothing(out):
    assert plan("--out", out, "--help").exit_code == 0
    assert (out / "trajectory.json").exists()


def test_an_output_folder_that_cannot_be_made(out):
    result = plan(EXAMPLE, "--out", out / "report.json" / "deeper")
    assert result.exit_code == 2 and "cannot be written" in result.output


def test_a_stored_prior_is_used_and_compared(tmp_path, out, example_priors):
    Store().save_prior("write", example_priors[1])
    result = plan(changed_example(tmp_path, skill="write"), "--out", out)
    assert result.exit_code == 0, result.output
    assert report(out)["prior_used"]
    assert "with it and" in (out / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "absent"),
    [
        (["--help"], ["numpy", "rclpy", "yaml"]),
        (
            ["plan", str(EXAMPLE), "--out", "new/out"],
            ["rclpy", "matplotlib", "sklearn", "trimesh", "bs4", "filelock"],
        ),
    ],
)
def test_commands_import_only_what_they_need(tmp_path, arguments, absent):
    code = f"import runpy, sys; sys.modules.update(dict.fromkeys({absent})); "
    code += "runpy.run_module('cml_robot', run_name='__main__')"
    done = subprocess.run(
        [sys.executable, "-c", code, *arguments], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout
