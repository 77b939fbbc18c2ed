"""Bounds on a collision probability, from the collisions in a sample that had no part in planning."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv

CONFIDENCE = 0.95
# The chance that each try's bound is wrong. They sum to 1 - CONFIDENCE, so it holds whichever try passes.
SIGNIFICANCES = tuple((1 - CONFIDENCE) * share for share in (0.5, 0.25, 0.25))


@dataclass(frozen=True)
class RiskBound:
    """With this ``confidence``, the arm touches an obstacle with a probability of at most ``bound``.

    Attributes:
        scenes: Size of the fresh sample.
        collisions: In how many of those scenes the trajectory was not proved clear.
        tries: How many trajectories were set against that sample, this one included.
    """

    bound: float
    confidence: float
    scenes: int
    collisions: int
    tries: int


def upper_bound(collisions: int, scenes: int, significance: float) -> float:
    """Clopper and Pearson's: the p at which P(Binomial(scenes, p) ≤ collisions) = significance."""
    return (
        1.0
        if collisions >= scenes
        else float(betaincinv(collisions + 1, scenes - collisions, 1 - significance))
    )


def scenes_needed(risk: float, significance: float, rate: float = 0.0) -> int:
    """About the fewest scenes that bound a probability by ``risk``, if a lower ``rate`` of them collide. Exact at 0."""
    scenes = math.ceil(math.log(significance) / math.log1p(-risk))
    while rate and upper_bound(math.ceil(rate * scenes), scenes, significance) > risk:
        scenes = math.ceil(1.1 * scenes)
    return scenes


def passing_rate(risk: float, scenes: int, significance: float, chance: float) -> float:
    """The collision probability whose bound from ``scenes`` is at most ``risk`` with the given ``chance``."""
    counts = np.arange(int(risk * scenes) + 1)
    allowed = int((betaincinv(counts + 1, scenes - counts, 1 - significance) <= risk).sum()) - 1
    return upper_bound(max(allowed, 0), scenes, chance)
