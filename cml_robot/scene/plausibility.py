"""Notes on meshes whose size or place suggests a wrong unit."""

from __future__ import annotations

import numpy as np

from cml_robot.geometry.point_cloud import PointCloud
from cml_robot.geometry.poses import transform
from cml_robot.geometry.shapes import Mesh
from cml_robot.scene.scene import Scene
from cml_robot.util.arrays import Array

_SMALLEST = 0.003  # m; a table that was scaled from millimetres twice is smaller
_LARGEST_OBSTACLE = 10.0  # m
_LARGEST_CLOUD = 30.0  # m; a camera sees the room too


def scale_notes(scene: Scene) -> list[str]:
    """A note for each mesh or cloud in the scene that is implausibly large, small or far from the robot's base."""
    notes = []
    for shape in scene.obstacles:
        if isinstance(shape, Mesh):
            points = transform(shape.pose, shape.vertices)
            notes += scale_note(f"The mesh {shape.name}", points, "the robot's base", _LARGEST_OBSTACLE)
        elif isinstance(shape, PointCloud) and len(shape.cells.boxes):
            corners = shape.cells.tree.boxes[0].reshape(2, 3)
            notes += scale_note(f"The cloud {shape.name}", corners, "the robot's base", _LARGEST_CLOUD)
    return notes


def cloud_notes(scene: Scene) -> list[str]:
    """For each cloud, what was left out of it."""
    notes = []
    for shape in scene.clouds:
        if shape.cells.dropped:
            causes = ", ".join(f"{count:,} {cause}" for cause, count in shape.cells.dropped.items())
            notes.append(f"Points of {shape.name} were left out: {causes}. Unseen space counts as free.")
    return notes


def scale_note(subject: str, points: Array, origin: str, largest: float) -> list[str]:
    """One note if points (N, 3) span or lie beyond ``largest`` metres, or span next to nothing; else none."""
    size = np.ptp(points, axis=0).max()
    distance = np.linalg.norm(np.clip(0.0, points.min(axis=0), points.max(axis=0)))
    if max(size, distance) > largest:
        return [
            f"{subject} is {size:.4g} m across and {distance:.4g} m from {origin}. "
            "Check its 'scale': a file in millimetres needs 0.001."
        ]
    if size < _SMALLEST:
        return [
            f"{subject} is only {1000 * size:.2g} mm across. "
            "Check its 'scale': a file that is in metres, or states its unit, needs none."
        ]
    return []
