"""A finite set of weights that comes near all others, so that only finitely many models can be chosen."""

from __future__ import annotations

import math

import numpy as np

from cml_robot.util.arrays import Array


def covering_centre(weights: Array, radius: float) -> Array:
    """A centre (m + 1,) within ``radius`` of ``weights`` on the simplex, in the 1-norm (Definition 5).

    Centres are (k + ½) / (N + (m + 1) / 2) for whole k ≥ 0 that sum to N. None has a weight of zero, which
    would leave the oracle without an objective. Rounding moves the weights by at most (m + 1) / 2N, and the
    halves by at most (m + 1) / N.
    """
    total = math.ceil(1.5 * len(weights) / radius)
    counts = np.floor(weights * total)
    by_remainder = np.argsort(counts - weights * total, kind="stable")
    counts[by_remainder[: total - int(counts.sum())]] += 1
    return (counts + 0.5) / (total + len(weights) / 2)
