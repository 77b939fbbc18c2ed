"""Casting the same rays again and again. A whole picture takes so long that the simulated controller would lag."""

from __future__ import annotations

import numpy as np

from cml_robot.simulation.world import BASE_LINK, World
from cml_robot.util.arrays import Array

_RAYS_A_CALL = 16_000  # PyBullet takes at most 16,383
_HIT_FRACTION = 2  # its place in PyBullet's record of a ray
_DIGITS = 4  # of a pose that count; a body at rest trembles below them
_PADDING = 0.002  # m round a body's box, for that

_Part = tuple[float, ...]  # a link's or body's lower and upper corner, and its orientation


class RayCaster:
    """It casts only those rays again that pass something which has come, gone or moved."""

    def __init__(self) -> None:
        self._starts = np.empty((0, 3))
        self._ends = np.empty((0, 3))
        self._shares = np.empty(0)
        self._parts: set[_Part] = set()

    def cast(self, world: World, starts: Array, ends: Array) -> Array:
        """The share of its length at which each ray (N, 3) hits something, or 1 if it does not, (N,)."""
        parts = _parts(world)
        if np.array_equal(starts, self._starts) and np.array_equal(ends, self._ends):
            stale = np.flatnonzero(_pass_near(starts, ends, parts ^ self._parts))
        else:
            stale = np.arange(len(starts))
            self._shares = np.ones(len(starts))
        for first in range(0, len(stale), _RAYS_A_CALL):
            batch = stale[first : first + _RAYS_A_CALL]
            hits = world.rayTestBatch(starts[batch].tolist(), ends[batch].tolist())
            self._shares[batch] = [hit[_HIT_FRACTION] for hit in hits]
        self._starts = starts
        self._ends = ends
        self._parts = parts
        return self._shares.copy()


def _parts(world: World) -> set[_Part]:
    placed = [(body, BASE_LINK, world.getBasePositionAndOrientation(body)[1]) for body in world.names]
    for link in world.links.values():
        orientation = (0.0,) * 4 if link == BASE_LINK else world.getLinkState(world.arm, link)[1]
        placed.append((world.arm, link, orientation))
    rows = [np.concatenate([*world.getAABB(body, link), orientation]) for body, link, orientation in placed]
    return set(map(tuple, np.round(rows, _DIGITS).tolist()))


def _pass_near(starts: Array, ends: Array, parts: set[_Part]) -> Array:
    """(N,): whether each ray's line meets the box of any part."""
    with np.errstate(divide="ignore"):
        slowness = (1 / (ends - starts)).T.copy()  # (3, N)
    origins = starts.T.copy()
    meets = np.zeros(len(starts), dtype=bool)
    for part in parts:
        lower = (np.array(part[:3])[:, None] - _PADDING - origins) * slowness
        upper = (np.array(part[3:6])[:, None] + _PADDING - origins) * slowness
        meets |= np.minimum(lower, upper).max(axis=0) <= np.maximum(lower, upper).min(axis=0)
    return meets
