"""Gaussian mixtures over (phase, state), and their regression on phase."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from scipy.special import softmax

from cml_robot.util.arrays import Array

_EM_STEPS = 4  # with more, components settle on single takes and no longer tile the phase


def fit_mixture(samples: Array, components: int, floor: float) -> Any:
    """A scikit-learn mixture of samples (S, 1 + d), begun from equal slices of the first column, the phase.

    Args:
        floor: Added to every variance.
    """
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture

    # The outer slices are half as wide and sit on the ends, where regression would otherwise extrapolate.
    slices = np.round(samples[:, 0] / samples[:, 0].max() * (components - 1)).astype(int)
    groups = [samples[slices == index] for index in range(components)]
    covariances = np.array(
        [np.cov(group.T, bias=True) + floor * np.eye(samples.shape[1]) for group in groups]
    )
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
    variances, offsets = mixture.covariances_[:, 0, 0], phases[:, None] - mixture.means_[:, 0]
    shares = softmax(np.log(mixture.weights_) - (offsets**2 / variances + np.log(variances)) / 2, axis=1)
    slopes = mixture.covariances_[:, 1:, 0] / variances[:, None]
    means = mixture.means_[:, 1:] + offsets[..., None] * slopes
    within = (
        mixture.covariances_[:, 1:, 1:] - variances[:, None, None] * slopes[:, :, None] * slopes[:, None, :]
    )
    mean = (shares[..., None] * means).sum(axis=1)
    apart = means - mean[:, None]
    return mean, np.tensordot(shares, within, 1) + (shares[..., None] * apart).transpose(0, 2, 1) @ apart
