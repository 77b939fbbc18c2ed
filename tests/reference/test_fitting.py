from pathlib import Path

import numpy as np
import pytest
from sklearn.mixture import GaussianMixture

import cml_robot as cml
from cml_robot.motion.warping import interpolate
from cml_robot.reference.mixture import fit_mixture, regress

CORNERS = np.array([[0, 0], [1, 0], [1, 1], [0.2, 0.3], [0, 1.0]])


def zigzag(times, corners=CORNERS, rate=100, noise=1e-4):
    grid = np.arange(0, times[-1] + 0.7, 1 / rate)
    jitter = np.random.default_rng(0).normal(0, noise, (len(grid), 2))
    return cml.Demonstration("ab", grid, interpolate(grid, np.array(times), corners) + jitter)


@pytest.mark.parametrize("copies", [1, 2])
def test_twenty_samples_or_identical_takes_give_a_proper_gaussian(copies):
    times = np.linspace(0, 2, 20)
    reference = cml.fit_reference([cml.Demonstration("ab", times, np.c_[np.sin(times), times])] * copies)
    assert np.linalg.eigvalsh(reference.covariance).min() > 0
    assert reference.positions[:, 0] == pytest.approx(np.sin(reference.positions[:, 1]), abs=0.02)


def test_corners_survive_different_paces_idle_time_and_a_pause():
    paused = zigzag([2, 3, 4.5, 6.5, 7, 8], CORNERS[[0, 1, 2, 2, 3, 4]])
    reference = cml.fit_reference([zigzag([0, 0.3, 1, 1.5, 2]), zigzag([1, 2.2, 2.7, 3.5, 4]), paused])
    assert np.linalg.norm(reference.positions[:, None] - CORNERS, axis=2).min(axis=0).max() < 0.04
    assert reference.times[-1] == pytest.approx(3, abs=0.4)


def test_a_winding_motion_gets_more_components_than_a_straight_one():
    straight, winding = zigzag([0, 3], CORNERS[:2]), zigzag([0, 1, 2, 3, 4])
    assert cml.fit_reference([straight]).components < cml.fit_reference([winding]).components


def test_the_covariance_is_wide_where_takes_differ():
    times = np.linspace(0, 1, 100)
    takes = [
        cml.Demonstration("ab", times, np.c_[2 * times, h * np.sin(np.pi * times) ** 2])
        for h in (-0.2, 0, 0.2)
    ]
    spread = np.sqrt(cml.fit_reference(takes).covariance[:, 1, 1])
    assert spread[len(spread) // 2] > 3 * spread[0]


def test_a_motionless_take_is_refused():
    with pytest.raises(cml.InputError, match="motionless"):
        cml.fit_reference([zigzag([0, 3], CORNERS[[0, 0]])])


def test_regression_recovers_a_known_conditional():
    rng = np.random.default_rng(0)
    phase = rng.random(20000)
    mixture = fit_mixture(np.c_[phase, 2 * phase + rng.normal(0, 0.1, len(phase))], 4, 1e-9)
    mean, covariance = regress(mixture, np.array([0.2, 0.7]))
    assert mean[:, 0] == pytest.approx([0.4, 1.4], abs=0.01)
    assert covariance[:, 0, 0] == pytest.approx(0.01, rel=0.1)


def test_a_stored_reference_opens():
    data = (Path(__file__).parents[1] / "fixtures/reference-1.zip").read_bytes()
    reference = cml.Reference.from_bytes(data)
    assert reference.positions[-1] == pytest.approx([1, 2], abs=1e-3)
    assert np.array_equal(cml.Reference.from_bytes(reference.to_bytes()).covariance, reference.covariance)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("floor", [1e-4, 100.0])  # the wide one settles before the last step
def test_the_mixture_agrees_with_scikit_learns(floor):
    phases = np.tile(np.linspace(0, 60, 60), 3)
    noise = np.random.default_rng(0).normal(0, 0.05, (180, 2))
    samples = np.c_[phases, np.c_[np.sin(phases / 9), np.cos(phases / 5)] + noise]
    slices = np.round(phases / 12).astype(int)
    groups = [samples[slices == index] for index in range(6)]
    theirs = GaussianMixture(
        6,
        reg_covar=floor,
        max_iter=4,
        weights_init=np.bincount(slices) / 180,
        means_init=[group.mean(axis=0) for group in groups],
        precisions_init=[np.linalg.inv(np.cov(group.T, bias=True) + floor * np.eye(3)) for group in groups],
    ).fit(samples)
    ours = fit_mixture(samples, 6, floor)
    assert ours.weights == pytest.approx(theirs.weights_, abs=1e-9)
    assert ours.means == pytest.approx(theirs.means_, abs=1e-9)
    assert ours.covariances == pytest.approx(theirs.covariances_, abs=1e-9)
