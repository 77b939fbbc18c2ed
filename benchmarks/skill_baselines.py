"""What one would use in place of a prior. Each returns a joint path (N, D) between a start and a goal."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from benchmarks.results import MissingInput
from cml_robot.motion.warping import interpolate
from cml_robot.reference.reference import Reference
from cml_robot.util.arrays import Array

GRID = np.linspace(0, 1, 100)
RIDGES = 10.0 ** np.arange(-5, 0.1, 0.5)  # rad²
KMP_SETTINGS = [(length, weight) for length in (0.1, 0.2, 0.4) for weight in (1.0, 10.0)]


def on_grid(reference: Reference) -> Array:
    """The reference's mean at the phases of GRID. Baselines get the product's trimming and phase."""
    return interpolate(GRID, reference.phases, reference.positions)


def shifted_mean(paths: Array, start: Array, goal: Array) -> Array:
    """The mean of paths (H, N, D), moved onto the ends by a linear blend."""
    return _onto_ends(paths.mean(axis=0), start, goal)


def conditioned_gaussian(paths: Array, start: Array, goal: Array) -> Array:
    """A Gaussian over paths (H, N, D) conditioned on the ends, with the noise that predicts those paths best."""

    def predict(known: Array, ends: Array, ridge: float) -> Array:
        mean = known.mean(axis=0)
        spread = (known - mean) / np.sqrt(len(known) - 1)
        seen = spread[:, [0, -1]].reshape(len(known), -1)
        shares = np.linalg.solve(
            seen @ seen.T + ridge * np.eye(len(known)), seen @ (ends - mean[[0, -1]]).ravel()
        )
        return _onto_ends(mean + np.tensordot(shares, spread, 1), *ends)

    def error(ridge: float) -> float:
        guesses = [predict(np.delete(paths, i, axis=0), path[[0, -1]], ridge) for i, path in enumerate(paths)]
        return float(np.linalg.norm(guesses - paths, axis=2).mean())

    return predict(paths, np.array([start, goal]), min(RIDGES, key=error))


def dmp(paths: Array, start: Array, goal: Array) -> Array:
    """A dynamic movement primitive of the mean path, with smooth scaling to the new ends."""
    try:
        from movement_primitives.dmp import DMP
    except ImportError:
        raise MissingInput(
            "movement_primitives is not installed; it comes with the 'benchmarks' extra"
        ) from None
    primitive = DMP(paths.shape[2], execution_time=1.0, dt=0.01, n_weights_per_dim=30, smooth_scaling=True)
    primitive.imitate(GRID, paths.mean(axis=0))
    primitive.configure(start_y=np.array(start), goal_y=np.array(goal))
    return primitive.open_loop()[1]


def kmp(reference: Reference, start: Array, goal: Array, length: float, weight: float) -> Array:
    """Kernelised movement primitive: k(s)(K + weight Σ)⁻¹μ, with the ends as via-points of tiny variance."""
    joints, picks = len(start), np.linspace(0, len(reference.times) - 1, 40).astype(int)
    targets, phases = reference.positions[picks].copy(), reference.phases[picks]
    noise = weight * reference.covariance[picks, :joints, :joints]
    targets[[0, -1]], noise[[0, -1]] = (start, goal), 1e-8 * np.eye(joints)

    def kernel(at: Array) -> Array:
        return 0.1 * np.exp(-(np.subtract.outer(at, phases) ** 2) / (2 * length**2))

    gram = np.kron(kernel(phases), np.eye(joints)).reshape(len(picks), joints, len(picks), joints)
    gram[np.arange(len(picks)), :, np.arange(len(picks))] += noise
    mean = targets.mean(axis=0)
    shares = np.linalg.solve(gram.reshape(targets.size, -1), (targets - mean).ravel())
    return mean + kernel(GRID) @ shares.reshape(targets.shape)


def _onto_ends(path: Array, start: Array, goal: Array) -> Array:
    return path + np.outer(1 - GRID, start - path[0]) + np.outer(GRID, goal - path[-1])


GOAL_ONLY: dict[str, Callable[[Array, Array, Array], Array]] = {
    "DMP": dmp,
    "Mean shifted to the ends": shifted_mean,
    "Gaussian conditioning (covariance alone)": conditioned_gaussian,
}
