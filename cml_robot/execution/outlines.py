"""What the executor needs of a scene, without its shapes: to unpickle 3,000 of those holds the GIL for 0.1 s."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from cml_robot.collision.checker import CollisionChecker
from cml_robot.collision.contact_kernels import OBSTACLES, REGION, nearest_contacts
from cml_robot.geometry.shapes import Shape
from cml_robot.util import deadline
from cml_robot.util.arrays import Array


@dataclass(frozen=True)
class SceneOutline:
    """A scene's numbers of ``obstacles`` and ``objects``, and ``data``, its form for other nodes.

    Attributes:
        holding: What is fixed to the tool, posed in its frame.
    """

    obstacles: int
    objects: int
    holding: tuple[Shape, ...]
    data: bytes


class CheckerOutline:
    """The arrays and names of a ``CollisionChecker``, which are enough for ``nearest`` and ``names``."""

    def __init__(self, checker: CollisionChecker) -> None:
        self.required = checker.required
        self._model = checker.model
        self._links = checker.robot.link_names
        self._obstacles = [shape.name for shape in checker.scene.obstacles]
        self._regions = [region.shape.name for region in checker.scene.regions]

    def nearest(self, positions: Array, within: Array) -> tuple[Array, Array]:
        """As ``CollisionChecker.nearest``. The caller vouches for the shape (N, D) of ``positions``."""
        rows = np.array(positions, dtype=float, order="C")
        nearest = nearest_contacts(self._model, rows, within, deadline.flag())
        deadline.check()
        return nearest

    def names(self, check: int, other: int) -> tuple[str, str]:
        """The link, and what it is near."""
        model = self._model
        kind, hull, _ = model.checks[check]
        link = self._links[model.hull_link[hull]]
        if kind == OBSTACLES:
            return link, self._obstacles[model.solid_shape[other]]
        if kind == REGION:
            return link, self._regions[other]
        return link, self._links[model.hull_link[other]]
