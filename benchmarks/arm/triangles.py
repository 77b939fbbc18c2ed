"""Distances to the triangles of concave links, which PyBullet itself takes for their convex hulls.

A link's triangles are halved again and again, down to single ones. The hull of a cluster is never farther away than its
triangles, so only clusters that come too close are opened. PyBullet measures each distance, with its 1 mm of padding.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
import trimesh
from scipy.spatial import ConvexHull, QhullError
from scipy.spatial.transform import Rotation

from cml_robot.simulation.quiet import quiet
from cml_robot.util.arrays import Array

with quiet():
    import pybullet

_CONCAVE = 0.005  # m; a link with a triangle this far under its hull is concave
_BEYOND = 0.02  # m farther than needed that a query looks
_UNTURNED = (0.0, 0.0, 0.0, 1.0)


class Cluster:
    """Triangles (F, 3, 3) in a link's frame. Its shape and its halves are made when first asked for."""

    def __init__(self, triangles: Array, client: int) -> None:
        self.triangles = triangles
        self._client = client

    @cached_property
    def shape(self) -> int:
        """PyBullet's number for the convex hull."""
        points = self.triangles.reshape(-1, 3)
        if len(points) > 100:
            points = points[ConvexHull(points, qhull_options="QJ").vertices]
        return int(
            pybullet.createCollisionShape(
                pybullet.GEOM_MESH, vertices=points.tolist(), physicsClientId=self._client
            )
        )

    @cached_property
    def size(self) -> float:
        """The longest edge of its box, m; zero for a single triangle, which cannot be halved."""
        return float(np.ptp(self.triangles, axis=(0, 1)).max()) if len(self.triangles) > 1 else 0.0

    @cached_property
    def halves(self) -> list[Cluster]:
        """Split across the direction in which the triangles are most spread."""
        centres = self.triangles.mean(axis=1)
        order = np.argsort(centres[:, np.ptp(centres, axis=0).argmax()])
        return [Cluster(self.triangles[half], self._client) for half in np.array_split(order, 2)]

    def winds_round(self, point: Array) -> bool:
        """Whether a point (3,) is inside, by the solid angle that the triangles fill."""
        spokes = self.triangles - point
        a, b, c = np.moveaxis(spokes / np.maximum(np.linalg.norm(spokes, axis=2, keepdims=True), 1e-12), 1, 0)
        half_angles = np.arctan2((a * np.cross(b, c)).sum(axis=1), 1 + (a * b + b * c + c * a).sum(axis=1))
        return bool(abs(half_angles.sum()) > np.pi)


class Part(NamedTuple):
    """One side of a query, posed in the base frame: a cluster, a collision shape, or a link as PyBullet has it."""

    position: Sequence[float]
    orientation: Sequence[float] = _UNTURNED
    cluster: Cluster | None = None
    shape: int = -1
    body: int = -1
    link: int = -1

    @property
    def size(self) -> float:
        """As that of a cluster; zero if it cannot be halved."""
        return 0.0 if self.cluster is None else self.cluster.size

    def halves(self) -> list[Part]:
        """Those of its cluster."""
        assert self.cluster is not None
        return [self._replace(cluster=half) for half in self.cluster.halves]

    def arguments(self, side: str) -> dict[str, Any]:
        """Of ``getClosestPoints``, for the side ``A`` or ``B``."""
        if self.body >= 0:
            return {f"body{side}": self.body, f"linkIndex{side}": self.link}
        return {
            f"body{side}": -1,
            f"collisionShape{side}": self.shape if self.cluster is None else self.cluster.shape,
            f"collisionShapePosition{side}": self.position,
            f"collisionShapeOrientation{side}": self.orientation,
        }

    def holds(self, other: Part) -> bool:
        """Whether its triangles enclose a point of the other part."""
        if self.cluster is None:
            return False
        point = np.array(other.position)
        if other.cluster is not None:
            point += Rotation.from_quat(other.orientation).apply(other.cluster.triangles[0, 0])
        return self.cluster.winds_round(
            Rotation.from_quat(self.orientation).inv().apply(point - self.position)
        )


class Triangles:
    """The concave links of an arm that PyBullet has loaded at the origin. One with a primitive counts as convex."""

    def __init__(self, urdf: Path, arm: int, client: int) -> None:
        self._arm = arm
        self._client = client
        self._elements = {link.get("name"): link for link in ElementTree.parse(urdf).findall("link")}
        self._clusters: dict[int, Cluster | None] = {}

    def link(self, link: int) -> Part:
        """A link where it now stands; -1 is the base."""
        cluster = self._cluster(link)
        if cluster is None:
            middle = np.mean(pybullet.getAABB(self._arm, link, self._client), axis=0)
            return Part(middle, body=self._arm, link=link)
        if link < 0:
            return Part((0.0, 0.0, 0.0), cluster=cluster)
        position, orientation = pybullet.getLinkState(self._arm, link, 0, 1, self._client)[4:6]
        return Part(position, orientation, cluster)

    def gap(self, link: int, other: Part, by_hulls: float, needed: float) -> float:
        """A distance in m that is below ``needed`` just if the link is that close to the other part, else a lower bound.

        Args:
            by_hulls: The distance that PyBullet gave, m.
        """
        if by_hulls >= needed:
            return by_hulls
        own = self.link(link)
        if own.cluster is None and other.cluster is None:
            return by_hulls
        gap = self._between_surfaces(own, other, needed)
        if gap >= needed and by_hulls < 0 and (own.holds(other) or other.holds(own)):
            return by_hulls
        return gap

    def _between_surfaces(self, first: Part, second: Part, needed: float) -> float:
        """As ``gap``, by a depth-first search that opens the closer half first."""
        bound = np.inf
        waiting = [(self._distance(first, second, needed), first, second)]
        while waiting:
            distance, first, second = waiting.pop()
            if distance >= needed:
                bound = min(bound, distance)
                continue
            if first.size < second.size:
                first, second = second, first
            if not first.size:
                return distance
            opened = [(self._distance(half, second, needed), half, second) for half in first.halves()]
            waiting += sorted(opened, key=lambda entry: -entry[0])
        return float(bound)

    def _distance(self, first: Part, second: Part, needed: float) -> float:
        within = max(needed, 0.0) + _BEYOND
        sides = first.arguments("A") | second.arguments("B")
        points = pybullet.getClosestPoints(distance=within, physicsClientId=self._client, **sides)
        return float(min((point[8] for point in points), default=within))

    def _cluster(self, link: int) -> Cluster | None:
        """All of a link's triangles, if it is concave."""
        if link not in self._clusters:
            if link < 0:
                name = pybullet.getBodyInfo(self._arm, self._client)[0]
            else:
                name = pybullet.getJointInfo(self._arm, link, self._client)[12]
            meshes = [_mesh(collision) for collision in self._elements[name.decode()].findall("collision")]
            found = [mesh for mesh in meshes if mesh is not None]
            is_concave = len(found) == len(meshes) and any(map(_is_concave, found))
            self._clusters[link] = Cluster(np.concatenate(found), self._client) if is_concave else None
        return self._clusters[link]


def _mesh(collision: ElementTree.Element) -> Array | None:
    """The triangles (F, 3, 3) of a collision element, in its link's frame; None for a primitive."""
    mesh = collision.find("geometry/mesh")
    if mesh is None:
        return None
    origin = collision.find("origin")
    pose = {} if origin is None else origin.attrib
    scale = _numbers(mesh.get("scale", "1 1 1"))
    rotation = Rotation.from_euler("xyz", _numbers(pose.get("rpy", "0 0 0"))).as_matrix()
    triangles = trimesh.load(mesh.attrib["filename"], force="mesh", skip_materials=True).triangles
    return np.asarray(triangles) * scale @ rotation.T + _numbers(pose.get("xyz", "0 0 0"))


def _numbers(text: str) -> Array:
    return np.array(text.split(), dtype=float)


def _is_concave(triangles: Array) -> bool:
    try:
        planes = ConvexHull(triangles.reshape(-1, 3)).equations
    except QhullError:  # flat, so it may be any outline
        return True
    centres = triangles.mean(axis=1)
    for batch in np.array_split(centres, 1 + len(centres) // 1000):
        depths = -(batch @ planes[:, :3].T + planes[:, 3]).max(axis=1)
        if depths.max() > _CONCAVE:
            return True
    return False
