"""The learners. All share Algorithm 2's buffer, fresh splits and Adam; they differ in adaptation and meta-gradient."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.robust_few_shot.images import WAYS, Batch, Episode
from benchmarks.robust_few_shot.network import Attack, Autograd, Classifier, Conv4, excess, penalised, tensor
from cml_robot.meta.first_order import FirstOrderLearner
from cml_robot.meta.online import BufferedLearner, LearnerSettings
from cml_robot.optim.primal_dual import Functions, Steps
from cml_robot.util.arrays import Array

SETTINGS = LearnerSettings(weight_rate=3e-3, scalar_rate=0.0, capacity=200)
QUERIES = 3  # of each class, in a meta-step
_TEST_EFFORT = 2  # times as many steps of adaptation as in training
_SUPPORT_ATTACK, _QUERY_ATTACK = 1, 2  # PGD steps in training; those on the support add up over adaptation


@dataclass(frozen=True)
class Setup:
    """Adaptation takes ``steps`` of size ``rate``. ``penalty`` weighs the constraint's excess; None means MOML."""

    network: Conv4
    epsilon: float
    rate: float
    penalty: float | None
    steps: int = 0
    seed: int = 0


class Constrained:
    """Constrained meta-learning: the support set's loss under attack is a constraint of adaptation."""

    def __init__(self, setup: Setup) -> None:
        self._setup, steps = setup, Steps(setup.steps, setup.rate, dual_rate=0.3)
        start = setup.network.initial(setup.seed)
        # A few steps end at no strict minimum, so the implicit gradient is damped.
        self._learner = FirstOrderLearner(
            start, 0.1, steps, SETTINGS, iterations=2, damping=10.0, seed=setup.seed
        )

    def round(self, episode: Episode, steps: int) -> None:
        self._learner.round(_Task(episode, self._setup), steps)

    def classifier(self, support: Batch) -> Classifier:
        return self._setup.network(
            tensor(self._learner.adapt(_training(support, self._setup), _TEST_EFFORT).x)
        )


@dataclass(frozen=True)
class _Task:
    episode: Episode
    setup: Setup

    @property
    def key(self) -> str:
        return self.episode.key

    def split(self, rng: np.random.Generator) -> tuple[Functions, Functions]:
        (support, query), setup = self.episode.draw(rng, QUERIES), self.setup

        def validation(weights: Tensor) -> Tensor:
            losses = Attack(query, setup.epsilon).losses(setup.network, weights, _QUERY_ATTACK)
            return penalised(losses, setup.penalty)[None]

        return _training(support, setup), partial(Autograd, validation)


def _training(support: Batch, setup: Setup) -> Functions:
    attack = Attack(support, setup.epsilon)

    def loss_and_constraint(weights: Tensor) -> Tensor:
        losses = attack.losses(setup.network, weights, _SUPPORT_ATTACK)
        return torch.stack([losses[0], excess(losses)])

    return partial(Autograd, loss_and_constraint)


class _Baseline(BufferedLearner[Episode]):
    def __init__(self, setup: Setup) -> None:
        super().__init__(SETTINGS.weight_rate, SETTINGS, setup.seed)
        self._setup, self._weights = setup, setup.network.initial(setup.seed)

    def classifier(self, support: Batch) -> Classifier:
        return self._classifier(self._adapt(tensor(self._weights).requires_grad_(), support, False).detach())

    def _adapt(self, weights: Tensor, support: Batch, learning: bool) -> Tensor:
        """A vector from which ``_classifier`` makes the task's classifier."""
        raise NotImplementedError

    def _classifier(self, adapted: Tensor) -> Classifier:
        return self._setup.network(adapted)

    def _differentiate(self, task: Episode) -> tuple[float, Array]:
        (support, query), setup = task.draw(self._rng, QUERIES), self._setup
        weights = tensor(self._weights).requires_grad_()
        adapted = self._adapt(weights, support, True)
        losses = Attack(query, setup.epsilon).losses(self._classifier, adapted, _QUERY_ATTACK)
        if setup.penalty is not None:
            (gradient,) = torch.autograd.grad(penalised(losses, setup.penalty), weights)
        else:  # the shortest gradient between the two objectives' lowers both
            clean, attacked = (torch.autograd.grad(loss, weights, retain_graph=True)[0] for loss in losses)
            apart = clean - attacked
            gradient = attacked + (-(attacked @ apart) / (apart @ apart + 1e-12)).clamp(0, 1) * apart
        return losses[0].item(), gradient.numpy()

    def _move(self, step: Array) -> None:
        self._weights = self._weights + step


class Maml(_Baseline):
    """Gradient steps, differentiated exactly. With MOML they are on the clean loss."""

    def _adapt(self, weights: Tensor, support: Batch, learning: bool) -> Tensor:
        setup, attack = self._setup, Attack(support, self._setup.epsilon)
        for _ in range(setup.steps if learning else _TEST_EFFORT * setup.steps):
            if setup.penalty is None:
                loss = functional.cross_entropy(setup.network(weights)(support.images), support.labels)
            else:
                loss = penalised(attack.losses(setup.network, weights, _SUPPORT_ATTACK), setup.penalty)
            weights = weights - self._rates() * torch.autograd.grad(loss, weights, create_graph=learning)[0]
        return weights

    def _rates(self) -> Tensor:
        return torch.full((len(self._weights),), self._setup.rate)


class Boil(Maml):
    """MAML that adapts the body alone."""

    def _rates(self) -> Tensor:
        rates = super()._rates()
        rates[-self._setup.network.head :] = 0.0
        return rates


class ProtoNet(_Baseline):
    """The nearest mean of a class's features. Here ``rate`` scales the squared distances."""

    def _adapt(self, weights: Tensor, support: Batch, learning: bool) -> Tensor:
        features = self._setup.network.features(weights, support.images)
        return torch.cat([weights, features.view(WAYS, -1, features.shape[1]).mean(dim=1).flatten()])

    def _classifier(self, adapted: Tensor) -> Classifier:
        weights, means = adapted[: len(self._weights)], adapted[len(self._weights) :].view(WAYS, -1)
        features = partial(self._setup.network.features, weights)
        return lambda images: -self._setup.rate * (features(images)[:, None] - means).square().sum(dim=2)
