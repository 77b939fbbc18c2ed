"""The statistics with which LeRobot normalises a feature."""

from __future__ import annotations

import numpy as np

from cml_robot.util.arrays import Array

_PERCENTS = (1, 10, 50, 90, 99)
_MOST_KEPT = 500_000  # frames


class Statistics:
    """Of frames that arrive an episode at a time. Quantiles are exact up to a limit, and beyond it from a sample."""

    def __init__(self, first: Array) -> None:
        """``first`` (N, K) are the frames of the first episode."""
        self._count = len(first)
        self._least = first.min(axis=0)
        self._most = first.max(axis=0)
        self._mean = first.mean(axis=0, dtype=float)
        self._squares = np.square(first - self._mean).sum(axis=0)
        self._stride = 1
        self._kept = [first]  # every frame whose number is a multiple of the stride

    def add(self, frames: Array) -> None:
        """Take in further frames (N, K)."""
        other = Statistics(frames)
        self._kept.append(frames[-self._count % self._stride :: self._stride].copy())
        total = self._count + other._count
        difference = other._mean - self._mean
        self._squares = self._squares + other._squares + difference**2 * self._count * other._count / total
        self._mean = self._mean + difference * other._count / total
        self._least = np.minimum(self._least, other._least)
        self._most = np.maximum(self._most, other._most)
        self._count = total
        if total > _MOST_KEPT * self._stride:
            self._kept = [np.concatenate(self._kept)[::2].copy()]
            self._stride *= 2

    def to_dict(self) -> dict[str, list[float]]:
        """K values under each of LeRobot's keys, and one under ``count``."""
        quantiles = np.percentile(np.concatenate(self._kept).astype(float), _PERCENTS, axis=0)
        return {
            "min": self._least.tolist(),
            "max": self._most.tolist(),
            "mean": self._mean.tolist(),
            "std": np.sqrt(self._squares / self._count).tolist(),
            "count": [self._count],
            **{f"q{percent:02d}": values.tolist() for percent, values in zip(_PERCENTS, quantiles)},
        }
