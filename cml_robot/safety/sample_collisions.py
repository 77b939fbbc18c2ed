"""In which scenes of a sample a trajectory collides, at any time. A scene that is not proved clear counts."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cml_robot.collision.checker import CollisionChecker, Contacts
from cml_robot.geometry.meshes import inside_mesh
from cml_robot.geometry.pose_uncertainty import displaced
from cml_robot.geometry.poses import transform
from cml_robot.geometry.shapes import Mesh
from cml_robot.motion.trajectory import Trajectory
from cml_robot.motion.warping import interpolate
from cml_robot.safety.certificate import joint_travel
from cml_robot.safety.risk_kernels import TOUCHING, Displacements, Pairs, Path, first_collisions
from cml_robot.scene.samples import SceneSample
from cml_robot.util import deadline
from cml_robot.util.arrays import Array

_STRIDE = 0.008  # m that a hull moves at most within one interval


@dataclass(frozen=True, eq=False)
class Collisions:
    """Whether each scene collides, (N,), and the link, obstacle and time in s of the commonest collision."""

    hit: Array
    link: str | None = None
    obstacle: str | None = None
    time: float | None = None

    @property
    def rate(self) -> float:
        return float(self.hit.mean())


def collisions(checker: CollisionChecker, trajectory: Trajectory, sample: SceneSample) -> Collisions:
    """Only the doubtful obstacles are tested: the certificate covers all the rest."""
    times, travel, motion_bounds = trajectory.times, joint_travel(trajectory), checker.motion_bounds
    progress = travel @ motion_bounds.max(axis=0) + 1e-9 * times
    edges = np.interp(
        np.linspace(progress[0], progress[-1], int(progress[-1] / _STRIDE) + 2), progress, times
    )
    edges[[0, -1]] = times[[0, -1]]
    middles = (edges[:-1] + edges[1:]) / 2
    at_edges, at_middles = interpolate(edges, times, travel), interpolate(middles, times, travel)
    motion = np.maximum(at_middles - at_edges[:-1], at_edges[1:] - at_middles) @ motion_bounds.T + 1e-9
    within = max(sample.reach.values()) + motion.max() + 2 * TOUCHING
    contacts = checker.contacts(
        trajectory.sample(middles), np.array([within, -np.inf, -np.inf]), complete=True
    )
    gaps = contacts.distance - motion[contacts.sample, contacts.check]

    path = Path(times, trajectory.coefficients, travel, motion_bounds, edges)
    hit = np.zeros(sample.size, dtype=bool)
    most, result = 0, Collisions(hit)
    for obstacle, pairs, scenes, moved in near_obstacles(checker, contacts, gaps, sample, 2 * TOUCHING):
        found = first_collisions(checker.model, path, pairs, moved, deadline.flag())
        deadline.check()
        if isinstance(shape := checker.scene.obstacles[obstacle], Mesh):
            _add_enclosures(found, checker, shape, trajectory.sample(middles[0]), pairs, moved)
        hit[scenes[found >= 0]] = True
        if (count := (found >= 0).sum()) > most:
            pair = np.bincount(found[found >= 0]).argmax()
            names = checker.names(pairs.check[pair], pairs.solid[pair])
            most, result = count, Collisions(hit, *names, float(middles[pairs.sample[pair]]))
    return result


def near_obstacles(
    checker: CollisionChecker, contacts: Contacts, gaps: Array, sample: SceneSample, within: float
) -> Iterator[tuple[int, Pairs, Array, Displacements]]:
    """Each doubtful obstacle that may come ``within`` m of the arm, its pairs, and the scenes in which it may.

    ``contacts`` are with obstacles only, and ``gaps`` (K,) bound their distances along their normals from below.
    """
    shapes = checker.model.solid_shape[contacts.other]
    for obstacle, reach in sample.reach.items():
        own = np.flatnonzero((shapes == obstacle) & (gaps < reach + within))
        if len(own):
            own = own[np.argsort(gaps[own], kind="stable")]
            near, offsets = contacts.select(own), sample.offsets(obstacle)
            travel, turning = sample.travel(obstacle, offsets)
            scenes = np.flatnonzero(travel + within >= gaps[own[0]])
            poses = displaced(checker.model.shape_pose[obstacle], offsets[scenes])
            moved = Displacements(poses, offsets[scenes, :3].copy(), travel[scenes], turning[scenes])
            yield obstacle, Pairs(near.sample, near.check, near.other, near.normal, gaps[own]), scenes, moved


def _add_enclosures(
    found: Array, checker: CollisionChecker, mesh: Mesh, position: Array, pairs: Pairs, moved: Displacements
) -> None:
    """A hull that never meets the triangles is inside them throughout, if it is in the first interval."""
    robot, first = checker.robot, np.flatnonzero(pairs.sample == 0)
    links = robot.link_poses(position)
    for pair in first[np.unique(pairs.check[first], return_index=True)[1]]:
        hull = robot.hulls[checker.model.checks[pairs.check[pair], 1]]
        scenes = np.flatnonzero((found < 0) & (moved.travel >= pairs.gap[pair]))
        poses = moved.poses[scenes]
        relative = transform(links[hull.link], hull.vertices[0]) - poses[:, :3, 3]
        points = np.einsum("nji,nj->ni", poses[:, :3, :3], relative)
        found[scenes[inside_mesh(mesh.vertices, mesh.faces, points)]] = pair
