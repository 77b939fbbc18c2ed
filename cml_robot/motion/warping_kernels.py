"""The dynamic programme of time warping."""

from __future__ import annotations

import numpy as np

from cml_robot.util.arrays import Array
from cml_robot.util.compiled import compiled


@compiled
def cheapest_matching(a: Array, b: Array, stiffness: float, band: int) -> tuple[float, Array]:
    """Total cost and index pairs (K, 2) of the cheapest monotone matching within ``band`` of the diagonal.

    A diagonal step counts twice.
    """
    n, m = len(a), len(b)
    above, row = np.full(m + 1, np.inf), np.full(m + 1, np.inf)
    above[0] = 0.0
    moves = np.zeros((n, min(m, 2 * band + 1)), np.int8)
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
                best, moves[i, j - first] = above[j + 1] + stiffness, 1
            if row[j] + stiffness < best:
                best, moves[i, j - first] = row[j] + stiffness, 2
            row[j + 1] = best + gap
        above, row = row, above
    pairs = np.zeros((n + m, 2), np.int64)
    i, j, last = n - 1, m - 1, n + m
    while i >= 0 and j >= 0:
        last -= 1
        pairs[last, 0], pairs[last, 1] = i, j
        move = moves[i, min(max(j - max(i * m // n - band, 0), 0), moves.shape[1] - 1)]
        i -= move != 2
        j -= move != 1
    return above[m], pairs[last:]
