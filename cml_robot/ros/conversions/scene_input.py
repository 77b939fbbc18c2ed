"""The scene as users send it: markers, and YAML for what markers cannot say."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

import yaml
from visualization_msgs.msg import Marker, MarkerArray

from cml_robot.errors import InputError
from cml_robot.execution.scene_backlog import Loss, Stated
from cml_robot.geometry.shapes import Shape
from cml_robot.planning.task_file import OPTION_KEYS
from cml_robot.ros.conversions.formats import Setup
from cml_robot.ros.conversions.marker_options import MarkerOptions
from cml_robot.ros.conversions.markers import MarkerSet, object_from_marker, obstacle_from_marker
from cml_robot.ros.runtime import names
from cml_robot.scene.frames import Frames
from cml_robot.scene.mappings import SCENE_KEYS, scene_from_dict, shape_from_dict
from cml_robot.scene.objects import SceneObject
from cml_robot.scene.scene import Scene
from cml_robot.util.fields import Fields, load_yaml

Part = TypeVar("Part")

_NAMED_PROBLEMS = 5


class SceneInput:
    """The union of the topics. What is not understood is kept, as a problem, until replaced or deleted."""

    def __init__(self, frames: Frames) -> None:
        self._obstacles = MarkerSet(names.OBSTACLES, "obstacle", frames, obstacle_from_marker)
        self._tracked = MarkerSet(names.OBJECTS, "object", frames, object_from_marker)
        self._written: Setup | InputError = Setup(Scene())
        self._task: Setup | InputError | None = None  # the scene of a client's last task
        self._task_is_newer = False
        self._has_written = False
        self._marker_options = MarkerOptions()
        self._put_down: dict[str, SceneObject] = {}  # by a job, and not reported since
        self._in_hand = ""  # the object that a job did not let go of

    def apply_markers(self, message: MarkerArray) -> None:
        self._obstacles.apply(message)

    def apply_objects(self, message: MarkerArray) -> None:
        self._tracked.apply(message)
        for marker in message.markers:
            if marker.action == Marker.ADD:
                self._put_down.pop(marker.ns, None)

    def apply_yaml(self, text: str) -> None:
        """Replace the earlier YAML."""
        where = f"/{names.SCENE}"
        self._has_written = True
        try:
            given = Fields(load_yaml(text, where), where, (*SCENE_KEYS, "holding", "markers", *OPTION_KEYS))
            self._marker_options = MarkerOptions.read(given.get("markers", {}), f"{where}: markers")
            self._written = _read_setup(given)
        except InputError as error:
            self._written = error
            return
        except Exception as error:  # whatever went wrong, the earlier YAML no longer holds
            self._written = InputError(f"{where}: {error!r}")
            return
        self._task_is_newer = False
        self._believe(self._written, says_holding="holding" in given)

    def apply_stated(self, stated: Stated) -> None:
        """Replace the earlier YAML by a client's scene."""
        self._has_written = True
        self._marker_options = MarkerOptions()
        self._written = _read_stated(stated, "the client's scene")
        self._task_is_newer = False
        if isinstance(self._written, Setup):
            self._believe(self._written, stated.says_holding)

    def apply_task(self, stated: Stated | Loss) -> None:
        """Replace the scene of the last task. It adds to all others."""
        self._task = _read_stated(stated, "the task's scene")
        self._task_is_newer = True
        if isinstance(stated, Stated) and isinstance(self._task, Setup):
            self._believe(self._task, stated.says_holding)

    def _believe(self, setup: Setup, says_holding: bool) -> None:
        """What a user has just said outweighs where the last job left things."""
        if says_holding:
            self._in_hand = ""
        tracked = {thing.name for thing in self._tracked if isinstance(thing, SceneObject)}
        for thing in setup.scene.objects:
            if thing.name not in tracked:
                self._put_down.pop(thing.name, None)

    def apply_job(self, put_down: Sequence[SceneObject], in_hand: str) -> None:
        """Take in where a job has left objects, and the name of the one that it still holds, if any."""
        self._put_down |= {thing.name: thing for thing in put_down}
        self._in_hand = in_hand

    def lose_yaml(self, cause: str) -> None:
        """The scene is unknown until the next YAML."""
        self._written = InputError(f"/{names.SCENE}: {cause}")

    def lose_markers(self, cause: str) -> None:
        """The scene is unknown until all obstacles' markers are deleted."""
        self._obstacles.lose(cause)

    def lose_objects(self, cause: str) -> None:
        """The scene is unknown until all objects' markers are deleted."""
        self._tracked.lose(cause)

    def objects(self) -> tuple[SceneObject, ...]:
        """Where they stand now. Raises ``InputError`` while that is not understood.

        A marker gives the pose of the YAML's object of its name, and its shape unless the YAML has one.
        """
        written = self._stated()
        objects = {thing.name: thing for thing in written.scene.objects}
        tracked: set[str] = set()
        for report in _understood(self._tracked):
            if report.name in tracked:
                raise InputError(
                    f"/{names.OBJECTS}: markers of several ids are named '{report.name}'; an object is one marker"
                )
            tracked.add(report.name)
            described = objects.get(report.name, report)
            shape = described.shape or report.shape
            objects[report.name] = replace(
                report, shape=shape, symmetry=described.symmetry, mass=described.mass
            )
        for name in objects.keys() & self._put_down.keys():
            objects[name] = objects[name].at(self._put_down[name].pose)
        return tuple(objects.values())

    @property
    def hand_problem(self) -> str:
        """Why it is unknown what the hand holds; empty if it is known."""
        if not self._in_hand:
            return ""
        return (
            f"the last run may have left {self._in_hand} in the hand; call /{names.RESUME}, or say on /{names.SCENE} "
            "or in the task what the hand is 'holding', or 'holding: []' if it is empty, and where the objects are"
        )

    def horizons(self) -> dict[str, float]:
        """For each topic that describes obstacles, the least of their horizons, s."""
        # A task cannot be sent again during its run, so its obstacles' horizons are only noted in the plan.
        (written,) = _understood([self._written])
        by_topic = {names.SCENE: written.scene.fixed_obstacles, names.OBSTACLES: self._markers()}
        return {
            topic: min((shape.horizon for shape in shapes if shape.horizon is not None), default=math.inf)
            for topic, shapes in by_topic.items()
        }

    def _stated(self) -> Setup:
        """The YAML together with the task's scene."""
        if self._task is None:
            (written,) = _understood([self._written])
            return written
        written, task = _understood([self._written, self._task])
        if not self._has_written:
            return task
        return replace(
            _united(written, task) if self._task_is_newer else _united(task, written), options=written.options
        )

    def _markers(self) -> list[Shape]:
        return [self._marker_options.apply(shape) for shape in _understood(self._obstacles)]

    def setup(self) -> Setup:
        """Raises ``InputError`` while any part is not understood."""
        _understood([self._written, *self._obstacles, *self._tracked])
        written = self._stated()
        obstacles = [*written.scene.fixed_obstacles, *self._markers()]
        return replace(written, scene=replace(written.scene, obstacles=obstacles, objects=self.objects()))

    def scene(self) -> Scene:
        """That of ``setup``."""
        return self.setup().scene


def _read_setup(given: Fields) -> Setup:
    where = given.where
    scene = scene_from_dict({key: given[key] for key in SCENE_KEYS if key in given}, where)
    held = enumerate(given.sequence("holding"))
    holding = tuple(shape_from_dict(item, f"{where}: holding[{index}]") for index, item in held)
    # They bear on planning alone, so they are judged there.
    options = {key: given[key] for key in OPTION_KEYS if key in given}
    return Setup(scene, holding, yaml.safe_dump(options) if options else "")


def _read_stated(stated: Stated | Loss, what: str) -> Setup | InputError:
    if isinstance(stated, Loss):
        return InputError(f"{what}: {stated.cause}")
    try:
        return Setup.from_bytes(stated.data)
    except InputError as error:
        return InputError(f"{what}: {error}")


def _united(older: Setup, newer: Setup) -> Setup:
    """With the obstacles, regions and loads of both, the stricter limits, and the newer word on each object."""
    first = older.scene
    second = newer.scene
    objects = {thing.name: thing for thing in (*first.objects, *second.objects)}
    for thing in first.objects:
        if objects[thing.name].shape is None:  # a pose alone does not take a shape out of the way
            objects[thing.name] = thing.at(objects[thing.name].pose)
    scene = Scene(
        list(dict.fromkeys([*first.fixed_obstacles, *second.fixed_obstacles])),
        max(first.clearance, second.clearance),
        list(dict.fromkeys([*first.regions, *second.regions])),
        min(first.risk, second.risk),
        list(objects.values()),
    )
    return Setup(scene, tuple(dict.fromkeys([*older.holding, *newer.holding])))


def _understood(parts: Iterable[Part | InputError]) -> list[Part]:
    """The parts, unless some are errors."""
    listed = list(parts)
    if problems := [str(part) for part in listed if isinstance(part, InputError)]:
        named = "; ".join(problems[:_NAMED_PROBLEMS])
        if len(problems) > _NAMED_PROBLEMS:
            named += f"; and {len(problems) - _NAMED_PROBLEMS} more"
        raise InputError(f"the scene is not understood; replace or delete: {named}")
    return [part for part in listed if not isinstance(part, InputError)]
