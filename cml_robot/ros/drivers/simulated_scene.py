"""Keeps the simulator's world in step with the executor's scene, without undoing what the physics has done."""

from __future__ import annotations

from dataclasses import replace

from cml_robot.execution.planned_objects import OBJECT_TOLERANCE, is_same_place
from cml_robot.geometry.poses import pose_matrix
from cml_robot.geometry.shapes import Shape
from cml_robot.robot.robot import Robot
from cml_robot.ros.conversions.formats import Setup
from cml_robot.scene.objects import SceneObject
from cml_robot.scene.scene import Scene
from cml_robot.simulation.simulator import Simulator
from cml_robot.simulation.window import Contents


class SimulatedScene:
    """An object is placed anew only when the scene says something new of it, and it is not there already.

    Attributes:
        simulator: It is replaced when the hand is to hold something else, which changes the robot's model.
        unannounced: Obstacles that are there, but of which the executor is not told.
    """

    def __init__(self, robot: Robot) -> None:
        self.simulator = Simulator(robot)
        self.unannounced: tuple[Shape, ...] = ()
        self._robot = robot
        self._setup = Setup(Scene())
        self._holding: tuple[Shape, ...] = ()
        self._obstacles: tuple[Shape, ...] = ()
        self._placed: dict[str, SceneObject] = {}  # as the simulator was given them
        self._changed: set[str] = set()  # in the scene, and not yet in the simulator

    @property
    def contents(self) -> Contents:
        return Contents(self._holding, self._obstacles, tuple(self._placed.values()))

    def receive(self, setup: Setup) -> None:
        """Note a new scene, for ``apply``."""
        before = {thing.name: thing for thing in self._setup.scene.objects}
        self._changed |= {thing.name for thing in setup.scene.objects if thing != before.get(thing.name)}
        self._setup = setup

    def apply(self, handled: set[str] | None = None) -> None:
        """Raises ``InputError`` if the scene cannot be simulated.

        Args:
            handled: During a run, the objects that it has had in the hand. They, and the robot, stay as they are.
        """
        if handled is None and self._setup.holding != self._holding:
            self._hold(self._setup.holding)
        scene = self._setup.scene
        # A cloud is only a picture of what is there.
        obstacles = (*scene.without_clouds.fixed_obstacles, *self.unannounced)
        if obstacles != self._obstacles:
            self.simulator.set_obstacles(obstacles)
            self._obstacles = obstacles

        handled = handled or set()
        wanted = {thing.name: thing for thing in scene.objects if thing.shape is not None}
        kept = {
            name: placed
            for name, placed in self._placed.items()
            if name in handled or (name in wanted and self._may_stay(wanted[name]))
        }
        if len(kept) < len(self._placed) or wanted.keys() - kept.keys():
            self.simulator.set_objects(kept.values())
            self._placed = kept
            self.simulator.set_objects((wanted | kept).values())
            self._placed = wanted | kept
        self._changed &= handled

    def _may_stay(self, wanted: SceneObject) -> bool:
        if wanted.name not in self._changed:
            return True
        placed = self._placed[wanted.name]
        actual = placed.at(pose_matrix(*self.simulator.object_poses[wanted.name]))
        is_there = is_same_place(replace(actual, symmetry=wanted.symmetry), wanted, OBJECT_TOLERANCE)
        return is_there and placed.mass == wanted.mass

    def _hold(self, holding: tuple[Shape, ...]) -> None:
        robot = self._robot.holding(holding)
        old = self.simulator
        positions = old.positions
        # Rounded, or fingers that sag by a micrometre would count as having begun to close.
        fingers = {name: round(old.held_states[name][0], 4) for name in old.fingers}
        old.close()
        self.simulator = Simulator(robot)
        self.simulator.grip(fingers)
        self.simulator.reset(positions)
        self._holding = holding
        self._obstacles = ()
        self._placed = {}
