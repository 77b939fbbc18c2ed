"""The product's meta-learner on letter tasks."""

from __future__ import annotations

from dataclasses import replace

from benchmarks.letters.tasks import PREDICTOR, Path2d, Task, Unbent, as_path
from cml_robot.meta.adaptation import MetaParameters, adapt
from cml_robot.meta.knowledge import Knowledge
from cml_robot.meta.online import LearnerSettings, OnlineLearner
from cml_robot.meta.prediction import without_constraints
from cml_robot.skills.network import Network

_RIGID = 1e9  # a λ at which adaptation cannot move the weights
_TOLERANCE = 0.05  # of linearising the network; the letter is 13 across
_STEPS = 2  # meta-gradient steps in a round


class Ours:
    """Algorithm 2.

    ``rank`` 0 is φ alone; without ``neural`` the network only holds the past solutions' mean.

    Without ``predicts`` it adapts under the constraint at once, as the paper does.
    """

    def __init__(
        self,
        seed: int,
        count: int,
        rank: int = 24,
        neural: bool = True,
        predicts: bool = True,
        regularisation: float = 300.0,
        jitter: float = 1e-3,
        gain: float = 1.0,
        rate: float = 1e-4,
    ) -> None:
        network = letter_network(count)
        known = Knowledge(
            network, network.initial_weights(seed), regularisation if neural else _RIGID, jitter, gain, rank
        )
        settings = LearnerSettings(
            weight_rate=rate if neural else 0.0, scalar_rate=0.08, tolerance=_TOLERANCE
        )
        self._learner = OnlineLearner(known, settings, seed, predictor=PREDICTOR if predicts else None)
        self._neural = neural
        self._predicts = predicts

    def answer(self, task: Task) -> Path2d:
        known = self._learner.knowledge
        if not self._predicts:
            return adapted_path(known.parameters, task)
        completion = without_constraints(task.problem(task.shown))
        mean = adapt(known.parameters, completion, _TOLERANCE).solution.x
        return as_path(task.circle.best(PREDICTOR.cost(known, mean)).x)

    def learn(self, task: Task) -> None:
        learner = self._learner
        learner.round(Unbent(task) if self._predicts else task, _STEPS)
        if not self._neural:
            learner.knowledge = replace(learner.knowledge, regularisation=_RIGID)
        # These belong to the prior, and serve any number of tasks.
        _ = learner.knowledge.parameters.centre
        learner.knowledge.past_spreads(PREDICTOR.width)


def letter_network(count: int) -> Network:
    """For ``count`` control points in the plane."""
    return Network(count, 2, scale=10.0, harmonics=count)


def adapted_path(parameters: MetaParameters, task: Task) -> Path2d:
    """Alg(λ, φ, D) on the points shown: the best of the task's starts."""
    problem = task.problem(task.shown)
    starts = task.starts(problem.cost)
    found = [adapt(parameters, problem, _TOLERANCE, start=start).solution for start in starts]
    return as_path(min(found, key=lambda solution: (not solution.feasible, solution.cost)).x)
