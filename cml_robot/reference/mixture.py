"""Gaussian mixtures over (phase, state), and their regression on phase."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from cml_robot.util.arrays import Array

_EM_STEPS = 4  # with more, components settle on single takes and no longer tile the phase
_SETTLED = 1e-3  # change in the mean log likelihood that ends the steps early


class Mixture(NamedTuple):
    """Weights (K,), means (K, 1 + d) and covariances (K, 1 + d, 1 + d)."""

    weights: Array
    means: Array
    covariances: Array


def fit_mixture(samples: Array, components: int, floor: float) -> Mixture:
    """Expectation-maximisation, begun from equal slices of the phase.

    Args:
        samples: (S, 1 + d). The first column is the phase, from zero and in any unit.
        components: How many Gaussians.
        floor: Added to every variance.
    """
    # The outer slices are half as wide and sit on the ends, where regression would otherwise extrapolate.
    phases = samples[:, 0]
    slices = np.round(phases / phases.max() * (components - 1)).astype(int)
    mixture = _maximise(samples, np.eye(components)[:, slices], floor)
    previous = -np.inf
    for _ in range(_EM_STEPS):
        responsibilities, likelihood = _expect(samples, mixture)
        mixture = _maximise(samples, responsibilities, floor)
        if abs(likelihood - previous) < _SETTLED:
            break
        previous = likelihood
    return mixture


def _expect(samples: Array, mixture: Mixture) -> tuple[Array, float]:
    """Each component's share (K, S) of each sample, and the mean log likelihood up to a constant."""
    roots = np.linalg.cholesky(mixture.covariances)
    whitened = (samples - mixture.means[:, None]) @ np.linalg.inv(roots).transpose(0, 2, 1)
    log_volumes = np.log(roots.diagonal(axis1=1, axis2=2)).sum(axis=1)
    squares = np.einsum("ksi,ksi->ks", whitened, whitened)
    log_densities = (np.log(mixture.weights) - log_volumes)[:, None] - squares / 2

    highest = log_densities.max(axis=0)
    densities = np.exp(log_densities - highest)
    totals = densities.sum(axis=0)
    return densities / totals, float(np.mean(highest + np.log(totals)))


def _maximise(samples: Array, responsibilities: Array, floor: float) -> Mixture:
    """The likeliest mixture, given each component's share (K, S) of each sample."""
    counts = responsibilities.sum(axis=1) + 10 * np.finfo(float).eps  # a component may have lost every sample
    means = responsibilities @ samples / counts[:, None]
    deviations = samples - means[:, None]
    scatter = (responsibilities[..., None] * deviations).transpose(0, 2, 1) @ deviations
    covariances = scatter / counts[:, None, None] + floor * np.eye(samples.shape[1])
    return Mixture(counts / counts.sum(), means, covariances)


def regress(mixture: Mixture, phases: Array) -> tuple[Array, Array]:
    """Mean (N, d) and covariance (N, d, d) of the state given each of phases (N,), by matching moments.

    Component k predicts μₖ + Σₖ[ξ,s] (s - sₖ) / Σₖ[s,s], and is weighted by its density at s.
    """
    phase_variances = mixture.covariances[:, 0, 0]  # (K,)
    offsets = phases[:, None] - mixture.means[:, 0]  # (N, K)
    log_densities = -(offsets**2 / phase_variances + np.log(phase_variances)) / 2
    responsibilities = softmax(np.log(mixture.weights) + log_densities, axis=1)

    slopes = mixture.covariances[:, 1:, 0] / phase_variances[:, None]  # (K, d)
    component_means = mixture.means[:, 1:] + offsets[..., None] * slopes  # (N, K, d)
    explained = phase_variances[:, None, None] * slopes[:, :, None] * slopes[:, None, :]
    component_covariances = mixture.covariances[:, 1:, 1:] - explained  # (K, d, d)

    mean = (responsibilities[..., None] * component_means).sum(axis=1)
    deviations = component_means - mean[:, None]
    within = np.tensordot(responsibilities, component_covariances, 1)
    between = (responsibilities[..., None] * deviations).transpose(0, 2, 1) @ deviations
    return mean, within + between
