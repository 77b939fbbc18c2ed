import numpy as np
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern

from cml_robot.skills.residual import ResidualKernel, proven_kernel


def examples(count, strength, seed):
    """Outputs that depend on the first of four inputs, with noise."""
    rng = np.random.default_rng(seed)
    inputs = rng.uniform(-1, 1, (count, 4))
    signal = np.outer(np.sin(2 * inputs[:, 0]), np.linspace(0, 1, 12))
    return inputs, strength * signal + rng.normal(0, 0.1, signal.shape)


def test_the_residual_is_the_posterior_mean_and_fades_far_away():
    inputs, outputs = examples(20, 1.0, 0)
    kernel = ResidualKernel(np.array([0.5, 1, 2, 3]), noise=0.1)
    process = GaussianProcessRegressor(Matern(kernel.lengths, nu=1.5), alpha=0.1, optimizer=None)
    process.fit(inputs, outputs - outputs.mean(axis=0))
    at = inputs[:5] + 0.2
    assert kernel.residuals(inputs, outputs, at) == pytest.approx(process.predict(at))
    assert np.abs(kernel.residuals(inputs, outputs, at + 50)).max() < 1e-9


@pytest.mark.parametrize("seed", range(2))
def test_it_joins_only_if_it_wins_on_held_out_tasks(seed):
    assert proven_kernel(*examples(24, 1.0, seed)).lengths.argmin() == 0
    assert proven_kernel(*examples(24, 0.0, seed)) is None
    assert proven_kernel(*examples(5, 1.0, seed)) is None
