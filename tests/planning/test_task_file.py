import re
import shutil
from pathlib import Path

import pytest

from cml_robot.errors import InputError
from cml_robot.planning.task_file import read_task_file
from cml_robot.util.assets import asset_path

HEAD = "robot: panda\ndemonstrations: [takes/*.csv]\n"
PRIOR = object()


@pytest.fixture
def read(tmp_path):
    folder = tmp_path / "my [new] tasks"
    shutil.copytree(asset_path("sim/tasks/letter"), folder / "takes")

    def read(text, encoding="utf-8"):
        (folder / "task.yaml").write_bytes(text.encode(encoding))
        return read_task_file(folder / "task.yaml", {"pour": PRIOR}.get)

    return read


def test_defaults(read):
    given = read(HEAD)
    assert len(given.demonstrations) == 3
    (task,) = given.tasks()
    assert (task.start, task.goal, task.prior, given.notes) == (None, None, None, ())
    assert (given.scene.obstacles, given.scene.clearance) == ((), 0.01)


def test_the_manual_s_example_reads(read):
    manual = (Path(__file__).parents[2] / "docs/reference/task-files.md").read_text(encoding="utf-8")
    given = read(re.search(r"```yaml\n(.*?)```", manual, re.DOTALL)[1])
    assert [obstacle.name for obstacle in given.scene.obstacles] == ["table", "mug", "ball"]
    (step,) = given.steps
    assert step.prior is PRIOR
    assert given.start[3] == -2.36
    assert list(step.settings["goal"].position) == [0.5, -0.2, 0.3]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows(read, encoding):
    assert read((HEAD + "clearance: 2e-2\n").replace("\n", "\r\n"), encoding).scene.clearance == 0.02


def test_a_take_matched_twice_counts_once(read):
    assert len(read("robot: panda\ndemonstrations: [takes/1.csv, takes/*.csv]").demonstrations) == 3
    assert len(read("robot: panda\ndemonstrations: takes/1.csv").demonstrations) == 1


def test_a_skill_can_stand_alone_and_one_without_a_prior_is_noted(read):
    assert read("robot: panda\nskill: pour").demonstrations == []
    assert "'puor' has no stored prior" in read(HEAD + "skill: puor").notes[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("- 1", "expected keys"),
        ("robot: [", "not valid YAML"),
        ("demonstrations: [takes/1.csv]", "'robot' is missing"),
        ("robot: 7", "'robot' must be text"),
        ("robot: pandda", "panda"),
        ("robot: arm.urdf", "tasks/arm.urdf"),
        ("robot: panda", "nothing to follow"),
        ("robot: panda\nskill: puor", "'puor' has no stored prior"),
        ("robot: panda\ndemonstrations: [takes/1.csv, gone/*.csv]", "no file matches .*gone"),
        ("robot: panda\ndemonstrations: [3]", "must list file names"),
        (HEAD + "obstacle: []", "did you mean 'obstacles'"),
        (HEAD + "obstacles:", "has no value"),
        (HEAD + "risk: 2", "risk must be a probability"),
        (
            HEAD + "obstacles: [{shape: sphere, radius: 1, position: [2, 0, 0], position_std: 1}]",
            "position_std",
        ),
        (HEAD + "clearance: -1", "clearance"),
        (HEAD + "start: {joints: [0, 1]}", "start: joints must be 7 numbers"),
        (HEAD + "start: {position: [0, 1, 2]}", "start: unknown key"),
        (HEAD + "goal: {}", "either 'joints'"),
        (HEAD + "goal: {joints: [0], position: [0, 0, 1]}", "either 'joints'"),
        (HEAD + "goal: {position: [0, .nan, 1]}", "goal: .*not finite"),
    ],
)
def test_mistakes_name_the_file_and_the_cause(read, text, message):
    with pytest.raises(InputError, match=f"task.yaml.*{message}"):
        read(text)
