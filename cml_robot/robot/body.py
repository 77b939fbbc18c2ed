"""The collision body: convex hulls that enclose each link's collision geometry."""

from __future__ import annotations

import hashlib
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from urdf_parser_py import urdf

from cml_robot.errors import InputError
from cml_robot.geometry.mesh_formats.reading import READER_VERSION, mesh_bytes, parse_mesh
from cml_robot.geometry.meshes import MOST_VERTICES, enclosing_solid
from cml_robot.geometry.poses import transform
from cml_robot.geometry.shapes import Cylinder, Mesh, Shape
from cml_robot.geometry.solids import Solid, box_solid
from cml_robot.robot import cache
from cml_robot.robot.chain import ancestors, motion_bounds
from cml_robot.robot.kinematics_kernels import PRISMATIC, REVOLUTE, Tree, link_poses
from cml_robot.robot.pieces import Pieces, ScaledMesh
from cml_robot.robot.urdf import Description, origin_pose
from cml_robot.scene.plausibility import scale_note
from cml_robot.util import archive
from cml_robot.util.arrays import Array, finite_array, positive
from cml_robot.util.fields import located

SKIN = 0.001  # m; PyBullet pads hulls by as much, so it never measures less clearance than was proved
TOLERANCE = 0.0003  # m by which a hull may grow in return for fewer vertices
_CACHE_VERSION = 1
_LARGEST_LINK = 5.0  # m; a larger mesh is probably not in metres
_FRAME_MASS = 0.1  # kg; a mere frame is often given a token mass of up to this
_SIDES = 48  # of the prism around a cylinder
_MOST_SWEPT_VERTICES = 300  # enough for a finger; a large link that swings freely would take thousands
_MOST_PARTS = 16  # a carried mesh of more gets one hull, as each is checked against the whole arm


@dataclass(frozen=True, eq=False)
class Hull:
    """The points within ``radius`` (m) of the hull of ``vertices`` (V, 3), in the frame of ``link``.

    If it is one piece of a concave mesh, ``whole`` is the single hull round that mesh.
    """

    link: int
    vertices: Array
    radius: float
    whole: Hull | None = None

    @cached_property
    def solid(self) -> Solid:
        """The same set, as distance queries take it."""
        return Solid(self.vertices, radius=self.radius)


def link_hulls(description: Description, pieces: Pieces) -> list[Hull]:
    """A hull for each collision element, and for each object within a mesh file or else for each of its pieces."""
    hulls = []
    for index, link in enumerate(description.links):
        for collision in link.collisions:
            with located(f"link {link.name}"):
                pose = origin_pose(collision.origin)
                solids = _solids(collision.geometry)
            mesh = ScaledMesh.of(collision.geometry) if isinstance(collision.geometry, urdf.Mesh) else None
            for number, solid in enumerate(solids):
                whole = _skinned(solid, index, pose)
                if mesh is not None and (mesh, number) in pieces:
                    hulls += [_skinned(piece, index, pose, whole) for piece in pieces[mesh, number]]
                else:
                    hulls.append(whole)
    return hulls


def _skinned(solid: Solid, link: int, pose: Array, whole: Hull | None = None) -> Hull:
    """A solid that stands at ``pose`` (4, 4) in a link's frame, as a hull of that link."""
    return Hull(link, transform(pose, solid.vertices), solid.radius + SKIN, whole)


def mesh_notes(description: Description, frames: Sequence[str]) -> list[str]:
    """A note for each collision mesh that is empty, or implausibly large, small or far from its link.

    Args:
        frames: The links whose empty meshes are placeholders.
    """
    notes = []
    for link in description.links:
        for geometry in _meshes(link):
            subject = f"The mesh {Path(geometry.filename).name} of {link.name}"
            if solids := _solids(geometry):
                points = np.concatenate([solid.vertices for solid in solids])
                notes += scale_note(subject, points, "its origin", _LARGEST_LINK)
            elif link.name in frames:
                notes.append(f"{subject} holds no triangles, so that link is taken to be a mere frame.")
            else:
                notes.append(f"{subject} holds no triangles.")
    return notes


def shape_hulls(shape: Shape, link: int) -> list[Hull]:
    """Hulls that enclose a shape, in its own frame. They have no skin, so that it can stand on something."""
    if isinstance(shape, Cylinder):
        solids = [_prism(shape.radius, shape.height)]
    elif isinstance(shape, Mesh) and not _has_few_convex_parts(shape):
        solids = [enclosing_solid(shape.vertices[np.unique(shape.faces)], TOLERANCE)]
    else:
        solids = shape.solids
    return [Hull(link, solid.vertices, solid.radius) for solid in solids]


def _has_few_convex_parts(mesh: Mesh) -> bool:
    """Lone triangles do not count: they are only a surface, and would let a small obstacle inside."""
    return len(mesh.solids) <= _MOST_PARTS and all(len(solid.vertices) > 3 for solid in mesh.solids)


def _prism(radius: float, length: float) -> Solid:
    """Encloses a centred cylinder along z."""
    angles = np.arange(_SIDES) * 2 * np.pi / _SIDES
    ring = np.c_[np.cos(angles), np.sin(angles)] * radius / np.cos(np.pi / _SIDES)
    bottom = np.c_[ring, np.full(_SIDES, -length / 2)]
    top = np.c_[ring, np.full(_SIDES, length / 2)]
    return Solid(np.vstack([bottom, top]))


def swept(hull: Hull, tree: Tree, rest: Array, lower: Array, upper: Array, samples: int = 100) -> Hull:
    """The hull grown to cover the whole travel of the gripper joints above it.

    Args:
        tree: Driven by the G gripper joints alone.
        rest: (G,), where the arm's own tree holds them.
        lower, upper: (G,), their travel.
        samples: About how many positions of those joints are taken. What lies between them is covered too.
    """
    links = [link for link in ancestors(tree, hull.link) if tree.gain[link]]
    if not links:
        return hull
    drivers = sorted(set(tree.driver[links].tolist()))
    steps = max(2, int(samples ** (1 / len(drivers))))
    axes = [np.linspace(lower[joint], upper[joint], steps) for joint in drivers]
    grid = np.tile(rest, (steps ** len(drivers), 1))
    grid[:, drivers] = list(itertools.product(*axes))
    poses = link_poses(tree, np.vstack([rest, grid]))[:, hull.link]
    rest_from_moved = np.linalg.solve(poses[:1], poses[1:])
    points = np.concatenate([transform(pose, hull.vertices) for pose in rest_from_moved])
    solid = enclosing_solid(points, TOLERANCE, _MOST_SWEPT_VERTICES)

    # Between grid points, a curve strays from its chord by at most an eighth of its second derivative.
    gains = np.abs(tree.gain[links])
    travel = (upper - lower)[tree.driver[links]]
    spacing = gains * travel / (steps - 1)
    turn = spacing[tree.kind[links] == REVOLUTE].sum()
    slide = spacing[tree.kind[links] == PRISMATIC].sum()
    bounds = motion_bounds(tree, hull.link, hull.solid.reach, lower, upper)
    reach = (bounds[links] / gains).max()
    chord_error = turn * (reach * turn + 2 * slide) / 8
    return Hull(hull.link, solid.vertices, hull.radius + solid.radius + chord_error)


def links_lacking_geometry(
    description: Description, groups: Array, excused: Sequence[str], frames: Sequence[str]
) -> list[str]:
    """Links that seem solid, by a picture, a mass or a joint of their own, but have nothing to check.

    So does a link with an empty collision mesh, which may be a mere frame or a failed export.

    Args:
        groups: The rigid group of each link, (L,).
        excused: Links that the profile says have no geometry.
        frames: Links whose empty meshes are placeholders.
    """
    covered = {
        groups[index]
        for index, link in enumerate(description.links)
        if link.collisions and link.name not in frames
    }
    lacking = []
    for index, link in enumerate(description.links):
        is_heavy = link.inertial is not None and (link.inertial.mass or 0) > _FRAME_MASS
        moves = groups[index] > 0
        heads_bare_group = index > 0 and groups[index] == index and index not in covered
        seems_solid = link.visuals or (is_heavy and moves) or heads_bare_group
        is_bare = seems_solid and not link.collisions
        has_empty_mesh = link.name not in frames and not all(_solids(geometry) for geometry in _meshes(link))
        if (is_bare or has_empty_mesh) and link.name not in excused:
            lacking.append(link.name)
    return lacking


def _meshes(link: Any) -> list[Any]:
    return [part.geometry for part in link.collisions if isinstance(part.geometry, urdf.Mesh)]


def _solids(geometry: Any) -> list[Solid]:
    if isinstance(geometry, urdf.Sphere):
        radius = positive(geometry.radius, "a sphere's radius", allow_zero=True)
        return [Solid(np.zeros((1, 3)), radius=radius)]
    if isinstance(geometry, urdf.Box):
        size = finite_array(geometry.size, (3,), "a box's size")
        return [box_solid(size.tolist())]
    if isinstance(geometry, urdf.Cylinder):
        radius, length = finite_array([geometry.radius, geometry.length], (2,), "a cylinder's size")
        return [_prism(radius, length)]
    return scaled_solids(ScaledMesh.of(geometry))


def scaled_solids(mesh: ScaledMesh) -> list[Solid]:
    """A convex solid for each object in a mesh file. They are cached by the file's content."""
    path, scale = mesh
    data = mesh_bytes(path)
    recipe = repr((path.suffix.lower(), list(scale), TOLERANCE, MOST_VERTICES, READER_VERSION))
    name = hashlib.sha256(data + recipe.encode()).hexdigest() + ".hulls"
    try:
        meta, arrays = archive.unpack(cache.read(name), "body", _CACHE_VERSION)
        return [Solid(arrays[str(index)], radius=radius) for index, radius in enumerate(meta["radii"])]
    except InputError:  # not cached yet, or damaged
        solids = [enclosing_solid(vertices * scale, TOLERANCE) for vertices, _ in parse_mesh(data, path)]
    arrays = {str(index): solid.vertices for index, solid in enumerate(solids)}
    meta = {"radii": [solid.radius for solid in solids]}
    cache.write(name, archive.pack("body", _CACHE_VERSION, meta, arrays))
    return solids
