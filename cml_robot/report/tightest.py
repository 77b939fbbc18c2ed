"""Where a motion comes nearest to an obstacle."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cml_robot.collision.checker import FAR, CollisionChecker, by_kind
from cml_robot.collision.contacts import Contacts
from cml_robot.motion.trajectory import Trajectory
from cml_robot.safety.stages import Stage

_SAMPLES_PER_PIECE = 3
_BATCH = 32


class Spot(NamedTuple):
    """Which link comes nearest to which obstacle, and when (s). Each is None if it is not known."""

    link: str | None = None
    obstacle: str | None = None
    time: float | None = None


def tightest_outside_zones(stages: Sequence[Stage], trajectory: Trajectory) -> tuple[Spot, float]:
    """The nearest pair that has no allowance for contact, found at samples, and its distance in m.

    A job's certificate mostly names an object on its support, which is neither news nor a distance.
    """
    tightest = Spot()
    least = FAR
    for checker, times in _batches(stages, trajectory):
        positions = trajectory.sample(times)
        contacts = checker.contacts(positions, by_kind(obstacles=least))
        free = contacts.select(~_is_in_zone(checker, positions, contacts))
        if len(free.check) and free.distance.min() < least:
            row = free.distance.argmin()
            link, obstacle = checker.names(free.check[row], free.other[row])
            tightest = Spot(link, obstacle, float(times[free.sample[row]]))
            least = float(free.distance[row])
    return tightest, least


def _batches(
    stages: Sequence[Stage], trajectory: Trajectory
) -> Iterator[tuple[CollisionChecker, np.ndarray]]:
    """Sample times in s, a few at once: near a fine mesh each sample has thousands of contacts."""
    for stage in stages:
        knots = np.linspace(stage.first, stage.last, _SAMPLES_PER_PIECE * (stage.last - stage.first) + 1)
        times = np.interp(knots, np.arange(len(trajectory.times)), trajectory.times)
        for first in range(0, len(times), _BATCH):
            yield stage.checker, times[first : first + _BATCH]


def _is_in_zone(checker: CollisionChecker, positions: np.ndarray, contacts: Contacts) -> np.ndarray:
    """(K,): whether a zone adds to the distance of each of the ``contacts``, found at ``positions`` (N, D)."""
    zones = checker.model.zones
    links = checker.model.hull_link[contacts.hull]
    shapes = checker.model.solid_shape[contacts.other]
    origins = checker.robot.link_poses(positions)[:, zones.frame][..., :3, 3]
    is_near = np.linalg.norm(origins - zones.centre, axis=2) < zones.outer
    is_pair = (shapes[:, None] == zones.shape) & zones.links[:, links].T
    return (is_near[contacts.sample] & is_pair).any(axis=1)
