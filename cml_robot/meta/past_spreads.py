"""The spreads of past tasks, looked up by the shape of a task's outputs."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from cml_robot.util.arrays import Array

_NEIGHBOURS = 4


class PastSpreads:
    """The past tasks that have a spread.

    Args:
        solutions: Each task's outputs (n,), by its key.
        spreads: Of those tasks that have one.
        width: The outputs are a sequence of points with this many coordinates.
    """

    def __init__(self, solutions: Mapping[str, Array], spreads: Mapping[str, Array], width: int) -> None:
        self._keys = list(spreads)
        self._spreads = list(spreads.values())
        points = [solutions[key].reshape(-1, width) for key in spreads]
        self._shapes = np.array([(own - own.mean(axis=0)).ravel() for own in points])
        self._half_squares = (self._shapes**2).sum(axis=-1) / 2

    def similar(self, outputs: Array, without: str | None = None) -> Array | None:
        """The mean spread of the tasks whose shape is most like that of ``outputs`` (n,), wherever they lie.

        The task ``without`` has no say. None if there is no other.
        """
        if not self._keys:
            return None
        # ½|shape - outputs|², less a term that all tasks share. A shape's points sum to zero, so no shift matters.
        distances = self._half_squares - self._shapes @ outputs
        order = distances.argsort(kind="stable")[: _NEIGHBOURS + 1].tolist()
        nearest = [self._spreads[index] for index in order if self._keys[index] != without][:_NEIGHBOURS]
        if not nearest:
            return None
        return sum(nearest[1:], nearest[0]) / len(nearest)
