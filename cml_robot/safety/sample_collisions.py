"""In which scenes of a sample a trajectory collides, at any time. A scene that is not proved clear counts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cml_robot.collision.checker import CollisionChecker
from cml_robot.collision.contacts import Contacts
from cml_robot.geometry.meshes import inside_mesh
from cml_robot.geometry.pose_uncertainty import displaced
from cml_robot.geometry.poses import transform
from cml_robot.geometry.shapes import Mesh
from cml_robot.motion.trajectory import Trajectory
from cml_robot.motion.warping import interpolate
from cml_robot.safety.certificate import swept_motion
from cml_robot.safety.resting import unintended_contacts
from cml_robot.safety.risk_kernels import TOUCHING, Displacements, Pairs, first_collisions
from cml_robot.safety.stages import Stage
from cml_robot.safety.sweep_kernels import SweptMotion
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


def stage_collisions(stages: Sequence[Stage], trajectory: Trajectory, sample: SceneSample) -> Collisions:
    """The scenes that collide in any stage, with the commonest collision of the worst stage."""
    found = [
        collisions(stage.checker, trajectory.between(stage.first, stage.last), sample) for stage in stages
    ]
    worst = max(found, key=lambda each: each.rate)
    return replace(worst, hit=np.any([each.hit for each in found], axis=0))


def collisions(with_zones: CollisionChecker, trajectory: Trajectory, sample: SceneSample) -> Collisions:
    """Only the uncertain obstacles are tested: the certificate covers all the rest."""
    checker = with_zones.without_zones
    sample = sample.in_stage(checker.scene)
    swept = swept_motion(checker, trajectory)
    edges = _interval_edges(swept)
    middles = (edges[:-1] + edges[1:]) / 2
    travel_at_edges = interpolate(edges, swept.times, swept.travel)
    travel_at_middles = interpolate(middles, swept.times, swept.travel)
    reach = np.maximum(travel_at_middles - travel_at_edges[:-1], travel_at_edges[1:] - travel_at_middles)
    motion = reach @ swept.motion_bounds.T + 1e-9  # (intervals, C), m

    within = max(sample.reach.values(), default=0.0) + motion.max() + 2 * TOUCHING
    contacts = unintended_contacts(with_zones, trajectory.sample(middles), within, complete=True)
    gaps = contacts.distance - motion[contacts.sample, contacts.check]

    hit = np.zeros(sample.size, dtype=bool)
    result = Collisions(hit)
    most_hits = 0
    for obstacle, pairs, scenes, moved in near_obstacles(checker, contacts, gaps, sample, 2 * TOUCHING):
        colliding_pairs = first_collisions(checker.model, swept, edges, pairs, moved, deadline.flag())
        deadline.check()
        shape = checker.scene.obstacles[obstacle]
        if isinstance(shape, Mesh):
            _add_enclosures(colliding_pairs, checker, shape, trajectory.sample(middles[0]), pairs, moved)
        collides = colliding_pairs >= 0
        hit[scenes[collides]] = True
        if collides.sum() > most_hits:
            most_hits = collides.sum()
            commonest = np.bincount(colliding_pairs[collides]).argmax()
            link, name = checker.names(pairs.check[commonest], pairs.solid[commonest])
            result = Collisions(hit, link, name, float(middles[pairs.sample[commonest]]))
    return result


def near_obstacles(
    checker: CollisionChecker, contacts: Contacts, gaps: Array, sample: SceneSample, within: float
) -> Iterator[tuple[int, Pairs, Array, Displacements]]:
    """Each uncertain obstacle that may come ``within`` m of the arm, its pairs, and the scenes in which it may.

    Args:
        contacts: With obstacles only.
        gaps: Lower bounds on their distances along their normals, (K,), m.
    """
    for obstacle, reach in sample.reach.items():
        rows = np.flatnonzero((contacts.obstacle == obstacle) & (gaps < reach + within))
        if not len(rows):
            continue
        rows = rows[np.argsort(gaps[rows], kind="stable")]
        near = contacts.select(rows)
        # In any other layout, the kernels would be compiled again within the plan's budget.
        columns = map(np.ascontiguousarray, (near.sample, near.check, near.other, near.normal, gaps[rows]))
        pairs = Pairs(*columns)

        offsets = sample.offsets(obstacle)
        travel, turning = sample.travel(obstacle, offsets)
        scenes = np.flatnonzero(travel + within >= pairs.gap[0])
        poses = displaced(checker.model.shape_pose[obstacle], offsets[scenes])
        moved = Displacements(poses, offsets[scenes, :3].copy(), travel[scenes], turning[scenes])
        yield obstacle, pairs, scenes, moved


def _interval_edges(swept: SweptMotion) -> Array:
    """Times in s between which no hull moves more than ``_STRIDE``."""
    # The term in time keeps the progress increasing while the arm rests.
    progress = swept.travel @ swept.motion_bounds.max(axis=0) + 1e-9 * swept.times
    even_progress = np.linspace(progress[0], progress[-1], int(progress[-1] / _STRIDE) + 2)
    edges = np.interp(even_progress, progress, swept.times)
    edges[[0, -1]] = swept.times[[0, -1]]
    return edges


def _add_enclosures(
    colliding_pairs: Array,
    checker: CollisionChecker,
    mesh: Mesh,
    position: Array,
    pairs: Pairs,
    moved: Displacements,
) -> None:
    """A hull that never meets the triangles is inside them throughout, if it is in the first interval."""
    link_poses = checker.robot.link_poses(position)
    at_first = np.flatnonzero(pairs.sample == 0)
    _, one_for_each_hull = np.unique(pairs.check[at_first], return_index=True)
    for pair in at_first[one_for_each_hull]:
        hull = checker.robot.hulls[checker.hulls(pairs.check[pair])]
        scenes = np.flatnonzero((colliding_pairs < 0) & (moved.travel >= pairs.gap[pair]))
        mesh_poses = moved.poses[scenes]
        offsets = transform(link_poses[hull.link], hull.vertices[0]) - mesh_poses[:, :3, 3]
        in_mesh_frame = np.einsum("nji,nj->ni", mesh_poses[:, :3, :3], offsets)
        colliding_pairs[scenes[inside_mesh(mesh.vertices, mesh.faces, in_mesh_frame)]] = pair
