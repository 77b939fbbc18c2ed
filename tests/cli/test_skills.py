import json

import numpy as np
import pytest
from click.testing import CliRunner

from cml_robot.cli.main import main
from cml_robot.demo.letter import LetterPlacement, letter_demonstration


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
