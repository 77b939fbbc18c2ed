"""The dynamic programme of time warping."""

from __future__ import annotations

import numpy as np

from cml_robot.util.arrays import Array
from cml_robot.util.compiled import compiled

# Which path waits on the step into a pair of points.
_NEITHER_WAITS = 0
_B_WAITS = 1
_A_WAITS = 2


@compiled
def cheapest_matching(a: Array, b: Array, stiffness: float, band: int) -> tuple[float, Array]:
    """Total cost and index pairs (K, 2) of the cheapest monotone matching within ``band`` of the diagonal.

    A diagonal step counts twice.
    """
    n = len(a)
    m = len(b)
    above = np.full(m + 1, np.inf)
    row = np.full(m + 1, np.inf)
    above[0] = 0.0
    moves = np.full((n, min(m, 2 * band + 1)), _NEITHER_WAITS, np.int8)
    for i in range(n):
        first = max(i * m // n - band, 0)
        row[first] = np.inf
        for j in range(first, min(first + moves.shape[1], m)):
            gap = 0.0
            for k in range(a.shape[1]):
                gap += (a[i, k] - b[j, k]) ** 2
            gap = np.sqrt(gap)
            best = above[j] + gap
            if above[j + 1] + stiffness < best:
                best = above[j + 1] + stiffness
                moves[i, j - first] = _B_WAITS
            if row[j] + stiffness < best:
                best = row[j] + stiffness
                moves[i, j - first] = _A_WAITS
            row[j + 1] = best + gap
        spare = above
        above = row
        row = spare

    pairs = np.zeros((n + m, 2), np.int64)
    i = n - 1
    j = m - 1
    last = n + m
    while i >= 0 and j >= 0:
        last -= 1
        pairs[last, 0] = i
        pairs[last, 1] = j
        first = max(i * m // n - band, 0)
        within_band = min(max(j - first, 0), moves.shape[1] - 1)
        move = moves[i, within_band]
        if move != _A_WAITS:
            i -= 1
        if move != _B_WAITS:
            j -= 1
    return above[m], pairs[last:]
