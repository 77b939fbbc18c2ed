"""The viewer: markers for the demonstrations, their spread, the plan, the scene and the tightest spot."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np
from geometry_msgs.msg import Point, Quaternion, Vector3
from std_msgs.msg import ColorRGBA, UInt8MultiArray
from visualization_msgs.msg import Marker, MarkerArray

from cml_robot.errors import CmlError
from cml_robot.execution.planned_objects import put_down
from cml_robot.geometry.point_cloud import PointCloud
from cml_robot.geometry.poses import transform
from cml_robot.geometry.shapes import Box, Cylinder, Mesh, Shape, Sphere
from cml_robot.reference.reference import Reference
from cml_robot.robot.robot import Robot
from cml_robot.ros.conversions import formats
from cml_robot.ros.runtime import names
from cml_robot.ros.runtime.node import CmlNode, latched
from cml_robot.ros.runtime.process import run_node
from cml_robot.safety.plan import Plan
from cml_robot.scene.objects import SceneObject
from cml_robot.util.arrays import Array

_MOST_REPLANNINGS = 20
_MOST_POINTS = 3000  # of a cloud; each is a message of its own in Python
_COLOURS = {
    "demonstrations": (0.6, 0.6, 0.6, 1.0),
    "spread": (0.3, 0.6, 0.9, 0.15),
    "plan": (0.1, 0.75, 0.35, 1.0),
    "replanned": (0.95, 0.8, 0.1, 1.0),
    "cloud": (0.6, 0.6, 0.65, 1.0),
    "obstacles": (0.9, 0.45, 0.2, 0.8),
    "objects": (0.55, 0.35, 0.85, 0.9),
    "placed": (0.55, 0.35, 0.85, 0.3),
    "regions": (0.3, 0.8, 0.8, 0.1),
    "tightest": (0.9, 0.1, 0.1, 1.0),
}


class Viewer(CmlNode):
    def __init__(self) -> None:
        super().__init__("cml_viewer")
        self._robot = self.load_robot()
        self._groups: dict[str, list[Marker]] = {}
        self._publisher = self.create_publisher(MarkerArray, names.MARKERS, latched())
        for topic, draw in (
            (names.REFERENCE, _reference),
            (names.KNOWN_SCENE, _scene),
            (names.CERTIFIED_PLAN, self._first_plan),
            (names.RUNNING_PLAN, self._later_plan),
        ):
            self.create_subscription(
                UInt8MultiArray, topic, self._receiver(topic, partial(draw, self._robot)), latched()
            )
        redraw = self._receiver(names.CERTIFIED_PLAN, partial(self._first_plan, self._robot))
        self.create_subscription(UInt8MultiArray, names.GIVEN_PLAN, redraw, 1)

    def _first_plan(self, robot: Robot, data: bytes) -> list[Marker]:
        self._groups.pop(names.RUNNING_PLAN, None)
        return _plan(robot, data)

    def _later_plan(self, robot: Robot, data: bytes) -> list[Marker]:
        """Each plan that took over during the run, from where it did, with the clouds that the last was made in."""
        plan = Plan.from_bytes(data)
        trajectory = plan.trajectory
        path = trajectory.sample(np.linspace(trajectory.times[plan.first_knot], trajectory.duration, 100))
        place = robot.tool_pose(path[0])[:3, 3]
        earlier = [marker for marker in self._groups.get(names.RUNNING_PLAN, []) if marker.ns == "replanned"]
        own = [
            _line("replanned", robot, path, 0.005),
            _marker("replanned", Marker.SPHERE, [0.015] * 3, place),
        ]
        clouds = [_shape("cloud", cloud) for cloud in plan.scene.clouds]
        return [*earlier[-2 * _MOST_REPLANNINGS :], *own, *clouds]

    def _receiver(
        self, topic: str, draw: Callable[[bytes], list[Marker]]
    ) -> Callable[[UInt8MultiArray], None]:
        def receive(message: UInt8MultiArray) -> None:
            try:
                self._groups[topic] = draw(bytes(message.data)) if len(message.data) else []
            except CmlError as error:
                self._groups[topic] = []
                self.announce("drawing_failed", reason=str(error))
            # One whole picture each time, so that a late RViz misses nothing.
            markers = [
                Marker(action=Marker.DELETEALL),
                *(each for group in self._groups.values() for each in group),
            ]
            for index, marker in enumerate(markers):
                marker.id = index
                marker.header.frame_id = self._robot.base_link
            self._publisher.publish(MarkerArray(markers=markers))

        return receive


def _reference(robot: Robot, data: bytes) -> list[Marker]:
    reference = Reference.from_bytes(data).ordered(robot.joint_names)
    joints = len(robot.joint_names)
    markers = [
        _line("demonstrations", robot, take[:: 1 + len(take) // 400], 0.002) for take in reference.takes
    ]
    picks = np.linspace(0, len(reference.times) - 1, 30).astype(int)
    poses, jacobians = robot.tool_jacobian(reference.positions[picks])
    linear = jacobians[:, :3]
    joint_covariances = reference.covariance[picks, :joints, :joints]
    spreads = linear @ joint_covariances @ linear.transpose(0, 2, 1)
    diameters = 2 * np.sqrt(np.diagonal(spreads, axis1=1, axis2=2))  # one standard deviation along each axis
    return markers + [
        _marker("spread", Marker.SPHERE, size, pose[:3, 3]) for pose, size in zip(poses, diameters)
    ]


def _scene(robot: Robot, data: bytes) -> list[Marker]:
    scene = formats.scene_from_bytes(data)
    regions = [_shape("regions", region.shape) for region in scene.regions]
    obstacles = [
        _shape("cloud" if shape in scene.clouds else "obstacles", shape) for shape in scene.fixed_obstacles
    ]
    return [*obstacles, *(marker for thing in scene.objects for marker in _object(thing)), *regions]


def _object(thing: SceneObject) -> list[Marker]:
    """Its shape, or else a dot, and its name."""
    shape = thing.shape or Sphere(thing.position, 0.01)
    label = _marker("objects", Marker.TEXT_VIEW_FACING, [0.025] * 3, np.add(thing.position, [0, 0, 0.08]))
    label.text = thing.name
    return [_shape("objects", shape), label]


def _plan(robot: Robot, data: bytes) -> list[Marker]:
    plan = Plan.from_bytes(data)
    trajectory = plan.trajectory
    certificate = plan.certificate
    markers = [_line("plan", robot, trajectory.sample(np.linspace(0, trajectory.duration, 400)), 0.005)]
    markers += [_shape("placed", thing.shape) for thing in put_down(robot, plan) if thing.shape is not None]
    if certificate.time is not None and certificate.link in robot.link_names:
        link = robot.link_names.index(certificate.link)
        pose = robot.link_poses(trajectory.sample(certificate.time))[link]
        vertices = np.concatenate([hull.vertices for hull in robot.hulls if hull.link == link])
        corners = transform(pose, vertices)
        markers.append(_marker("tightest", Marker.SPHERE_LIST, [0.006] * 3, points=corners))
        label = _marker("tightest", Marker.TEXT_VIEW_FACING, [0.03] * 3, pose[:3, 3] + [0, 0, 0.15])
        millimetres = 1000 * certificate.clearance
        label.text = f"{millimetres:.1f} mm from {certificate.obstacle} at {certificate.time:.1f} s"
        markers.append(label)
    return markers


def _line(group: str, robot: Robot, positions: Array, width: float) -> Marker:
    return _marker(group, Marker.LINE_STRIP, (width, 0, 0), points=robot.tool_pose(positions)[:, :3, 3])


def _shape(group: str, shape: Shape) -> Marker:
    if isinstance(shape, PointCloud):
        return _marker(
            group, Marker.POINTS, [shape.resolution] * 3, points=shape.cells.some_centres(_MOST_POINTS)
        )
    if isinstance(shape, Sphere):
        marker = _marker(group, Marker.SPHERE, [2 * shape.radius] * 3, shape.position)
    elif isinstance(shape, Box):
        marker = _marker(group, Marker.CUBE, shape.size, shape.position)
    elif isinstance(shape, Cylinder):
        marker = _marker(group, Marker.CYLINDER, [2 * shape.radius] * 2 + [shape.height], shape.position)
    else:
        assert isinstance(shape, Mesh)
        corners = shape.vertices[shape.faces.ravel()]
        marker = _marker(group, Marker.TRIANGLE_LIST, [1] * 3, shape.position, corners)
    marker.pose.orientation = Quaternion(**dict(zip("xyzw", shape.orientation)))
    return marker


def _marker(
    group: str,
    kind: int,
    size: Iterable[float],
    at: Iterable[float] = (0, 0, 0),
    points: Array | Sequence[Array] = (),
) -> Marker:
    marker = Marker(
        ns=group, type=kind, scale=Vector3(**_xyz(size)), points=[Point(**_xyz(each)) for each in points]
    )
    marker.pose.position = Point(**_xyz(at))
    marker.color = ColorRGBA(**dict(zip("rgba", _COLOURS[group])))
    return marker


def _xyz(values: Iterable[float]) -> dict[str, float]:
    return dict(zip("xyz", map(float, values)))


def main() -> None:
    run_node(Viewer)


if __name__ == "__main__":
    main()
