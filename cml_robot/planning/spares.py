"""The room, beyond the clearance, that the rest of a job leaves round what has newly got in its way."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import cKDTree

from cml_robot.geometry.point_cloud import PointCloud
from cml_robot.safety.handling import Handling
from cml_robot.scene.scene import Scene

_FROM_SHAPES = 0.02  # m
# A camera sees only the front of a thing, and nobody has looked at its back.
UNSEEN_BACK = 0.04  # m that are never given up unasked
_FROM_CLOUDS = (0.065, UNSEEN_BACK)  # m
_SAME_SURFACE = 0.025  # m from a cell of an earlier picture, within which a cell shows nothing new


@dataclass(frozen=True)
class Spares:
    """What has come into a scene.

    Attributes:
        shapes: The names of the shapes that are new or have moved.
        sights: Of each cloud, the part that the first plan's clouds did not show.
    """

    shapes: Sequence[str]
    sights: Sequence[PointCloud]

    @classmethod
    def between(cls, planned: Scene, scene: Scene, first_clouds: Sequence[PointCloud]) -> Spares:
        known = set(planned.without_clouds.obstacles)
        shapes = [shape.name for shape in scene.without_clouds.fixed_obstacles if shape not in known]
        sights = [new_part(cloud, first_clouds) for cloud in scene.clouds if cloud not in first_clouds]
        return cls(shapes, [sight for sight in sights if len(sight.cells.counts)])

    def wanted(self, handling: Handling) -> list[Handling]:
        """``handling`` with each room that is worth a brief search. The most comes first."""
        if not self.sights:
            return [self._padded(handling, _FROM_SHAPES, 0.0)] if self.shapes else []
        return [self._padded(handling, _FROM_SHAPES, spare) for spare in _FROM_CLOUDS]

    def needed(self, handling: Handling) -> Handling:
        """``handling`` with the least room in which the arm may go on without being asked to."""
        return self._padded(handling, 0.0, UNSEEN_BACK) if self.sights else handling

    def _padded(self, handling: Handling, from_shapes: float, from_sights: float) -> Handling:
        paddings = dict.fromkeys(self.shapes, from_shapes) | {each.name: from_sights for each in self.sights}
        scene = handling.scene
        if self.sights:
            scene = replace(scene, obstacles=[*scene.fixed_obstacles, *self.sights])
        return replace(handling, scene=scene, shifts={**paddings, **handling.shifts})


def new_part(cloud: PointCloud, earlier: Sequence[PointCloud]) -> PointCloud:
    """What ``cloud`` shows that none of the ``earlier`` ones did. It may have no point."""
    cells = cloud.cells
    for picture in earlier:
        within = max(_SAME_SURFACE, 2 * cells.resolution)
        tree = cKDTree(picture.cells.centres, balanced_tree=False)
        distances, _ = tree.query(cells.centres, distance_upper_bound=within)
        cells = cells.without(np.isfinite(distances), "seen before")
    name = f"the unseen back of what has appeared in {cloud.name}"
    return PointCloud.of_cells(cells, name=name, touchable_by=cloud.touchable_by)
