"""Task files, as docs/task-files.md describes them."""

from __future__ import annotations

import glob
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cml_robot.demos.demonstration import Demonstration
from cml_robot.demos.options import ReadOptions
from cml_robot.demos.reading import read_demonstrations
from cml_robot.errors import InputError
from cml_robot.planning import Task, ToolGoal
from cml_robot.robot.robot import Robot
from cml_robot.scene.mappings import SCENE_KEYS, scene_from_dict, shape_from_dict
from cml_robot.scene.scene import Scene
from cml_robot.trajopt.constraints.via_points import ViaPoint
from cml_robot.util.arrays import Array, finite_array
from cml_robot.util.fields import Fields, load_yaml, located, read_bytes

if TYPE_CHECKING:
    from cml_robot.reference.reference import Reference
    from cml_robot.skills.prior import Prior

_SETTINGS = ("upright", "speed", "duration")
_KEYS = (
    "robot",
    "demonstrations",
    "skill",
    "start",
    "goal",
    "via",
    "holding",
    "reading",
    *_SETTINGS,
    *SCENE_KEYS,
)
_VIA_KEYS = ("joints", "position", "orientation", "phase")


@dataclass(frozen=True, eq=False)
class TaskFile:
    """A task file's contents, with the files that it names read."""

    robot: Robot
    demonstrations: list[Demonstration]
    scene: Scene
    start: Array | None
    goal: Array | ToolGoal | None
    skill: str | None
    prior: Prior | None
    notes: tuple[str, ...]
    via: Sequence[ViaPoint]
    settings: dict[str, Any]

    def task(self, reference: Reference | None) -> Task:
        """Return the task to plan, given the reference fitted to ``demonstrations``, if there are any."""
        return Task(
            self.robot,
            reference,
            obstacles=self.scene.obstacles,
            start=self.start,
            goal=self.goal,
            clearance=self.scene.clearance,
            prior=self.prior,
            regions=self.scene.regions,
            risk=self.scene.risk,
            via=self.via,
            **self.settings,
        )


def read_task_file(path: str | Path, load_prior: Callable[[str], Prior | None]) -> TaskFile:
    """Read and check a task file. ``load_prior`` returns a skill's prior, or None if it has none."""
    path = Path(path)
    where, folder = str(path), path.parent
    content = load_yaml(read_bytes(path), where)
    if content is None:
        raise InputError(f"{where}: the file is empty; a task needs 'robot', and 'demonstrations' or 'skill'")
    given = Fields(content, where, _KEYS)
    scene = scene_from_dict({key: given[key] for key in SCENE_KEYS if key in given}, where, folder)
    robot = _robot(given, folder)
    start = (
        _joints(Fields(given["start"], f"{where}: start", ["joints"]), robot) if "start" in given else None
    )
    goal = _goal(given, robot) if "goal" in given else None
    demonstrations = _demonstrations(given, folder, robot)

    skill = _text(given, "skill") if "skill" in given else None
    with located(where):
        prior = None if skill is None else load_prior(skill)
    notes: tuple[str, ...] = ()
    if not demonstrations and prior is None:
        cause = "no 'skill'" if skill is None else f"the skill '{skill}' has no stored prior"
        raise InputError(f"{where}: nothing to follow: there are no 'demonstrations' and {cause}")
    if skill is not None and prior is None:
        notes = (f"The skill '{skill}' has no stored prior, so only the demonstrations were used.",)
    settings = {key: given[key] for key in _SETTINGS if key in given}
    return TaskFile(
        robot, demonstrations, scene, start, goal, skill, prior, notes, _via(given, robot), settings
    )


def _via(given: Fields, robot: Robot) -> list[ViaPoint]:
    points = []
    for index, item in enumerate(given.sequence("via")):
        point = Fields(item, f"{given.where}: via[{index}]", _VIA_KEYS)
        values = {key: point[key] for key in _VIA_KEYS if key in point}
        if "joints" in point:
            _joints(point, robot)
        with located(point.where):
            points.append(ViaPoint(**values))
    return points


def _text(given: Fields, key: str) -> str:
    value = given[key]
    if not isinstance(value, str) or not value.strip():
        raise InputError(f"{given.where}: '{key}' must be text, not {value!r:.60}")
    return value


def _robot(given: Fields, folder: Path) -> Robot:
    name = _text(given, "robot")
    is_profile_name = Path(name).name == name and not Path(name).suffix
    with located(f"{given.where}: robot"):
        robot = Robot.load(name if is_profile_name else folder / os.path.expanduser(name))
    where = f"{given.where}: holding"
    held = [
        shape_from_dict(item, f"{where}[{index}]", folder)
        for index, item in enumerate(given.sequence("holding"))
    ]
    with located(where):
        return robot.holding(held) if held else robot


def _joints(given: Fields, robot: Robot) -> Array:
    values = given["joints"]
    with located(given.where):
        return finite_array(values, (len(robot.joint_names),), "joints")


def _goal(given: Fields, robot: Robot) -> Array | ToolGoal:
    goal = Fields(given["goal"], f"{given.where}: goal", ["joints", "position", "orientation"])
    if ("joints" in goal) == ("position" in goal) or ("joints" in goal and "orientation" in goal):
        raise InputError(f"{goal.where}: give either 'joints', or 'position' with an optional 'orientation'")
    if "joints" in goal:
        return _joints(goal, robot)
    position, orientation = goal["position"], goal.get("orientation")
    with located(goal.where):
        return ToolGoal(position, orientation)


def _demonstrations(given: Fields, folder: Path, robot: Robot) -> list[Demonstration]:
    value = given.get("demonstrations", [])
    files: list[Path] = []
    for name in value if isinstance(value, list) else [value]:
        if not isinstance(name, str) or not name.strip():
            raise InputError(f"{given.where}: 'demonstrations' must list file names, not {name!r:.60}")
        files += _matches(name, folder, given.where)
    # A take that two patterns match must not count twice.
    files = list({file.resolve(): file for file in files}.values())
    options = given.mapping("reading")
    ReadOptions.from_mapping(options, f"{given.where}: reading")  # so that a mistake names this file
    return read_demonstrations(files, robot, **options) if files else []


def _matches(name: str, folder: Path, where: str) -> list[Path]:
    # Only the entry is a pattern: the task's own folder may have brackets in its name.
    pattern = os.path.expanduser(name)
    if (folder / pattern).exists():
        return [folder / pattern]
    found = sorted(glob.glob(pattern, root_dir=folder, recursive=True))
    if not found:
        raise InputError(f"{where}: demonstrations: no file matches {folder / pattern}")
    return [folder / match for match in found]
