"""What one would use in place of blended frames. Each carries tool positions from one pair of frames to another."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import softmax
from scipy.stats import norm
from sklearn.mixture import GaussianMixture

from benchmarks import skill_baselines
from benchmarks.skill_baselines import GRID
from cml_robot.geometry.poses import transform
from cml_robot.motion.warping import resample_evenly
from cml_robot.util.arrays import Array

TP_GMM_SETTINGS = [(components, floor) for components in (3, 6, 12) for floor in (1e-6, 1e-4)]
_HOVER = 0.1  # m


class Shown(NamedTuple):
    """Tool positions (N, 3) in m, and the poses (2, 4, 4) of the frames at which they begin and end."""

    path: Array
    frames: Array


def tp_gmm(takes: Sequence[Shown], frames: Array, components: int, floor: float) -> Array:
    """Calinon's task-parameterised GMM: regress on the phase in each frame, and multiply the Gaussians.

    Args:
        floor: Added to each variance, m².
    """
    local = [
        np.column_stack([GRID, *(transform(np.linalg.inv(frame), _on_grid(take)) for frame in take.frames)])
        for take in takes
    ]
    mixture = GaussianMixture(components, reg_covar=floor, max_iter=1000, random_state=0).fit(
        np.vstack(local)
    )
    phase_variances = mixture.covariances_[:, 0, 0]
    phase_offsets = GRID[:, None] - mixture.means_[:, 0]
    log_shares = np.log(mixture.weights_) + norm.logpdf(phase_offsets, scale=np.sqrt(phase_variances))
    shares = softmax(log_shares, axis=1)  # (N, K)

    precision = np.zeros((len(GRID), 3, 3))
    information = np.zeros((len(GRID), 3))
    for index, frame in enumerate(frames):
        own = slice(1 + 3 * index, 4 + 3 * index)
        with_phase = mixture.covariances_[:, own, 0]
        slopes = with_phase / phase_variances[:, None]
        means = mixture.means_[:, own] + phase_offsets[..., None] * slopes
        covariances = mixture.covariances_[:, own, own] - slopes[:, :, None] * with_phase[:, None, :]
        mean = transform(frame, np.einsum("nk,nki->ni", shares, means))
        covariance = frame[:3, :3] @ np.einsum("nk,kij->nij", shares, covariances) @ frame[:3, :3].T
        precision += np.linalg.inv(covariance)
        information += np.linalg.solve(covariance, mean[..., None])[..., 0]
    path = np.linalg.solve(precision, information[..., None])[..., 0]
    return _onto_ends(path, *_ends(takes, frames))


def dmp(takes: Sequence[Shown], frames: Array) -> Array:
    """A dynamic movement primitive of the mean path, between the moved ends."""
    ends = _ends(takes, frames)
    path = skill_baselines.dmp(np.array([_on_grid(take) for take in takes]), *ends)
    return _onto_ends(resample_evenly(path, len(GRID)), *ends)


def lift_and_lower(takes: Sequence[Shown], frames: Array) -> Array:
    """Straight up from the moved start, across, and straight down to the moved end."""
    start, end = _ends(takes, frames)
    up = np.array([0, 0, _HOVER])
    return resample_evenly(np.array([start, start + up, end + up, end]), len(GRID))


def _on_grid(take: Shown) -> Array:
    return resample_evenly(take.path, len(GRID))


def _ends(takes: Sequence[Shown], frames: Array) -> Array:
    """(2, 3): where the takes begin and end on average, carried to ``frames``."""
    moved = [
        [
            transform(new @ np.linalg.inv(old), end)
            for new, old, end in zip(frames, take.frames, take.path[[0, -1]])
        ]
        for take in takes
    ]
    return np.mean(moved, axis=0)


def _onto_ends(path: Array, start: Array, end: Array) -> Array:
    return path + np.outer(1 - GRID, start - path[0]) + np.outer(GRID, end - path[-1])
