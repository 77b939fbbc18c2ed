"""Random layouts in which each object is shifted and turned, stays on its support, and keeps clear of the rest."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cml_robot.errors import InputError, PlanningError
from cml_robot.generation.parts import Parts, bounds
from cml_robot.geometry.poses import pose_matrix, transform
from cml_robot.geometry.solids import Solid, hull_vertices
from cml_robot.safety.resting import MEASURED_INSIDE
from cml_robot.scene.objects import SceneObject
from cml_robot.scene.scene import Scene
from cml_robot.simulation.objects import RESTING
from cml_robot.util.arrays import Array

_TOUCHING = 0.001  # m
_BEYOND_CLEARANCE = 0.01  # m that an object keeps from other things, so that it can be lifted past them
_DRAWS = 1000  # for each object
_RESTARTS = 3  # of a layout in which the earlier objects have left no room
_POINT = Solid(np.zeros((1, 3)))
_GRID = np.array(list(itertools.product(np.linspace(0, 1, 9), repeat=2)))  # (81, 2), over a footprint
_IS_MIDDLE = (np.abs(_GRID - 0.5) <= 0.25).all(axis=1)


class Range(NamedTuple):
    """How far an object may be from where the task has it: horizontally in m, and about the vertical in rad."""

    shift: float
    turn: float


@dataclass(frozen=True, eq=False)
class _Movable:
    """An object, and how it stands in the task's own layout.

    Attributes:
        hull: Round its shape, in its own frame.
        bottom: The height of its lowest point, m.
        feet: Points under it that must stay on a level surface, in the base frame, (F, 3), m.
        supports: The indices of the scene's shapes that it stands on.
        carrier: The object that it stands on or in, with which it moves.
        close_to: The indices of the scene's shapes that are nearer to it than the usual gap.
    """

    thing: SceneObject
    range: Range
    hull: Solid
    bottom: float
    feet: Array
    supports: frozenset[int]
    carrier: str | None
    close_to: frozenset[int]


class Layouts:
    """Variations of a scene's objects. Each keeps its height, and obstacles stay where they are.

    Attributes:
        notes: On objects that vary less freely than was asked, or without a support.
    """

    def __init__(self, scene: Scene, ranges: Mapping[str, Range]) -> None:
        """``ranges`` has one for each object."""
        self._names = [thing.name for thing in scene.objects]
        self._gap = scene.clearance + _BEYOND_CLEARANCE
        self._parts = [Parts.of(shape) for shape in scene.obstacles]
        shaped = [thing.name for thing in scene.objects if thing.shape is not None]
        self._indices = {name: index for index, name in enumerate(shaped, len(scene.fixed_obstacles))}
        self.notes: list[str] = []
        self._movables: list[_Movable] = []
        hulls = {thing.name: _hull(thing) for thing in scene.objects}
        bottoms = {thing.name: bounds([hulls[thing.name]], thing.pose)[0, 2] for thing in scene.objects}
        for thing in sorted(scene.objects, key=lambda thing: bottoms[thing.name]):  # carriers come first
            name = thing.name
            self._movables.append(self._as_it_stands(thing, ranges[name], hulls[name], bottoms[name], scene))

    @property
    def vary(self) -> bool:
        """Whether any object moves at all."""
        return any(any(movable.range) for movable in self._movables)

    def draw(self, rng: np.random.Generator) -> list[SceneObject]:
        """The objects in a new layout, in the scene's order.

        Raises:
            PlanningError: If one finds no room.
        """
        for _ in range(_RESTARTS - 1):
            with contextlib.suppress(PlanningError):
                return self._draw_once(rng)
        return self._draw_once(rng)

    def _draw_once(self, rng: np.random.Generator) -> list[SceneObject]:
        parts = dict(enumerate(self._parts))
        for movable in self._movables:
            if any(movable.range) or movable.carrier is not None:
                parts.pop(self._indices.get(movable.thing.name, -1), None)
        moves: dict[str | None, Array] = {None: np.eye(4)}
        placed = {}
        for movable in self._movables:
            thing = movable.thing
            move = self._free_move(movable, moves[movable.carrier], parts, rng)
            moves[thing.name] = move
            if not np.array_equal(move, np.eye(4)):
                thing = thing.at(move @ thing.pose)
            placed[thing.name] = thing
            if thing.shape is not None:
                parts[self._indices[thing.name]] = Parts.of(thing.shape)
        return [placed[name] for name in self._names]

    def _free_move(
        self, movable: _Movable, carried: Array, parts: Mapping[int, Parts], rng: np.random.Generator
    ) -> Array:
        """A displacement (4, 4) that leaves it supported and clear, after its carrier's displacement ``carried``."""
        thing = movable.thing
        if not any(movable.range) and movable.carrier is None:
            return carried
        floors, walls = _floors_and_walls(parts, movable.bottom, movable.supports)
        if (carrier := self._indices.get(movable.carrier or "")) in floors:
            floors = {carrier: floors[carrier]}  # not the table just under a thin tray
        if not any(movable.range):  # it may touch what it is held by, as it did
            walls.pop(self._indices[str(movable.carrier)], None)
        for _ in range(_DRAWS if any(movable.range) else 1):
            move = carried @ _random_move(thing, movable.range, rng)
            if not _is_borne(transform(move, movable.feet), floors).all():
                continue
            pose = (move @ thing.pose)[None]
            if not any(
                wall.is_near(movable.hull, pose, _TOUCHING if index in movable.close_to else self._gap)[0]
                for index, wall in walls.items()
            ):
                return move
        raise PlanningError(f"no place was found for {thing.name} on its support and clear of other things")

    def _as_it_stands(
        self, thing: SceneObject, wanted: Range, hull: Solid, bottom: float, scene: Scene
    ) -> _Movable:
        own = self._indices.get(thing.name)
        others = {index: parts for index, parts in enumerate(self._parts) if index != own}
        floors, _ = _floors_and_walls(others, bottom, supports=others)
        footprint = _footprint(thing, hull, bottom)
        is_borne = _is_borne(footprint, floors)
        # Ends may overhang, unless it stands on nothing else, as a board on two trestles does.
        feet = footprint[is_borne & _IS_MIDDLE if (is_borne & _IS_MIDDLE).any() else is_borne]
        supports = [index for index, floor in floors.items() if _is_borne(feet, {index: floor}).any()]

        _, walls = _floors_and_walls(others, bottom, supports)
        pose = thing.pose[None]
        close_to = frozenset(index for index, wall in walls.items() if wall.is_near(hull, pose, self._gap)[0])
        if not supports:
            supports = [
                index
                for index in sorted(close_to)
                if others[index].boxes[:, 2].min() < bottom and walls[index].is_near(hull, pose, _TOUCHING)[0]
            ]
            if supports and any(wanted):
                holder = scene.obstacles[supports[0]].name
                self.notes.append(f"{thing.name} is held by {holder} on no level surface, so it stays there.")
                wanted = Range(0.0, 0.0)
            elif any(wanted) and thing.shape is not None:
                self.notes.append(
                    f"{thing.name} stands on no shape of the scene, so it is moved at its height."
                )
        lower = {self._indices.get(movable.thing.name): movable.thing.name for movable in self._movables}
        carrier = next((lower[index] for index in supports if index in lower), None)
        if len(feet) and carrier is not None:
            feet = feet[_is_borne(feet, {self._indices[carrier]: floors[self._indices[carrier]]})]
        if thing.shape is not None and thing.shape.observed_poses is not None and (any(wanted) or carrier):
            raise InputError(
                f"{thing.name} has observed_poses, which hold for one place only; give it a position_std instead"
            )
        return _Movable(thing, wanted, hull, bottom, feet, frozenset(supports), carrier, close_to)


def _hull(thing: SceneObject) -> Solid:
    if thing.shape is None:
        return _POINT
    first, *others = thing.shape.solids
    if not others:
        return first
    return Solid(hull_vertices(np.concatenate([solid.vertices for solid in thing.shape.solids])))


def _floors_and_walls(
    parts: Mapping[int, Parts], bottom: float, supports: Collection[int]
) -> tuple[dict[int, Parts], dict[int, Parts]]:
    """The parts of ``supports`` that could bear an object at the height ``bottom``, and all that rise above it."""
    floors = {}
    walls = {}
    for index, each in parts.items():
        tops = each.boxes[:, 5] - bottom
        is_cloud = each.solids is None
        is_wall = tops > (MEASURED_INSIDE if is_cloud or index in supports else _TOUCHING)
        is_floor = ~is_wall & (tops > -RESTING)
        if is_wall.any():
            walls[index] = each.select(is_wall)
        if is_floor.any() and index in supports and not is_cloud:  # a camera does not see under an object
            floors[index] = each.select(is_floor)
    return floors, walls


def _footprint(thing: SceneObject, hull: Solid, bottom: float) -> Array:
    """A grid (G, 3) at its lowest height, over the rectangle under it that lies along its most level axis."""
    axes = thing.pose[:3, :3]
    x, y, _ = axes[:, np.abs(axes[2]).argmin()]
    heading = _turn(math.atan2(y, x))
    (box,) = bounds([hull], heading.T @ thing.pose)
    level = box[:2] + _GRID * (box[3:5] - box[:2])
    return transform(heading, np.column_stack([level, np.full(len(level), bottom)]))


def _is_borne(points: Array, floors: Mapping[int, Parts]) -> Array:
    """(N,): whether each of points (N, 3) lies on one of the floors."""
    is_borne = np.zeros(len(points), dtype=bool)
    poses = np.tile(np.eye(4), (len(points), 1, 1))
    poses[:, :3, 3] = points
    plumb_line = Solid(np.array([[0.0, 0.0, MEASURED_INSIDE], [0.0, 0.0, -RESTING]]))
    for floor in floors.values() if len(points) else ():
        is_borne |= floor.is_near(plumb_line, poses, _TOUCHING)
    return is_borne


def _random_move(thing: SceneObject, limits: Range, rng: np.random.Generator) -> Array:
    """(4, 4): a turn about the vertical through the object, then a shift to anywhere in a disc."""
    distance = limits.shift * math.sqrt(rng.uniform())
    direction = rng.uniform(-math.pi, math.pi)
    move = _turn(rng.uniform(-limits.turn, limits.turn))
    position = np.array(thing.position)
    shift = distance * np.array([math.cos(direction), math.sin(direction), 0.0])
    move[:3, 3] = position - move[:3, :3] @ position + shift
    return move


def _turn(angle: float) -> Array:
    """(4, 4), about the base's vertical axis."""
    return pose_matrix((0.0, 0.0, 0.0), (0.0, 0.0, math.sin(angle / 2), math.cos(angle / 2)))
