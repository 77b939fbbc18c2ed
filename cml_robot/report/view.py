"""The data of the 3D view, which page/viewer.js draws. Lengths are in m, in the robot's base frame."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from cml_robot.geometry.point_cloud import PointCloud
from cml_robot.geometry.pose_uncertainty import displaced
from cml_robot.geometry.poses import transform
from cml_robot.geometry.shapes import Box, Cylinder, Mesh, Shape, Sphere
from cml_robot.report import job
from cml_robot.report.deviation import joint_order
from cml_robot.report.motion import ShownMotion
from cml_robot.report.outcome import Outcome
from cml_robot.robot.robot import Robot
from cml_robot.scene.objects import SceneObject
from cml_robot.scene.samples import TRAINING, SceneSample
from cml_robot.scene.scene import Scene

_SAMPLES_PER_POSE = 3
_MARKER_RADIUS = 0.012  # m, of what stands for an object without a shape
_MOST_CELLS = 6000  # of a cloud
_MOST_TAKES = 20
_GHOSTS = 20  # copies of an uncertain obstacle
_GHOST_FACES = 50_000  # their triangles in all
_FLAT_HULL_RADIUS = 1e-4  # m; gives a volume to a hull that has none


def arm_data(robot: Robot) -> list[dict[str, Any]]:
    """Return each hull as triangles in its link's frame, thinned to its outermost points."""
    directions = _directions(300)
    parts = []
    for hull in robot.hulls:
        outermost = hull.vertices[np.argmax(directions @ hull.vertices.T, axis=1)]
        points = outermost + max(hull.radius, _FLAT_HULL_RADIUS) * directions
        # Of the points that one vertex spreads into, those within 2 mm of each other look like one.
        _, kept = np.unique(np.round(points / 0.002), axis=0, return_index=True)
        parts.append({"link": int(hull.link), **_convex(points[kept] if len(kept) > 20 else points)})
    return parts


def view_data(outcome: Outcome, motion: ShownMotion) -> dict[str, Any]:
    """Return the motion, the takes and the scene. A pose is a position and an xyzw quaternion, (7,)."""
    robot = outcome.robot
    events = job.events(outcome)
    # The arm is drawn exactly at these times, and blended in between.
    exact = [motion.times[-1], *(time for event in events for time in (event.start, event.end))]
    if motion.tightest is not None:
        exact.append(motion.tightest)
    frames = np.union1d(
        np.arange(0, len(motion.times), _SAMPLES_PER_POSE),
        [np.abs(motion.times - time).argmin() for time in exact],
    )
    poses = job.link_poses(outcome, motion.times[frames], motion.positions[frames])
    takes: list[np.ndarray] = []
    if outcome.reference is not None:
        takes = list(outcome.reference.takes[:_MOST_TAKES][..., joint_order(robot, outcome.reference)])
    spot = outcome.tightest
    return {
        "times": _rounded(motion.times[frames]),
        "poses": _pose_rows(poses),
        "tool": robot.link_names.index(robot.tool_link),
        "path": _rounded(robot.tool_pose(motion.positions)[:, :3, 3]),
        "takes": [_rounded(robot.tool_pose(take)[:, :3, 3]) for take in takes],
        "obstacles": [
            {
                **_obstacle(shape),
                "tight": shape.name == spot.obstacle,
                "samples": _sampled_poses(outcome.scene, index),
            }
            for index, shape in enumerate(outcome.scene.fixed_obstacles)
        ],
        "objects": [_object(outcome, thing) for thing in outcome.scene.objects],
        "steps": _steps(outcome, events),
        "regions": [
            {"name": region.shape.name, "lines": _outline(region.shape)} for region in outcome.scene.regions
        ],
        "replannings": _replannings(outcome),
        "planned": outcome.plan is not None,
        "tightTime": motion.tightest,
        "tightLink": robot.link_names.index(spot.link) if spot.link in robot.link_names else None,
    }


def _object(outcome: Outcome, thing: SceneObject) -> dict[str, Any]:
    spot = outcome.tightest
    if thing.shape is None:
        body = _convex(_MARKER_RADIUS * np.vstack([np.eye(3), -np.eye(3)]))
        samples = []
    else:
        body = _obstacle(thing.shape)
        index = next(index for index, shape in enumerate(outcome.scene.obstacles) if shape is thing.shape)
        samples = _sampled_poses(outcome.scene, index)
    return {
        "name": thing.name,
        "vertices": body["vertices"],
        "faces": body["faces"],
        "samples": samples,
        "tight": thing.name in (spot.link, spot.obstacle),
        "placements": [
            {"start": each.start, "held": each.is_held, "pose": _pose_rows(each.pose)}
            for each in job.placements(outcome, thing)
        ],
    }


def _steps(outcome: Outcome, events: list[job.Event]) -> list[dict[str, Any]]:
    """Each step with its gripper events. A plan that is no sequence is one step without a label."""
    if outcome.plan is None:
        return []
    steps: list[dict[str, Any]] = [{"label": "", "start": 0.0, "events": []}]
    if len(outcome.steps) > 1:
        steps = [
            {"label": f"Step {number}: {name}" if name else f"Step {number}", "start": start, "events": []}
            for number, (name, start) in enumerate(outcome.steps, start=1)
        ]
    for event in events:
        middle = (event.start + event.end) / 2
        step = next(step for step in reversed(steps) if step["start"] <= middle)
        place = outcome.robot.tool_pose(outcome.plan.trajectory.sample(middle))[:3, 3]
        step["events"].append(
            {"label": event.label, "closes": event.closes, "start": event.start, "place": _rounded(place)}
        )
    return steps


def _pose_rows(poses: np.ndarray) -> list:
    """(..., 7), from matrices (..., 4, 4)."""
    quaternions = Rotation.from_matrix(poses[..., :3, :3].reshape(-1, 3, 3)).as_quat()
    return _rounded(np.concatenate([poses[..., :3, 3], quaternions.reshape(*poses.shape[:-2], 4)], axis=-1))


def _obstacle(shape: Shape) -> dict[str, Any]:
    if isinstance(shape, PointCloud):
        return _cloud(shape)
    if isinstance(shape, Sphere):
        body = _convex(shape.radius * _directions(300))
    elif isinstance(shape, Box):
        body = _convex((np.array(list(np.ndindex(2, 2, 2))) - 0.5) * shape.size)
    elif isinstance(shape, Cylinder):
        angles = np.linspace(0, 2 * np.pi, 40, endpoint=False)
        rim = [(np.cos(angle), np.sin(angle), end) for angle in angles for end in (-0.5, 0.5)]
        body = _convex(np.array(rim) * (shape.radius, shape.radius, shape.height))
    else:
        assert isinstance(shape, Mesh)
        body = {"vertices": _rounded(shape.vertices), "faces": np.ravel(shape.faces).tolist()}
    return {"name": shape.name, "pose": _rounded(np.r_[shape.position, shape.orientation]), **body}


def _cloud(cloud: PointCloud) -> dict[str, Any]:
    """A tetrahedron for each of some cells, round their middle, which is where the name goes."""
    centres = cloud.cells.some_centres(_MOST_CELLS)
    middle = centres.mean(axis=0) if len(centres) else np.zeros(3)
    spacing = cloud.resolution * np.sqrt(len(cloud.cells.boxes) / max(len(centres), 1))
    corners = 0.35 * spacing * np.array([(1, 1, 1), (1, -1, -1), (-1, 1, -1), (-1, -1, 1)])
    faces = 4 * np.arange(len(centres))[:, None] + np.array([0, 1, 2, 0, 3, 1, 0, 2, 3, 1, 3, 2])
    return {
        "name": cloud.name,
        "pose": _rounded(np.r_[middle, 0, 0, 0, 1]),
        "vertices": _rounded(((centres - middle)[:, None] + corners).reshape(-1, 3)),
        "faces": faces.ravel().tolist(),
    }


def _replannings(outcome: Outcome) -> list[dict[str, Any]]:
    """For each plan that was replaced, the tool's path along which it would have gone on."""
    replannings = []
    for old, new in pairwise([*outcome.replaced, outcome.plan]):
        assert old is not None and new is not None
        time = min(float(new.trajectory.times[new.first_knot]), old.trajectory.duration)
        rest = old.trajectory.sample(np.linspace(time, old.trajectory.duration, 150))
        path = outcome.robot.tool_pose(rest)[:, :3, 3]
        replannings.append({"name": f"replanned at {time:.1f} s", "path": _rounded(path)})
    return replannings


def _sampled_poses(scene: Scene, index: int) -> list:
    """Return some poses (N, 7) at which an obstacle may really be; none if its pose is exact."""
    shape = scene.obstacles[index]
    if not shape.is_uncertain:
        return []
    faces = len(shape.faces) if isinstance(shape, Mesh) else 1
    count = int(np.clip(_GHOST_FACES // faces, 2, _GHOSTS))
    if shape.observed_poses is not None:
        stride = max(1, len(shape.observed_poses) // count)
        return _rounded(np.array(shape.observed_poses[::stride][:count]))
    sample = SceneSample(scene, TRAINING, count, seed=0)
    return _pose_rows(displaced(shape.pose, sample.offsets(index)))


def _outline(shape: Shape) -> list[list]:
    """Return lines (N, 3) that trace a region without hiding what is in it."""
    angles = np.linspace(0, 2 * np.pi, 49)
    circle = np.column_stack([np.cos(angles), np.sin(angles), np.zeros(len(angles))])
    if isinstance(shape, Sphere):
        lines = [shape.radius * np.roll(circle, axis, axis=1) for axis in range(3)]
    else:
        if isinstance(shape, Box):
            rim = np.array([(1, 1, 0), (-1, 1, 0), (-1, -1, 0), (1, -1, 0), (1, 1, 0)]) * shape.size / 2
            height = shape.size[2]
        else:
            assert isinstance(shape, Cylinder)
            rim = shape.radius * circle
            height = shape.height
        ends = np.array([(0, 0, -height / 2), (0, 0, height / 2)])
        feet = rim[: -1 : len(rim) // 4]
        uprights = [foot + ends for foot in feet]
        lines = [rim + end for end in ends] + uprights
    return [_rounded(transform(shape.pose, line)) for line in lines]


def _convex(points: np.ndarray) -> dict[str, Any]:
    triangles = ConvexHull(points, qhull_options="QJ").simplices
    used, faces = np.unique(triangles.ravel(), return_inverse=True)
    return {"vertices": _rounded(points[used]), "faces": faces.tolist()}


def _directions(count: int) -> np.ndarray:
    """Return unit vectors (count, 3) spread evenly along a Fibonacci spiral."""
    height = np.linspace(-1, 1, count)
    angle = np.pi * (3 - np.sqrt(5)) * np.arange(count)
    ring = np.sqrt(1 - height**2)
    return np.column_stack([ring * np.cos(angle), ring * np.sin(angle), height])


def _rounded(values: np.ndarray) -> list:
    return np.round(values, 4).tolist()
