"""Baselines on the paper's ReLU network (8-128-128-128-2), in single precision with fused Adam."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import linear, softplus

from benchmarks.letters.tasks import SHOTS, Circle, Letter, Path2d, Task
from cml_robot.optim.implicit import conjugate_gradients
from cml_robot.util.arrays import Array

_WIDTHS = (8, 128, 128, 128, 2)
_SHARPNESS = 10.0  # β of the softplus
_BATCH = 64  # points in a step of meta-training
_FITTING_STEPS = 15  # in a round
_FUSED = torch.__version__ >= "2.4"  # earlier versions fuse Adam only on CUDA

Weights = Sequence[Tensor]


def _features(phases: Array) -> tuple[Tensor, Tensor]:
    """The paper's eight features of t in [-1, 1], and their derivatives in phase; (N, 8) each."""
    t, powers, rates = 2 * phases[:, None] - 1, np.arange(1, 5), np.pi * np.arange(1, 3)
    values = np.hstack([t**powers, np.sin(rates * t), np.cos(rates * t)])
    slopes = 2 * np.hstack(
        [powers * t ** (powers - 1), rates * np.cos(rates * t), -rates * np.sin(rates * t)]
    )
    return torch.tensor(values).float(), torch.tensor(slopes).float()


def _states(weights: Weights, value: Tensor, slope: Tensor) -> Tensor:
    """(q, dq/dphase), (N, 4). The velocity is carried forward, which is cheaper than a second autograd pass."""
    for index in range(0, len(weights), 2):
        if index:
            value = value.relu()
            slope = slope * value.detach().sign()
        value, slope = linear(value, weights[index], weights[index + 1]), linear(slope, weights[index])
    return torch.cat([value, slope], dim=1)


def _as_path(weights: Weights) -> Path2d:
    @torch.no_grad()
    def path(phases: Array, order: int) -> Array:
        return _states(weights, *_features(phases))[:, 2 * order : 2 * order + 2].double().numpy()

    return path


class _Data:
    """Points and a circle, as tensors."""

    def __init__(self, letter: Letter, circle: Circle) -> None:
        self._inputs, self._circle = _features(letter.phases), circle
        self._means, self._precisions, self._centre = (
            torch.tensor(array).float() for array in (letter.means, letter.precisions, circle.centre)
        )

    def __call__(self, weights: Weights) -> tuple[Tensor, Tensor]:
        """The paper's loss, and the mean softplus of the trespass."""
        states = _states(weights, *self._inputs)
        miss = states - self._means
        loss = (miss[:, :, None] * self._precisions * miss[:, None]).sum() / (2 * len(miss))
        trespass = self._circle.side * ((states[:, :2] - self._centre).norm(dim=1) - self._circle.radius)
        return loss, softplus(trespass, _SHARPNESS).mean()

    def penalised(self, weights: Weights, penalty: float) -> Tensor:
        loss, trespass = self(weights)
        return loss + penalty * trespass


class Scratch:
    """Adam primal-dual steps from random weights, under mean softplus ≤ ``allowance``."""

    def __init__(
        self,
        seed: int,
        count: int,
        rate: float,
        multiplier: float = 30.0,
        allowance: float = 0.01,
        regularisation: float = 0.0,
        steps: int = 100,
    ) -> None:
        self.rate, self.multiplier, self.allowance = rate, multiplier, allowance
        self.regularisation, self.steps = regularisation, steps
        torch.manual_seed(seed)
        self._phi = [p for pair in zip(_WIDTHS, _WIDTHS[1:]) for p in torch.nn.Linear(*pair).parameters()]

    def answer(self, task: Task) -> Path2d:
        return _as_path(self._adapt(_Data(task.shown, task.circle))[0])

    def learn(self, task: Task) -> None:
        """Nothing is kept."""

    def _adapt(self, data: _Data) -> tuple[Weights, float]:
        # Adam moves w - φ, so that its weight decay is the paper's (λ/2)|w - φ|².
        phi = [p.detach() for p in self._phi]
        change = [torch.zeros_like(p, requires_grad=True) for p in phi]
        adam = torch.optim.Adam(change, self.rate, weight_decay=self.regularisation, fused=_FUSED)
        multiplier = self.multiplier
        for step in range(self.steps):
            adam.param_groups[0]["lr"] = self.rate * min(1.0, 2 - 2 * step / self.steps)
            loss, trespass = data([p + c for p, c in zip(phi, change)])
            adam.zero_grad()
            (loss + multiplier * trespass).backward()
            adam.step()
            multiplier = max(multiplier + 0.1 * self.multiplier * (trespass.item() - self.allowance), 0.0)
        return [p + c for p, c in zip(phi, change)], multiplier


class _Remembering(Scratch):
    """Each round first fits φ to past tasks directly, as ours does, and then takes meta-gradient steps."""

    def __init__(self, seed: int, count: int, meta_rate: float = 3e-4, **settings: float) -> None:
        super().__init__(seed, count, **settings)
        self._rng, self._tasks = np.random.default_rng(seed), []
        self._fitting = torch.optim.Adam(self._phi, fused=_FUSED)
        self._meta = torch.optim.Adam(self._phi, meta_rate, fused=_FUSED)

    def learn(self, task: Task) -> None:
        self._tasks.append(task)
        self._fitting.param_groups[0]["lr"] = 0.01 / (1 + (len(self._tasks) / 15) ** 2)
        for _ in range(_FITTING_STEPS):
            self._fitting.zero_grad()
            self._split()[1].penalised(self._phi, self.multiplier).backward()
            self._fitting.step()
        for weight, gradient in zip(self._phi, self._meta_gradient(*self._split())):
            weight.grad = gradient.contiguous()
        self._meta.step()

    def _split(self) -> tuple[_Data, _Data]:
        task = self._tasks[self._rng.integers(len(self._tasks))]
        shots = SHOTS if len(task.shown.phases) == SHOTS else _BATCH
        return tuple(_Data(task.sample(self._rng, count), task.circle) for count in (shots, _BATCH))

    def _meta_gradient(self, training: _Data, validation: _Data) -> Weights:
        raise NotImplementedError


class PapersForm(_Remembering):
    """100 primal-dual steps from φ, and equation 6 by five conjugate-gradient steps."""

    def _meta_gradient(self, training: _Data, validation: _Data) -> Weights:
        weights, multiplier = self._adapt(training)
        loss, trespass = training(weights)
        slope = torch.autograd.grad(loss + multiplier * trespass, weights, create_graph=True)
        normal = _flat(torch.autograd.grad(trespass, weights, retain_graph=True)) * (multiplier > 0)
        normal /= max(np.linalg.norm(normal), 1e-12)

        def shaped(v: Array) -> Weights:
            parts = torch.tensor(v).float().split([w.numel() for w in weights])
            return [part.view_as(w) for part, w in zip(parts, weights)]

        def hessian(v: Array) -> Array:
            return (
                _flat(torch.autograd.grad(slope, weights, shaped(v), retain_graph=True))
                + self.regularisation * v
            )

        right = _flat(torch.autograd.grad(validation(weights)[0], weights))
        v = conjugate_gradients(hessian, right, lambda r: r - normal * (normal @ r), iterations=5)
        return shaped(self.regularisation * v)


class Maml(_Remembering):
    """Second-order MAML through five clipped gradient steps on the penalised loss; it answers with ``steps``."""

    def answer(self, task: Task) -> Path2d:
        return _as_path(self._descend(_Data(task.shown, task.circle), self.steps, False))

    def _descend(self, data: _Data, steps: int, second_order: bool) -> Weights:
        weights = self._phi
        for step in range(steps):
            slope = torch.autograd.grad(
                data.penalised(weights, self.multiplier), weights, create_graph=second_order
            )
            size = float(torch.stack([g.detach().norm() for g in slope]).norm())
            rate = self.rate * (1 - step / steps) / max(size, 1.0)
            weights = [torch.add(w, g, alpha=-rate) for w, g in zip(weights, slope)]
        return weights

    def _meta_gradient(self, training: _Data, validation: _Data) -> Weights:
        return torch.autograd.grad(
            validation.penalised(self._descend(training, 5, True), self.multiplier), self._phi
        )


def _flat(tensors: Weights) -> Array:
    return torch.cat([tensor.reshape(-1) for tensor in tensors]).double().numpy()
