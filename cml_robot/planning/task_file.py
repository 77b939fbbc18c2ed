"""Task files, as docs/reference/task-files.md describes them."""

from __future__ import annotations

import glob
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cml_robot.collision.checker import CollisionChecker
from cml_robot.demos.demonstration import Demonstration
from cml_robot.demos.options import ReadOptions
from cml_robot.demos.reading import Source, read_takes
from cml_robot.demos.selection import episode_numbers
from cml_robot.errors import InputError
from cml_robot.planning import Task, ToolGoal
from cml_robot.planning.steps import MOST_STEPS
from cml_robot.reference.fitting import fit_reference
from cml_robot.robot.robot import Robot
from cml_robot.scene.mappings import SCENE_KEYS, as_objects, scene_from_dict, shape_from_dict
from cml_robot.scene.objects import SceneObject
from cml_robot.scene.scene import Scene
from cml_robot.trajopt.constraints.via_points import ViaPoint
from cml_robot.util.arrays import Array, finite_array
from cml_robot.util.fields import Fields, load_yaml, located, read_bytes

if TYPE_CHECKING:
    from cml_robot.reference.reference import Reference
    from cml_robot.skills.prior import Prior

_SETTINGS = ("upright", "pace", "speed", "duration", "gripper_wait", "orientation_tolerance")
# What a job says for all its steps; any step may say otherwise.
_DEFAULT_KEYS = ("taught_objects", "reading", *(key for key in _SETTINGS if key != "duration"))
_MOTION_KEYS = ("demonstrations", "skill", "goal", "via", "grasps", "gripper_poses", "duration")
_STEP_KEYS = ("name", *_MOTION_KEYS, *_DEFAULT_KEYS)
_KEYS = ("robot", *_MOTION_KEYS, "start", "holding", "steps", *_DEFAULT_KEYS, *SCENE_KEYS)
OPTION_KEYS = (*_SETTINGS, "goal", "via", "grasps", "gripper_poses", "taught_objects")
_VIA_KEYS = ("joints", "position", "orientation", "phase")

PriorLoader = Callable[[str], "Prior | None"]


@dataclass(frozen=True, eq=False)
class StepFile:
    """One motion of a task file, with the files that it names read.

    Attributes:
        settings: The further arguments of its ``Task``.
    """

    demonstrations: list[Demonstration]
    skill: str | None
    prior: Prior | None
    notes: tuple[str, ...]
    settings: dict[str, Any]


@dataclass(frozen=True, eq=False)
class TaskFile:
    """A task file's contents. Without ``steps`` in the file, it is one step.

    Attributes:
        says_holding: Whether the file tells what the hand holds, even if that is nothing.
    """

    where: str
    robot: Robot
    scene: Scene
    start: Array | None
    steps: Sequence[StepFile]
    has_steps: bool
    says_holding: bool

    @property
    def demonstrations(self) -> list[Demonstration]:
        """Those of all the steps."""
        return [take for step in self.steps for take in step.demonstrations]

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(note for step in self.steps for note in step.notes)

    def tasks(self) -> list[Task]:
        """Fit each step's demonstrations, and return the steps to plan."""
        tasks = []
        for index, step in enumerate(self.steps):
            with located(f"{self.where}: steps[{index}]" if self.has_steps else self.where):
                takes = step.demonstrations
                reference = fit_reference(takes, self.robot, self.scene.objects) if takes else None
                tasks.append(self.task(reference, index))
        return tasks

    def task(self, reference: Reference | None, index: int = 0) -> Task:
        """One step, given the reference fitted to its demonstrations, if it has any."""
        step = self.steps[index]
        return Task(
            self.robot,
            reference,
            obstacles=self.scene.fixed_obstacles,
            start=None if index else self.start,
            clearance=self.scene.clearance,
            prior=step.prior,
            regions=self.scene.regions,
            risk=self.scene.risk,
            objects=self.scene.objects,
            **step.settings,
        )


class _TakeReader:
    """Reads a file's takes in turn. Tool poses are followed in a posture near where the arm will then be."""

    def __init__(self, robot: Robot, scene: Scene, start: Array | None) -> None:
        self.robot = robot
        self._scene = scene
        self._start = start

    def read(self, layouts: Sequence[Sequence[Source]], options: ReadOptions) -> list[list[Demonstration]]:
        """The takes of one motion, from a list of files for each layout of objects."""
        # Among objects the motion is yet to be moved, so today's obstacles say nothing about the shown postures.
        is_fixed = self._scene.obstacles and not self._scene.objects and not self.robot.missing_geometry
        start = options.start or self._start
        groups = []
        for files in layouts:
            near_start = replace(options, start=None if start is None else tuple(start))
            groups.append(read_takes(files, self.robot, near_start, self._is_blocked if is_fixed else None))
            start = groups[0][0].positions[0]
        if groups:
            self._start = groups[0][0].positions[-1]
        return groups

    def among_present_objects(self, take: Demonstration, options: ReadOptions) -> Demonstration:
        """A recording may list objects unasked. A task that has none then repeats the motion as it was shown."""
        if not take.objects or self._scene.objects or options.object_sources:
            return take
        names = ", ".join(thing.name for thing in take.objects)
        return replace(take, objects=()).noting(
            f"it was recorded among {names}; the task lists no 'objects', so it does not follow them"
        )

    def _is_blocked(self, positions: Array) -> Array:
        return self._checker.slack(positions, most=1e-3) <= 0

    @cached_property
    def _checker(self) -> CollisionChecker:
        return CollisionChecker(self.robot, self._scene)


def read_task_file(
    path: str | Path, load_prior: PriorLoader, running_robot: Callable[[], Robot] | None = None
) -> TaskFile:
    """Read and check a task file.

    Args:
        load_prior: Returns a skill's prior, or None if it has none.
        running_robot: Gives the robot of a file that names none.
    """
    path = Path(path)
    where = str(path)
    folder = path.parent
    content = load_yaml(read_bytes(path), where)
    if content is None:
        raise InputError(f"{where}: the file is empty; a task needs 'robot', and 'demonstrations' or 'skill'")
    given = Fields(content, where, _KEYS)
    scene = scene_from_dict({key: given[key] for key in SCENE_KEYS if key in given}, where, folder)
    robot = _robot(given, folder, running_robot)
    start = None
    if "start" in given:
        start = _joints(Fields(given["start"], f"{where}: start", ["joints"]), robot)
    motions = _steps(given) if "steps" in given else [given]
    reader = _TakeReader(robot, scene, start)
    steps = [_step(motion, folder, reader, load_prior) for motion in motions]
    return TaskFile(
        where, robot, scene, start, steps, has_steps="steps" in given, says_holding="holding" in given
    )


def _steps(given: Fields) -> list[Fields]:
    for key in _MOTION_KEYS:
        if key in given:
            raise InputError(f"{given.where}: with 'steps', '{key}' belongs in a step")
    items = given.sequence("steps")
    if not 1 <= len(items) <= MOST_STEPS:
        raise InputError(f"{given.where}: 'steps' must list 1 to {MOST_STEPS} steps, not {len(items)}")
    defaults = {key: given[key] for key in _DEFAULT_KEYS if key in given}
    steps = []
    for index, item in enumerate(items):
        where = f"{given.where}: steps[{index}]"
        for key in item if isinstance(item, Mapping) else ():
            if key in _KEYS and key not in _STEP_KEYS:
                raise InputError(f"{where}: all steps share '{key}', so it belongs at the top of the file")
        step = Fields(item, where, _STEP_KEYS)
        steps.append(
            Fields(defaults | {key: step[key] for key in _STEP_KEYS if key in step}, where, _STEP_KEYS)
        )
    return steps


def motion_options(given: Fields, robot: Robot, folder: Path | None = None) -> dict[str, Any]:
    """The arguments of a ``Task`` that ``OPTION_KEYS`` stand for. Files may be named only if ``folder`` is given."""
    options = {key: given[key] for key in (*_SETTINGS, "grasps") if key in given}
    if "goal" in given:
        options["goal"] = _goal(given, robot)
    taught = given.sequence("taught_objects")
    options["taught_objects"] = as_objects(taught, f"{given.where}: taught_objects", folder)
    options["via"] = _via(given, robot)
    options["gripper_poses"] = _gripper_poses(given)
    return options


def _step(given: Fields, folder: Path, reader: _TakeReader, load_prior: PriorLoader) -> StepFile:
    where = given.where
    settings = motion_options(given, reader.robot, folder)
    if "name" in given:
        settings["name"] = str(given["name"])
    demonstrations = _demonstrations(given, folder, reader, settings["taught_objects"])
    if demonstrations:  # takes carry their own
        del settings["taught_objects"]

    skill = _text(given, "skill") if "skill" in given else None
    with located(where):
        prior = None if skill is None else load_prior(skill)
    notes: tuple[str, ...] = ()
    if not demonstrations and prior is None:
        cause = "no 'skill'" if skill is None else f"the skill '{skill}' has no stored prior"
        raise InputError(f"{where}: nothing to follow: there are no 'demonstrations' and {cause}")
    if skill is not None and prior is None:
        notes = (f"The skill '{skill}' has no stored prior, so only the demonstrations were used.",)
    return StepFile(demonstrations, skill, prior, notes, settings)


def _gripper_poses(given: Fields) -> list[ToolGoal | None]:
    poses: list[ToolGoal | None] = []
    for index, item in enumerate(given.sequence("gripper_poses")):
        where = f"{given.where}: gripper_poses[{index}]"
        poses.append(None if item is None else _tool_goal(Fields(item, where, ("position", "orientation"))))
    return poses


def _tool_goal(given: Fields) -> ToolGoal:
    position = given["position"]
    with located(given.where):
        return ToolGoal(position, given.get("orientation"))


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


def _named_robot(given: Fields, folder: Path) -> Robot:
    name = _text(given, "robot")
    is_profile_name = Path(name).name == name and not Path(name).suffix
    with located(f"{given.where}: robot"):
        return Robot.load(name if is_profile_name else folder / os.path.expanduser(name))


def _robot(given: Fields, folder: Path, running_robot: Callable[[], Robot] | None) -> Robot:
    robot = _named_robot(given, folder) if "robot" in given or running_robot is None else running_robot()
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
    return _tool_goal(goal)


def _demonstrations(
    given: Fields, folder: Path, reader: _TakeReader, taught: Sequence[SceneObject]
) -> list[Demonstration]:
    """The takes, each among the objects of its own entry, or else among ``taught``."""
    value = given.get("demonstrations", [])
    layouts: dict[tuple[SceneObject, ...], list[Source]] = {}
    seen: set[Source] = set()
    for index, entry in enumerate(value if isinstance(value, list) else [value]):
        name, episodes, objects = _entry(entry, f"{given.where}: demonstrations[{index}]", folder, taught)
        if not isinstance(name, str) or not name.strip():
            raise InputError(f"{given.where}: 'demonstrations' must list file names, not {name!r:.60}")
        # A take that two patterns match must not count twice.
        files = {
            Source(file.resolve(), episodes): Source(file, episodes)
            for file in _matches(name, folder, given.where)
        }
        layouts.setdefault(objects, []).extend(file for key, file in files.items() if key not in seen)
        seen.update(files)
    options = ReadOptions.from_mapping(given.mapping("reading"), f"{given.where}: reading")
    if options.calibration:
        options = replace(options, calibration=str(folder / os.path.expanduser(options.calibration)))
    if "orientation_tolerance" in given and options.orientation_tolerance is None:
        with located(given.where):
            options = replace(options, orientation_tolerance=given["orientation_tolerance"])
    layouts = {objects: files for objects, files in layouts.items() if files}
    return [
        replace(take, objects=objects) if objects else reader.among_present_objects(take, options)
        for objects, takes in zip(layouts, reader.read(list(layouts.values()), options))
        for take in takes
    ]


def _entry(
    entry: Any, where: str, folder: Path, taught: Sequence[SceneObject]
) -> tuple[Any, tuple[int, ...] | None, tuple[SceneObject, ...]]:
    """Its file, the episodes that it chooses, and its objects."""
    if not isinstance(entry, Mapping):
        return entry, None, tuple(taught)
    given = Fields(entry, where, ("file", "episodes", "objects"))
    with located(where):
        episodes = episode_numbers(given["episodes"]) if "episodes" in given else None
    objects = as_objects(given.sequence("objects"), f"{where}: objects", folder)
    return given["file"], episodes, objects or tuple(taught)


def _matches(name: str, folder: Path, where: str) -> list[Path]:
    # Only the entry is a pattern: the task's own folder may have brackets in its name.
    pattern = os.path.expanduser(name)
    if (folder / pattern).exists():
        return [folder / pattern]
    found = sorted(glob.glob(pattern, root_dir=folder, recursive=True))
    if not found:
        raise InputError(f"{where}: demonstrations: no file matches {folder / pattern}")
    return [folder / match for match in found]
