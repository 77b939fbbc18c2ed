"""Gaussian mixtures over (phase, state), and their regression on phase."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from scipy.special import softmax

from cml_robot.util.arrays import Array

_EM_STEPS = 4  # with more, components settle on single takes and no longer tile the phase


def fit_mixture(samples: Array, components: int, floor: float) -> Any:
    """A scikit-learn mixture, begun from equal slices of the phase.

    Args:
        samples: (S, 1 + d). The first column is the phase, from zero and in any unit.
        components: How many Gaussians.
        floor: Added to every variance.
    """
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture

    # The outer slices are half as wide and sit on the ends, where regression would otherwise extrapolate.
    phases = samples[:, 0]
    slices = np.round(phases / phases.max() * (components - 1)).astype(int)
    groups = [samples[slices == index] for index in range(components)]
    floor_matrix = floor * np.eye(samples.shape[1])
    covariances = np.array([np.cov(group.T, bias=True) + floor_matrix for group in groups])
    precisions = np.linalg.inv(covariances)
    mixture = GaussianMixture(
        components,
        reg_covar=floor,
        max_iter=_EM_STEPS,
        init_params="random",
        random_state=0,
        weights_init=np.bincount(slices) / len(slices),
        means_init=[group.mean(axis=0) for group in groups],
        precisions_init=(precisions + precisions.transpose(0, 2, 1)) / 2,
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return mixture.fit(samples)


def regress(mixture: Any, phases: Array) -> tuple[Array, Array]:
    """Mean (N, d) and covariance (N, d, d) of the state given each of phases (N,), by matching moments.

    Component k predicts μₖ + Σₖ[ξ,s] (s - sₖ) / Σₖ[s,s], and is weighted by its density at s.
    """
    phase_variances = mixture.covariances_[:, 0, 0]  # (K,)
    offsets = phases[:, None] - mixture.means_[:, 0]  # (N, K)
    log_densities = -(offsets**2 / phase_variances + np.log(phase_variances)) / 2
    responsibilities = softmax(np.log(mixture.weights_) + log_densities, axis=1)

    slopes = mixture.covariances_[:, 1:, 0] / phase_variances[:, None]  # (K, d)
    component_means = mixture.means_[:, 1:] + offsets[..., None] * slopes  # (N, K, d)
    explained = phase_variances[:, None, None] * slopes[:, :, None] * slopes[:, None, :]
    component_covariances = mixture.covariances_[:, 1:, 1:] - explained  # (K, d, d)

    mean = (responsibilities[..., None] * component_means).sum(axis=1)
    deviations = component_means - mean[:, None]
    within = np.tensordot(responsibilities, component_covariances, 1)
    between = (responsibilities[..., None] * deviations).transpose(0, 2, 1) @ deviations
    return mean, within + between
