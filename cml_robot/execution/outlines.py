"""What the executor needs of a scene, without its shapes: to unpickle 3,000 of those holds the GIL for 0.1 s."""

from __future__ import annotations

from dataclasses import dataclass

from cml_robot.collision.checker import CollisionChecker
from cml_robot.collision.contact_kernels import OBSTACLES, REGION


@dataclass(frozen=True)
class SceneOutline:
    """A scene's ``fingerprint``, its number of ``obstacles``, and ``data``, its form for other nodes."""

    fingerprint: str
    obstacles: int
    data: bytes


class CheckerOutline(CollisionChecker):
    """Only arrays and names. It answers ``nearest`` and ``names``, once it has been given its ``robot``."""

    def __init__(self, checker: CollisionChecker) -> None:
        self.model = checker.model
        self.required = checker.required
        self._obstacles = [shape.name for shape in checker.scene.obstacles]
        self._regions = [region.shape.name for region in checker.scene.regions]

    def names(self, check: int, other: int) -> tuple[str, str]:
        kind, hull, _ = self.model.checks[check]
        link = self.robot.link_names[self.model.hull_link[hull]]
        if kind == OBSTACLES:
            return link, self._obstacles[self.model.solid_shape[other]]
        if kind == REGION:
            return link, self._regions[other]
        return super().names(check, other)
