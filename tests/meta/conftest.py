from dataclasses import dataclass

import numpy as np
import pytest

from cml_robot.meta.adaptation import AdaptationProblem
from cml_robot.meta.knowledge import Knowledge
from cml_robot.optim.quadratic import Quadratic
from cml_robot.optim.sqp import Linearisation, SolverTolerances
from cml_robot.skills.network import Network

SIZE = 16  # eight points in the plane


def within(radius):
    """Every point stays within a circle."""

    def constraints(x):
        points = x.reshape(-1, 2)
        jacobian = -2 * np.kron(np.eye(len(points)), [1, 1]) * x
        return Linearisation(
            radius**2 - (points**2).sum(axis=1), jacobian, lambda mu: np.diag(2 * np.repeat(mu, 2)), True
        )

    return constraints


@dataclass
class Arc:
    """Points on a shifted arc, of which a few are seen."""

    key: str
    solution: np.ndarray
    radius: float = 50.0

    def split(self, rng):
        seen = np.repeat(rng.permutation(8) < 2, 2)
        training, validation = (
            Quadratic.around(self.solution, np.diag(10.0 * mask)) for mask in (seen, ~seen)
        )
        exact = SolverTolerances(violation=1e-11, decrease=1e-20)
        return AdaptationProblem(
            training, np.full(SIZE, -np.inf), np.full(SIZE, np.inf), within(self.radius), exact
        ), validation


@pytest.fixture
def arcs():
    rng, angles = np.random.default_rng(0), np.linspace(0, 5, 8)
    shape = np.c_[np.cos(angles), np.sin(angles)]
    return [Arc(str(index), (shape + rng.normal(0, 0.3, 2)).ravel()) for index in range(30)]


@pytest.fixture
def blank():
    network = Network(8, 2, hidden=(12, 12))
    return Knowledge(network, network.initial_weights(), regularisation=3.0, jitter=1e-4)
