"""The scene as users send it: markers, and YAML for what markers cannot say."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from visualization_msgs.msg import Marker, MarkerArray

from cml_robot.errors import InputError
from cml_robot.geometry.shapes import Box, Cylinder, Shape, Sphere
from cml_robot.ros.conversions.messages import position_and_orientation
from cml_robot.ros.runtime import names
from cml_robot.scene.frames import Frames
from cml_robot.scene.mappings import scene_from_dict
from cml_robot.scene.scene import Scene
from cml_robot.util.fields import load_yaml, located

_NAMED_PROBLEMS = 5


@dataclass
class _Obstacle:
    """A marker, and what it was made into under one version of the frames."""

    marker: Marker
    shape: Shape | InputError | None = None
    frames_version: int = -1


class SceneInput:
    """The union of both topics. What is not understood is kept, as a problem, until replaced or deleted."""

    def __init__(self, frames: Frames) -> None:
        self._frames = frames
        self._markers: dict[tuple[str, int], _Obstacle] = {}
        self._written: Scene | InputError = Scene()
        self._marker_loss: InputError | None = None

    def apply_markers(self, message: MarkerArray) -> None:
        for marker in message.markers:
            key = (marker.ns, marker.id)
            if marker.action == Marker.DELETEALL:
                self._delete_all(marker.ns)
            elif marker.action == Marker.DELETE:
                self._markers.pop(key, None)
            else:
                self._markers[key] = _Obstacle(marker)

    def apply_yaml(self, text: str) -> None:
        """Replace the earlier YAML."""
        where = f"/{names.SCENE}"
        try:
            self._written = scene_from_dict(load_yaml(text, where), where)
        except InputError as error:
            self._written = error
        except Exception as error:  # whatever went wrong, the earlier YAML no longer holds
            self._written = InputError(f"{where}: {error!r}")

    def lose_yaml(self, cause: str) -> None:
        """The scene is unknown until the next YAML."""
        self._written = InputError(f"/{names.SCENE}: {cause}")

    def lose_markers(self, cause: str) -> None:
        """The scene is unknown until all markers are deleted."""
        self._marker_loss = InputError(
            f"/{names.OBSTACLES}: {cause}; send DELETEALL without a namespace, and then every obstacle"
        )

    def scene(self) -> Scene:
        """Raises ``InputError`` while any part is not understood."""
        parts = [self._written, self._marker_loss, *map(self._placed, self._markers.values())]
        if problems := [str(part) for part in parts if isinstance(part, InputError)]:
            named = "; ".join(problems[:_NAMED_PROBLEMS])
            if len(problems) > _NAMED_PROBLEMS:
                named += f"; and {len(problems) - _NAMED_PROBLEMS} more"
            raise InputError(f"the scene is not understood; replace or delete: {named}")
        assert isinstance(self._written, Scene)
        markers = [part for part in parts if isinstance(part, Shape)]
        return replace(self._written, obstacles=[*self._written.obstacles, *markers])

    def _delete_all(self, namespace: str) -> None:
        """As in RViz, a namespace confines the deletion."""
        if namespace:
            self._markers = {key: kept for key, kept in self._markers.items() if kept.marker.ns != namespace}
        else:
            self._markers = {}
            self._marker_loss = None

    def _placed(self, obstacle: _Obstacle) -> Shape | InputError:
        if obstacle.shape is None or obstacle.frames_version != self._frames.version:
            obstacle.frames_version = self._frames.version
            try:
                obstacle.shape = self._shape(obstacle.marker)
            except InputError as error:
                obstacle.shape = error
        return obstacle.shape

    def _shape(self, marker: Marker) -> Shape:
        name = f"{marker.ns or 'marker'}/{marker.id}"
        position, orientation = position_and_orientation(marker.pose)
        x = marker.scale.x
        y = marker.scale.y
        z = marker.scale.z
        with located(f"obstacle '{name}' on /{names.OBSTACLES}"):
            if marker.action != Marker.ADD:
                raise InputError(f"its action {marker.action} is not ADD, DELETE or DELETEALL")
            position, orientation = self._frames.to_base(marker.header.frame_id, position, orientation)
            if marker.type == Marker.CUBE:
                return Box(position, (x, y, z), orientation=orientation, name=name)
            if marker.type == Marker.SPHERE:
                return Sphere(position, _radius(x, y, z), name=name)
            if marker.type == Marker.CYLINDER:
                return Cylinder(position, _radius(x, y), z, orientation=orientation, name=name)
            raise InputError(f"its type {marker.type} is not CUBE, SPHERE or CYLINDER")


def _radius(*diameters: float) -> float:
    if not all(math.isclose(diameter, diameters[0], rel_tol=1e-6) for diameter in diameters):
        raise InputError(f"it must be round, but its scale gives the diameters {diameters}")
    return max(diameters) / 2
