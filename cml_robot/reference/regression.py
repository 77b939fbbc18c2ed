"""Gaussian mixture regression (GMR) of aligned takes: the mean and covariance of the state at each phase."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from cml_robot.reference.mixture import fit_mixture, regress
from cml_robot.util.arrays import Array

_FIDELITY = 0.003  # share of the motion's extent that regression may lose, as a root mean square
_VELOCITY_SCALE = 1.6  # samples; makes velocities count little in assigning samples to components
_WINDOW = 160  # samples
_OVERLAP = 8  # samples


class Regression(NamedTuple):
    """Mean (N, 2D) and covariance (N, 2D, 2D) of (q, dq/dphase), and how many Gaussians gave them."""

    mean: Array
    covariance: Array
    components: int


def regress_takes(takes: Array) -> Regression:
    """Fit a mixture to each window of a long motion, and cross-fade. Components are local, so little is lost.

    Args:
        takes: Positions at N evenly spaced phases, (H, N, D), rad.
    """
    _, length, joints = takes.shape
    extent = float(np.linalg.norm(np.ptp(takes, axis=1), axis=1).mean())
    phase_step = 1 / (length - 1)

    windows = max(1, length // _WINDOW)
    edges = np.linspace(0, length, windows + 1).astype(int)
    starts = np.maximum(edges[:-1] - _OVERLAP, 0)
    stops = np.minimum(edges[1:] + _OVERLAP, length)

    mean = np.zeros((length, 2 * joints))
    covariance = np.zeros((length, 2 * joints, 2 * joints))
    total_weight = np.zeros(length)
    components = 0
    for start, stop in zip(starts, stops):
        window = _regress_window(takes[:, start:stop], extent, phase_step)
        from_start = np.arange(1, stop - start + 1)
        weight = np.minimum(from_start, from_start[::-1]) ** 2.0
        mean[start:stop] += weight[:, None] * window.mean
        covariance[start:stop] += weight[:, None, None] * window.covariance
        total_weight[start:stop] += weight
        components += window.components
    return Regression(mean / total_weight[:, None], covariance / total_weight[:, None, None], components)


def _regress_window(takes: Array, extent: float, phase_step: float) -> Regression:
    """GMR with the fewest components that reproduce the takes' mean.

    Samples along a path are far from independent, so likelihood criteria would always ask for more.

    Args:
        takes: (H, N, D), rad.
        extent: The size of the whole motion, rad.
        phase_step: From one sample to the next, in the whole motion's phase.
    """
    count, length, joints = takes.shape
    average = takes.mean(axis=0)
    spread = float(np.sqrt(takes.var(axis=0).sum(axis=1).mean()))

    velocities = gaussian_filter1d(np.gradient(takes, phase_step, axis=1), 1.0, axis=1)
    states = np.concatenate([takes, velocities], axis=2).reshape(-1, 2 * joints)
    units = np.repeat([extent, extent / (_VELOCITY_SCALE * phase_step)], joints)
    phases = np.linspace(0, 1, length)
    clock = phases * length
    samples = np.c_[np.tile(clock, count), states / units]
    # One floor serves all columns: it must cover the takes' spread, yet be far below a component's length in phase.
    floor = max(spread / extent / 2, 0.01) ** 2

    allowed_error = max(_FIDELITY * extent, 0.15 * spread / np.sqrt(count))
    most_components = length // 4
    components = max(5, length // 24)
    while True:
        mixture = fit_mixture(samples, components, floor)
        mean, covariance = regress(mixture, clock)
        mean *= units
        misfit = average - mean[:, :joints]
        error = np.sqrt((misfit**2).sum(axis=1).mean())
        if error <= allowed_error or components >= most_components:
            break
        components = min(components * 3 // 2, most_components)

    # The mean starts and ends exactly where the takes do on average.
    mean[:, :joints] += np.outer(1 - phases, misfit[0]) + np.outer(phases, misfit[-1])
    without_floor = covariance - floor * np.eye(2 * joints)
    return Regression(mean, without_floor * np.outer(units, units), components)
