"""`cml.Client` and `cml-robot run`, with the nodes of `cml-robot up`. The tests share the one graph."""

import re
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml

pytest.importorskip("rclpy")

from sensor_msgs.msg import JointState

import cml_robot as cml
from cml_robot.export.table import take_as_csv
from cml_robot.util.assets import asset_path
from tests.ros.using import joints

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture(scope="module")
def up(start, client):
    launcher = start("cml-robot", "up", "--headless", "--nodes", "executor,adaptation,fitter")
    client.states = client.collect(JointState, "/joint_states", 1)
    client.wait_for(lambda: len(client.events("ready")) == 4 or launcher.process.poll() is not None, 240)
    client.set("cml_executor", scene_timeout=5.0)  # no test is of the machine's speed
    client.set("cml_adaptation", budget=60.0)
    yield launcher
    assert "Traceback" not in launcher.output, launcher.output


@pytest.fixture(scope="module")
def connected(up, start):
    with cml.Client(domain_id=start.domain) as arm:
        yield arm


@pytest.fixture
def arm(connected, client):
    connected.set_scene(holding=[])
    client.forget_events()
    return connected


def swing(robot, start, turn=0.5, seconds=0.8):
    """A take in which the base turns towards the middle."""
    phase = np.linspace(0, 1, 60)
    travel = np.eye(7)[0] * (-turn if start[0] > 0 else turn)
    path = start + np.outer(phase**2 * (3 - 2 * phase), travel)
    return cml.Demonstration(robot.joint_names, seconds * phase, path)


def write_take(path, take):
    header = ",".join(["time", *take.joint_names])
    np.savetxt(path, np.c_[take.times, take.positions], delimiter=",", header=header, comments="")


def finished(command, status=0):
    assert command.process.wait(120) == status, command.output
    assert "Traceback" not in command.output
    return command.output


def test_the_public_names_need_no_ros():
    check = "import sys, cml_robot; cml_robot.Client; sys.exit('rclpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0


def test_nodes_that_are_not_there_are_named(up, start):
    lonely = cml.Client("elsewhere", timeout=0.2, domain_id=start.domain)
    with lonely, pytest.raises(cml.CmlError, match="no cml_executor answers in the namespace /elsewhere"):
        lonely.stop()
    with pytest.raises(cml.CmlError, match="closed"):
        lonely.stop()
    with pytest.raises(cml.InputError, match="not a ROS name"):
        cml.Client("2nd arm")


def test_a_skill_is_taught_planned_round_the_scene_and_run_with_progress(arm, client, panda):
    take = swing(panda, joints(client), turn=1.0, seconds=1.2)
    (stored,) = arm.teach("swing", take)
    assert (stored.skill, stored.task, stored.take) == ("swing", 1, 1)
    ball = cml.Sphere(panda.tool_pose(take.positions[30])[:3, 3] - [0, 0, 0.02], 0.03)
    arm.set_scene([ball])
    seen = []
    result = arm.run(arm.task("swing"), seen.append)
    assert joints(client) == pytest.approx(take.positions[-1], abs=0.01)
    assert 0.01 <= result.planned_clearance < 0.06 and result.executed_clearance > 0.005
    assert result.log.is_file()
    shares = [progress.share for progress in seen]
    assert shares and shares == sorted(shares) and shares[-1] <= 1


def test_errors_arrive_as_ours(arm, client, panda):
    here = joints(client)
    task = cml.Task(panda, cml.fit_reference([swing(panda, here)]))
    with pytest.raises(cml.PlanningError) as refusal:
        arm.plan(replace(task, obstacles=[cml.Sphere(panda.tool_pose(here)[:3, 3], 0.1, name="rock")]))
    assert refusal.value.obstacle == "rock" and refusal.value.link in panda.link_names
    with pytest.raises(cml.InputError, match="teach it first"):
        arm.task("unheard_of")
    with pytest.raises(cml.InputError, match="is not the nodes'"):
        iiwa = cml.Robot.load("iiwa")
        arm.plan(cml.Task(iiwa, cml.fit_reference([swing(iiwa, iiwa.home)])))
    plan = arm.plan(task)
    arm.enable(False)
    with pytest.raises(cml.ExecutionError, match="motion is off"):
        arm.execute(plan)
    arm.enable()


def test_the_warnings_of_a_take_are_given_once(arm, client, panda):
    here = joints(client)
    stored = arm.teach("odd", [swing(panda, here, turn) for turn in (0.5, 0.5, 0.5, 0.1)])
    stored += arm.teach("odd", swing(panda, here))
    assert sum("Take 4" in note for take in stored for note in take.notes) == 1
    assert "Take 4" in client.call("/cml/plan").message
    assert "Take 4" not in client.call("/cml/plan").message


def test_steps_are_stopped_and_resumed(arm, client, panda):
    out = swing(panda, joints(client), seconds=1.5)
    back = replace(out, positions=out.positions[::-1])
    steps = [cml.Task(panda, cml.fit_reference([take])) for take in (out, back)]
    with pytest.raises(cml.ExecutionError, match="the client asked for it"):
        arm.run(steps, lambda progress: progress.at > 0.3 and arm.stop())
    places = []
    arm.resume(lambda _: places.append(joints(client)[0]))
    assert np.abs(np.subtract(places, out.positions[-1, 0])).min() < 0.1
    assert joints(client) == pytest.approx(out.positions[0], abs=0.01)


def test_a_program_that_fails_while_it_watches_stops_the_arm(arm, client, panda):
    take = swing(panda, joints(client), turn=1.0, seconds=4.0)
    with pytest.raises(ZeroDivisionError):
        arm.run(cml.Task(panda, cml.fit_reference([take])), lambda _: 1 / 0)
    assert abs(joints(client)[0] - take.positions[-1, 0]) > 0.3
    assert np.abs(client.states[-1].velocity).max() < 0.02


def test_a_stored_plan_runs_without_planning_but_only_where_it_is_still_clear(arm, client, panda):
    take = swing(panda, joints(client))
    stored = cml.plan(cml.Task(panda, cml.fit_reference([take]))).to_bytes()
    plan = cml.Plan.from_bytes(stored)
    arm.set_scene([cml.Sphere(panda.tool_pose(take.positions[-1])[:3, 3], 0.02, name="cup")])
    with pytest.raises(cml.ExecutionError, match="cup"):
        arm.execute(plan)
    arm.set_scene([cml.Sphere((2, 2, 2), 0.02)])
    arm.execute(plan)
    assert joints(client) == pytest.approx(take.positions[-1], abs=0.01)
    assert not client.events("plan_made")
    with pytest.raises(cml.ExecutionError, match="not at the plan's start"):
        arm.execute(plan)


def test_the_command_runs_a_task_file_and_then_its_stored_plan(arm, start, client, panda, tmp_path):
    take = swing(panda, joints(client))
    write_take(tmp_path / "take.csv", take)
    goal = take.positions[-1] + 0.05
    task = {"demonstrations": ["take.csv"], "goal": {"joints": goal.tolist()}, "duration": 0.9}
    (tmp_path / "task.yaml").write_text(yaml.safe_dump(task))
    output = finished(start("cml-robot", "run", "task.yaml", "--save", "job.plan", folder=tmp_path))
    assert "Certified: 0.9" in output
    assert joints(client) == pytest.approx(goal, abs=0.01)
    output = finished(start("cml-robot", "run", "--plan", "job.plan", folder=tmp_path))
    assert "Going to the plan's start: done" in output and "Certified" not in output
    assert joints(client) == pytest.approx(goal, abs=0.01)


def test_ctrl_c_in_the_command_stops_the_arm(arm, start, client, panda, tmp_path):
    take = swing(panda, joints(client), turn=1.0, seconds=4.0)
    write_take(tmp_path / "take.csv", take)
    (tmp_path / "task.yaml").write_text("demonstrations: [take.csv]")
    command = start("cml-robot", "run", "task.yaml", folder=tmp_path)
    command.wait_for(lambda: abs(joints(client)[0] - take.positions[0, 0]) > 0.03)
    command.process.send_signal(signal.SIGINT)
    assert "--resume" in finished(command, status=1)
    assert abs(joints(client)[0] - take.positions[-1, 0]) > 0.3


def test_the_example_of_the_manual_puts_the_block_on_the_tray(arm, start, client, tmp_path):
    (example,) = re.findall(
        r"^```python\n(.*?)^```", (DOCS / "guides/client.md").read_text(), re.DOTALL | re.MULTILINE
    )
    (tmp_path / "sim").symlink_to(asset_path("sim"))
    arm.move_to(arm.robot.home)
    client.wait_for(lambda: client.events("run_measured"))
    client.forget_events()
    finished(start(sys.executable, "-c", example, folder=tmp_path))
    (measured,) = client.wait_for(lambda: client.events("run_measured"))
    assert measured["job_succeeded"] is True
    assert measured["objects"]["block"]["position"] == pytest.approx((0.56, -0.24, 0.11), abs=0.01)


def test_the_first_tutorial_and_the_scripts_that_need_the_nodes(arm, start, client, tmp_path):
    """The take is recorded by the client here. test_fitter.py has the terminal."""
    (job,) = re.findall(r"^```yaml\n(.*?)^```", (DOCS / "tutorials/first-job.md").read_text(), re.S | re.M)
    finished(start("cml-robot", "examples", ".", folder=tmp_path))
    (tmp_path / "takes").mkdir()
    (tmp_path / "job.yaml").write_text(job)
    arm.move_to(arm.robot.home)

    client.set("cml_executor", require_grasp=False)
    arm.start_recording("my_pick")
    finished(start(sys.executable, "examples/mime_a_job.py", folder=tmp_path))
    (tmp_path / "takes/1.csv").write_bytes(take_as_csv(arm.stop_recording().demonstration))
    with cml.Simulator(arm.robot) as simulator:
        measured = simulator.execute(cml.plan(cml.read_task(tmp_path / "job.yaml"), budget=60))
    assert measured.failure is None
    assert measured.objects["block"].position == pytest.approx((0.5, -0.25, 0.11), abs=0.01)

    output = finished(start(sys.executable, "examples/ros_client.py", folder=tmp_path))
    assert "the client asked for it" in output and "the job is done" in output
