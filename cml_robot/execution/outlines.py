"""What the executor needs of a scene, without its shapes: to unpickle 3,000 of those holds the GIL for 0.1 s."""

from __future__ import annotations

from dataclasses import dataclass

from cml_robot.safety.clearance import Proximity
from cml_robot.safety.contact_kernels import OBSTACLES, REGION


@dataclass(frozen=True)
class SceneOutline:
    """A scene's ``fingerprint``, its number of ``obstacles``, and ``data``, its form for other nodes."""

    fingerprint: str
    obstacles: int
    data: bytes


class ProximityOutline(Proximity):
    """Only arrays and names. It answers ``nearest`` and ``names``, once it has been given its ``robot``."""

    def __init__(self, proximity: Proximity) -> None:
        self.layout = proximity.layout
        self.required = proximity.required
        self._obstacles = [shape.name for shape in proximity.scene.obstacles]
        self._regions = [region.shape.name for region in proximity.scene.regions]

    def names(self, check: int, other: int) -> tuple[str, str]:
        kind, hull, _ = self.layout.checks[check]
        link = self.robot.link_names[self.layout.hull_link[hull]]
        if kind == OBSTACLES:
            return link, self._obstacles[self.layout.solid_shape[other]]
        if kind == REGION:
            return link, self._regions[other]
        return super().names(check, other)
