import json

import numpy as np
import pytest
import yaml
from click.testing import CliRunner

import cml_robot as cml
from cml_robot.cli.main import main
from cml_robot.demo.letter import LetterPlacement, letter_demonstration
from cml_robot.util.assets import asset_path


def run(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)


def test_teach_learn_plan_from_a_goal_and_restore(panda, tmp_path):
    rng = np.random.default_rng(0)
    for index in range(4):
        take, path = letter_demonstration(panda, LetterPlacement.random(rng), rng), tmp_path / f"{index}.csv"
        header = ",".join(["time", *take.joint_names])
        np.savetxt(path, np.c_[take.times, take.positions], delimiter=",", header=header, comments="")
        assert f"task {index + 1} of write" in run("teach", "write", path).output
        if index == 0:
            assert "Stored prior version 1" in run("learn", "write").output
    learned = run("learn", "write", "--steps", 10, "--curve", tmp_path / "curve.png")
    assert "Learning curve" in learned.output and "version 2" in learned.output
    assert (tmp_path / "curve.png").read_bytes().startswith(b"\x89PNG")

    (tmp_path / "task.yaml").write_text(
        "robot: panda\nskill: write\ngoal: {position: [0.46, 0.06, 0.25]}\nvia: [{position: [0.6, 0, 0.25]}]\n"
    )
    assert run("plan", tmp_path / "task.yaml", "--out", tmp_path).exit_code == 0
    points = [
        point["positions"] for point in json.loads((tmp_path / "trajectory.json").read_text())["points"]
    ]
    tool = panda.tool_pose(points)[:, :3, 3]
    assert tool[-1] == pytest.approx([0.46, 0.06, 0.25], abs=1e-4)
    assert np.linalg.norm(tool - [0.6, 0, 0.25], axis=1).min() < 0.005

    assert run("restore", "write", 1).exit_code == 0
    assert [prior["tasks"] for prior in json.loads(run("show", "write", "--json").output)["priors"]] == [
        1,
        4,
        1,
    ]
    assert "version 3: from 1 task(s) (current)" in run("show", "write").output
    assert run("skills").output == "write: 4 task(s), prior version 3\n"
    for mistake, message in (
        (["learn", "wirte"], "did you mean 'write'"),
        (["restore", "write", 9], "no prior of version 9"),
    ):
        result = run(*mistake)
        assert result.exit_code == 2 and message in result.output


PICK = asset_path("sim/tasks/pick/1.csv")


def test_a_job_is_taught_with_its_objects_and_survives_export(panda, tmp_path):
    taught = run("teach", "pick", PICK, "--objects", PICK.with_name("objects.yaml"))
    assert "The gripper closes on block, then opens at tray." in taught.output
    assert "It follows block, tray." in run("learn", "pick").output
    run("export", "pick", tmp_path / "pick.zip")
    run("import", tmp_path / "pick.zip", "--as", "copy")
    shown = json.loads(run("show", "copy", "--json").output)
    assert shown["tasks"][0]["takes"][0]["objects"] == ["block", "tray"]

    task = yaml.safe_load(asset_path("sim/tasks/pick.yaml").read_text())
    task = {"robot": "panda", "skill": "copy", "objects": task["objects"], "obstacles": task["obstacles"]}
    (tmp_path / "task.yaml").write_text(yaml.safe_dump(task))
    plan = cml.plan(cml.read_task(tmp_path / "task.yaml"), budget=30)
    grasp = panda.tool_pose(plan.trajectory.sample([plan.gripper[0].at]))[0]
    assert grasp[:3, 3] == pytest.approx([0.42, 0.27, 0.13], abs=0.001)

    (tmp_path / "task.yaml").write_text(yaml.safe_dump({**task, "objects": task["objects"][:1]}))
    refused = run("plan", tmp_path / "task.yaml", "--out", tmp_path)
    assert refused.exit_code == 2 and "taught with tray" in refused.output

    run("teach", "copy", asset_path("sim/tasks/letter/1.csv"))
    assert "task 2 is left out: the skill works at block, tray" in run("learn", "copy").output


@pytest.mark.parametrize(
    ("content", "message"),
    [("", "needs 'objects'"), ("objects: 3", "must be a list"), ("objects: [{name: block}]", "position")],
)
def test_a_bad_file_of_objects_is_named_and_nothing_is_stored(tmp_path, content, message):
    (tmp_path / "bad.yaml").write_text(content)
    result = run("teach", "pick", PICK, "--objects", tmp_path / "bad.yaml")
    assert result.exit_code == 2 and "bad.yaml" in result.output and message in result.output
    assert not cml.Store().skills()
