"""What a robot looks like, link by link, and how far that stands outside its collision body."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import trimesh
from urdf_parser_py import urdf

from cml_robot.errors import InputError
from cml_robot.geometry.distance_kernels import distances_to_points
from cml_robot.geometry.meshes import read_mesh
from cml_robot.geometry.poses import transform
from cml_robot.robot.pieces import ScaledMesh
from cml_robot.robot.robot import Robot
from cml_robot.robot.self_collision import rigid_groups
from cml_robot.robot.urdf import origin_pose
from cml_robot.util.arrays import Array

_CELLS = 60  # along a part's diagonal; finer detail is merged


@dataclass(frozen=True)
class Surface:
    """One shape of a link, simplified, in the base frame with the arm at home.

    Attributes:
        vertices: (V, 3), m. They are some of the shape's own.
        faces: (F, 3).
        outside: (V,), how far each vertex is from the hulls that move with it, m. Infinite if there are none.
        is_visual: False for a collision shape, which is shown if the link has no visual one that can be read.
    """

    link: str
    vertices: Array
    faces: Array
    outside: Array
    is_visual: bool


def link_surfaces(robot: Robot) -> list[Surface]:
    """The visual shapes of each link, or else its collision shapes."""
    poses = robot.link_poses(robot.home)
    groups = rigid_groups(robot.tree)
    surfaces = []
    for index, link in enumerate(robot._description.links):
        visuals = _shapes(link.visuals)
        hulls = [hull for hull in robot.hulls if groups[hull.link] == groups[index]]
        for own_vertices, faces in visuals or _shapes(link.collisions):
            vertices = np.ascontiguousarray(transform(poses[index], own_vertices))
            outside = np.full(len(vertices), np.inf)
            for hull in hulls:
                corners = np.ascontiguousarray(transform(poses[hull.link], hull.vertices))
                left = outside > 0
                distances = np.maximum(distances_to_points(corners, vertices[left]) - hull.radius, 0.0)
                outside[left] = np.minimum(outside[left], distances)
            surfaces.append(Surface(link.name, vertices, faces, outside, bool(visuals)))
    return surfaces


def _shapes(parts: list[Any]) -> list[tuple[Array, Array]]:
    """Vertices (V, 3) in the link's frame, and faces (F, 3), of those parts that can be read."""
    shapes = []
    for part in parts:
        try:
            vertices, faces = _triangles(part.geometry)
            shapes.append((transform(origin_pose(part.origin), vertices), faces))
        except (InputError, ValueError):  # only the picture suffers
            continue
    return shapes


def _triangles(geometry: Any) -> tuple[Array, Array]:
    if isinstance(geometry, urdf.Mesh):
        objects = read_mesh(Path(geometry.filename))
        corners = np.concatenate([vertices[faces] for vertices, faces in objects])
        return _simplified(corners * ScaledMesh.of(geometry).scale)
    if isinstance(geometry, urdf.Box):
        mesh = trimesh.creation.box(geometry.size)
    elif isinstance(geometry, urdf.Cylinder):
        mesh = trimesh.creation.cylinder(geometry.radius, geometry.length)
    else:
        mesh = trimesh.creation.icosphere(2, geometry.radius)
    return np.array(mesh.vertices), np.array(mesh.faces)


def _simplified(corners: Array) -> tuple[Array, Array]:
    """Triangles (F, 3, 3), with one vertex kept in each cell of a grid."""
    points = corners.reshape(-1, 3)
    cell_size = max(float(np.linalg.norm(np.ptp(points, axis=0))), 1e-9) / _CELLS
    cells = ((points - points.min(axis=0)) / cell_size).astype(np.int64)
    keys = np.ravel_multi_index(tuple(cells.T), (_CELLS + 1,) * 3)
    _, kept, merged = np.unique(keys, return_index=True, return_inverse=True)
    faces = np.unique(np.sort(merged.reshape(-1, 3), axis=1), axis=0)
    has_area = (np.diff(faces, axis=1) > 0).all(axis=1)
    return points[kept], faces[has_area]
