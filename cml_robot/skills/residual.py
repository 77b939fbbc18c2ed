"""What a motion's shape owes to the layout beyond blending: a Gaussian process over the objects' relative poses.

All outputs share one Matérn 3/2 kernel with a length for each input,

    k(x, x′) = (1 + √3 r) exp(-√3 r),    r = ‖(x - x′) / lengths‖,

and the residual at x is k(x, X) (K + noise · I)⁻¹ (Y - mean Y). Far from every past layout it fades to nothing.
"""

from __future__ import annotations

import warnings
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from cml_robot.util.arrays import Array

_FEWEST_TASKS = 8
_FOLDS = 4
_LEAST_GAIN = 0.05  # share of the held-out squared error that the residual must save
_STANDARD_ERRORS = 2.0  # by which it must win
_DIRECTIONS = 4  # principal ones of the outputs, to which the kernel is fitted
_SMALLEST_SCALE = 0.01  # m or rad; an input that varies less is mostly measuring noise


@dataclass(frozen=True, eq=False)
class ResidualKernel:
    """The ``lengths`` (F,) in the inputs' units, and the ``noise`` variance as a share of the signal's."""

    lengths: Array
    noise: float

    def __call__(self, first: Array, second: Array) -> Array:
        """k between inputs (A, F) and (B, F), as (A, B)."""
        scaled = np.sqrt(3) * cdist(first / self.lengths, second / self.lengths)
        return (1 + scaled) * np.exp(-scaled)

    def residuals(self, inputs: Array, outputs: Array, at: Array) -> Array:
        """What to add to the mean of ``outputs`` (T, n), seen at ``inputs`` (T, F), at new inputs (B, F): (B, n)."""
        gram = self(inputs, inputs) + self.noise * np.eye(len(inputs))
        return self(at, inputs) @ np.linalg.solve(gram, outputs - outputs.mean(axis=0))


def proven_kernel(inputs: Array, outputs: Array) -> ResidualKernel | None:
    """The kernel for inputs (T, F) and outputs (T, n), or None unless it beats their mean on held-out tasks.

    Each fold gets a kernel of its own: with so many lengths, one that was fitted to all tasks would win on noise.
    """
    if len(inputs) < _FEWEST_TASKS or not inputs.size:
        return None
    error_of_mean = np.zeros(len(inputs))
    error_with_residual = np.zeros(len(inputs))
    for fold in range(_FOLDS):
        is_held_out = np.arange(len(inputs)) % _FOLDS == fold
        training = inputs[~is_held_out], outputs[~is_held_out]
        wanted = outputs[is_held_out] - outputs[~is_held_out].mean(axis=0)
        predicted = _fitted_kernel(*training).residuals(*training, inputs[is_held_out])
        error_of_mean[is_held_out] = (wanted**2).sum(axis=1)
        error_with_residual[is_held_out] = ((wanted - predicted) ** 2).sum(axis=1)
    gains = error_of_mean - error_with_residual
    standard_error = gains.std(ddof=1) / np.sqrt(len(gains))
    needed = max(_LEAST_GAIN * error_of_mean.mean(), _STANDARD_ERRORS * standard_error)
    return _fitted_kernel(inputs, outputs) if gains.mean() > needed else None


def _fitted_kernel(inputs: Array, outputs: Array) -> ResidualKernel:
    """By the greatest marginal likelihood."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

    scales = np.maximum(inputs.std(axis=0), _SMALLEST_SCALE)
    left, sizes, _ = np.linalg.svd(outputs - outputs.mean(axis=0), full_matrices=False)
    scores = left[:, :_DIRECTIONS] * sizes[:_DIRECTIONS]
    signal = ConstantKernel(1.0, (1e-2, 1e2)) * Matern(np.full(len(scales), 5.0), (0.5, 1e3), nu=1.5)
    process = GaussianProcessRegressor(signal + WhiteKernel(0.3, (1e-3, 10.0)))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # an input that does not matter ends on its bound
        process.fit(inputs / scales, scores / (scores.std() + 1e-12))
    found = process.kernel_.get_params()
    return ResidualKernel(
        lengths=scales * found["k1__k2__length_scale"],
        noise=float(found["k2__noise_level"] / found["k1__k1__constant_value"]),
    )
