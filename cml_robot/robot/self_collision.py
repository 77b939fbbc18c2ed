"""Which pairs of hulls are checked against each other."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence, Set

import numpy as np
from numpy.typing import ArrayLike

from cml_robot.geometry.distance_kernels import distances_to_points
from cml_robot.geometry.poses import transform
from cml_robot.geometry.solid_kernels import any_pair_within
from cml_robot.geometry.solids import pack_solids
from cml_robot.robot.body import Hull
from cml_robot.robot.chain import ancestors, build_tree
from cml_robot.robot.kinematics_kernels import FIXED, Tree, link_poses
from cml_robot.robot.limits import hard_stops
from cml_robot.robot.urdf import Description
from cml_robot.util.arrays import Array

_SAMPLES = 2000
_FEW_SAMPLES = 40  # enough for a note
# Samples drawn this share of a range past its end are moved onto the end, where links are often farthest apart.
_PAST_THE_ENDS = 0.1
_TOUCHING = float(np.finfo(float).tiny)  # m; a distance below this is zero or less
_NEAR_JOINT = 0.02  # m; a body that comes this near a joint's origin is taken to be hinged there


def rigid_groups(tree: Tree) -> Array:
    """(L,): for each link, the highest link that the arm's joints cannot move relative to it."""
    groups = np.arange(len(tree.parent))
    for link in range(1, len(groups)):
        if not tree.gain[link]:
            groups[link] = groups[tree.parent[link]]
    return groups


def checked_pairs(
    description: Description,
    tree: Tree,
    hulls: Sequence[Hull],
    ignored: Iterable[tuple[int, int]],
    attached: Set[int],
) -> tuple[Array, list[str]]:
    """All pairs of hulls that the arm moves relative to each other, but for a joint's own two links.

    Args:
        tree: Driven by the arm's joints.
        ignored: Pairs of links that the user has exempted.
        attached: Links that the user added. They were not designed to fit a neighbour, so none is exempted.

    Returns:
        Index pairs (P, 2) of hulls, and notes on the links that overlap always or mostly.
    """
    groups = rigid_groups(tree)
    skipped = set(map(frozenset, ignored))
    by_link: dict[int, list[int]] = {}
    for index, hull in enumerate(hulls):
        by_link.setdefault(hull.link, []).append(index)
    whole_tree, samples = _whole_ranges(description)
    overlaps = _Overlaps(whole_tree, hulls, samples)
    # How links fit together shows in the hulls of their whole meshes, however those were cut.
    wholes = [hull.whole or hull for hull in hulls]
    whole_overlaps = _Overlaps(whole_tree, wholes, samples)
    checked: list[tuple[int, int]] = []
    by_design = []
    mostly = []
    for a, b in itertools.combinations(by_link, 2):
        if groups[a] == groups[b] or frozenset((a, b)) in skipped:
            continue
        pairs = list(itertools.product(by_link[a], by_link[b]))
        exempt: Set[tuple[int, int]] = set()
        if attached.isdisjoint((a, b)):
            if _share_a_joint(whole_tree, wholes, by_link.keys() - attached, a, b):
                continue
            exempt = _overlapping_by_design(whole_overlaps, pairs)
            if exempt and overlaps.seldom(pairs):  # as with a wrist that turns within a fork
                exempt = set()
        kept = [pair for pair in pairs if pair not in exempt]
        checked += kept
        names = f"{description.links[a].name} and {description.links[b].name}"
        if exempt:
            by_design.append(names)
        if overlaps.mostly(kept):
            mostly.append(names)
    return np.array(sorted(checked), dtype=np.int64).reshape(-1, 2), _notes(by_design, mostly)


def _notes(by_design: list[str], mostly: list[str]) -> list[str]:
    notes = []
    if by_design:
        notes.append(
            "These links overlap in every configuration tried, so the parts that do are not checked against "
            f"each other: {'; '.join(by_design)}."
        )
    if mostly:
        notes.append(
            f"These links collide in most configurations, which plans will avoid: {'; '.join(mostly)}. "
            "If the real parts cannot meet, list them under ignore_self_collisions in a robot profile."
        )
    return notes


def _share_a_joint(tree: Tree, hulls: Sequence[Hull], solid: Set[int], a: int, b: int) -> bool:
    """Whether links are a joint's parent and child, or stand in for them across empty frames.

    An empty frame may carry a post as well as a joint's housing, so both links must reach every joint between.
    """
    if tree.parent[b] == a or tree.parent[a] == b:
        return True
    above_a = set(ancestors(tree, a))
    above_b = set(ancestors(tree, b))
    below_fork = above_a ^ above_b
    fork = max(above_a & above_b)
    if not solid.isdisjoint({*below_fork, fork} - {a, b}):
        return False
    poses = link_poses(tree, np.zeros((1, tree.driver.max() + 1)))[0]
    jointed = [link for link in below_fork if tree.kind[link] != FIXED]
    origins = poses[jointed, :3, 3]
    for link in (a, b):
        link_from_base = np.linalg.inv(poses[link])
        points = np.ascontiguousarray(transform(link_from_base, origins))
        own_hulls = [hull for hull in hulls if hull.link == link]
        gaps = [distances_to_points(np.array(hull.vertices), points) - hull.radius for hull in own_hulls]
        if np.min(gaps, axis=0).max() > _NEAR_JOINT:
            return False
    return True


def _whole_ranges(description: Description) -> tuple[Tree, Array]:
    """The tree of all J independent joints, and seeded positions (N, J) of which the first is nearest zero.

    Every joint takes the URDF's whole range, so no narrow limit or held joint makes a fold look like design.
    """
    joints = [joint for joint in description.joints[1:] if joint.type != "fixed" and joint.mimic is None]
    lower, upper = np.nan_to_num([hard_stops(joint) for joint in joints], neginf=-np.pi, posinf=np.pi).T
    beyond = _PAST_THE_ENDS * (upper - lower)
    samples = np.random.default_rng(0).uniform(lower - beyond, upper + beyond, (_SAMPLES, len(joints)))
    samples[0] = 0.0
    return build_tree(description, [joint.name for joint in joints], {}), np.clip(samples, lower, upper)


def _overlapping_by_design(overlaps: _Overlaps, pairs: list[tuple[int, int]]) -> set[tuple[int, int]]:
    """Of two links' pairs of hulls, those that would forbid every configuration.

    One configuration in which the links are apart shows that they can be kept so, however often they collide.
    """
    if not overlaps.always(pairs):
        return set()
    exempt = {pair for pair in pairs if overlaps.always([pair])}
    others = [pair for pair in pairs if pair not in exempt]
    if overlaps.always(others):  # as do the pieces of a ring round a cam
        exempt |= {pair for pair in others if overlaps.at_each([pair]).any()}
    return exempt


def first_clear(tree: Tree, hulls: Sequence[Hull], pairs: Array, positions: Array) -> Array:
    """The first of positions (N, D) at which none of the pairs (P, 2) overlaps; failing that, the first."""
    is_overlapping = _Overlaps(tree, hulls, positions).at_each(pairs)
    return positions[is_overlapping.argmin()]


class _Overlaps:
    """Whether any of some pairs (P, 2) of hulls overlaps, over positions (N, D)."""

    def __init__(self, tree: Tree, hulls: Sequence[Hull], positions: Array) -> None:
        self._solids = pack_solids([hull.solid for hull in hulls], with_tables=True)
        self._links = np.array([hull.link for hull in hulls], dtype=np.int64)
        self._poses = link_poses(tree, positions)

    def at_each(self, pairs: ArrayLike, count: int | None = None) -> Array:
        """The answer at each of the first ``count`` positions, by default at all N."""
        indices = np.array(pairs, dtype=np.int64).reshape(-1, 2)
        return any_pair_within(self._solids, self._links, self._poses[:count], indices, _TOUCHING)

    def always(self, pairs: ArrayLike) -> bool:
        """At every position. Most pairs part within the first few, so those are tried first."""
        return all(self.at_each(pairs, count).all() for count in (1, _FEW_SAMPLES, None))

    def seldom(self, pairs: ArrayLike) -> bool:
        """Not at the first position, and at less than half of the first few."""
        overlapping = self.at_each(pairs, _FEW_SAMPLES)
        return bool(not overlapping[0] and overlapping.mean() < 0.5)

    def mostly(self, pairs: ArrayLike) -> bool:
        """At the first position, and at more than half of the first few."""
        return bool(self.at_each(pairs, 1).all() and self.at_each(pairs, _FEW_SAMPLES).mean() > 0.5)
