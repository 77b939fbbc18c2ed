"""A window on a simulator, in a process of its own.

With a window, every change to PyBullet's world waits for a picture to be drawn. Without a graphics card that takes
seconds, for which a simulator that stands in for a controller would fall silent.
"""

from __future__ import annotations

import os
from dataclasses import dataclass

from cml_robot.errors import ExecutionError
from cml_robot.geometry.shapes import Shape
from cml_robot.robot.robot import Robot
from cml_robot.scene.objects import SceneObject
from cml_robot.simulation.simulator import Simulator, Snapshot
from cml_robot.simulation.world import pybullet


@dataclass(frozen=True)
class Contents:
    """What a simulator was given. ``holding`` is fixed to the tool, and posed in its frame."""

    holding: tuple[Shape, ...] = ()
    obstacles: tuple[Shape, ...] = ()
    objects: tuple[SceneObject, ...] = ()


class Window:
    """A ``Worker``'s function. It shows each snapshot, in new contents if those come with it."""

    def __init__(self, robot: Robot) -> None:
        self._robot = robot
        self._contents = Contents()
        self._simulator: Simulator | None = None

    def __call__(self, frame: tuple[Contents | None, Snapshot]) -> bool:
        """Returns whether the window is open."""
        contents, snapshot = frame
        if self._simulator is None:
            _into_the_background()
        try:
            if contents is not None:
                self._fill(contents)
            assert self._simulator is not None
            self._simulator.show(snapshot)
        except (ExecutionError, pybullet.error):
            return False
        return True

    def _fill(self, contents: Contents) -> None:
        if self._simulator is None or contents.holding != self._contents.holding:
            if self._simulator is not None:
                self._simulator.close()
            self._simulator = Simulator(self._robot.holding(contents.holding), gui=True)
            self._contents = Contents()
        with self._simulator.drawing_paused():
            if contents.obstacles != self._contents.obstacles:
                self._simulator.set_obstacles(contents.obstacles)
            self._simulator.set_objects(contents.objects)
        self._contents = contents


def _into_the_background() -> None:
    """Before the threads that draw are made. They take what processor there is, and print their driver's name."""
    os.nice(10)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
