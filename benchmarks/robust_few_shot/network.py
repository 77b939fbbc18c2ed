"""Conv-4 as a function of one flat vector of weights, the attack on it, and its losses as the solvers take them."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.robust_few_shot.images import WAYS, Batch
from cml_robot.optim.implicit import Operator
from cml_robot.util.arrays import Array

TOLERANCE = 1.3  # the loss under attack may be this many times the clean loss
Classifier = Callable[[Tensor], Tensor]


class Conv4:
    """Four blocks of convolution, batch normalisation, ReLU and pooling, then a linear head.

    As is usual in MAML, each batch is normalised by its own statistics.
    """

    def __init__(self, channels: int, size: int, filters: int) -> None:
        blocks = [[(filters, inputs, 3, 3), (filters,), (filters,)] for inputs in (channels, *[filters] * 3)]
        self._shapes = [*sum(blocks, []), (WAYS, filters * (size // 16) ** 2), (WAYS,)]
        self._sizes = [math.prod(shape) for shape in self._shapes]
        self.head = sum(self._sizes[-2:])  # how many of the last weights are the head's

    def initial(self, seed: int) -> Array:
        rng = np.random.default_rng(seed)
        parts = [
            rng.uniform(-1, 1, size) / math.sqrt(size / shape[0])
            if len(shape) > 1
            else np.full(size, index % 3 == 1)
            for index, (shape, size) in enumerate(zip(self._shapes, self._sizes))
        ]
        parts[-1] = np.zeros(WAYS)
        return np.concatenate(parts)

    def features(self, weights: Tensor, images: Tensor) -> Tensor:
        parts, x = self._parts(weights), images
        for kernel, gain, bias in zip(parts[0:12:3], parts[1:12:3], parts[2:12:3]):
            x = functional.conv2d(x, kernel, padding=1).contiguous(memory_format=torch.channels_last)
            x = functional.batch_norm(x, None, None, gain, bias, training=True)
            x = functional.max_pool2d(x, 2).relu()  # the same as ReLU first, on a quarter of the numbers
        return x.flatten(1)

    def __call__(self, weights: Tensor) -> Classifier:
        return lambda images: functional.linear(self.features(weights, images), *self._parts(weights)[-2:])

    def _parts(self, weights: Tensor) -> list[Tensor]:
        return [part.view(shape) for part, shape in zip(weights.split(self._sizes), self._shapes)]


@dataclass
class Attack:
    """PGD on one batch, within ``epsilon`` of each pixel. Each call goes on from the images of the last."""

    batch: Batch
    epsilon: float
    images: Tensor | None = None

    def __call__(self, classifier: Classifier, steps: int) -> Tensor:
        clean, epsilon = self.batch.images, self.epsilon
        low, high = (clean - epsilon).clamp(min=0), (clean + epsilon).clamp(max=1)
        images = low + (high - low) * torch.rand_like(clean) if self.images is None else self.images
        for _ in range(steps):
            images = images.detach().requires_grad_()
            (slope,) = torch.autograd.grad(
                functional.cross_entropy(classifier(images), self.batch.labels), images
            )
            images = (images.detach() + min(2.5 / steps, 1.25) * epsilon * slope.sign()).clamp(low, high)
        self.images = images
        return images

    def losses(self, make: Callable[[Tensor], Classifier], weights: Tensor, steps: int) -> Tensor:
        """The clean loss and the loss under attack, (2,), differentiable in ``weights``."""
        both, classifier = (self.batch.images, self(make(weights.detach()), steps)), make(weights)
        return torch.stack([functional.cross_entropy(classifier(each), self.batch.labels) for each in both])


def excess(losses: Tensor) -> Tensor:
    """The constraint, which must be at most 0."""
    return losses[1] - TOLERANCE * losses[0]


def penalised(losses: Tensor, penalty: float) -> Tensor:
    return losses[0] + penalty * excess(losses).relu()


def tensor(array: Array) -> Tensor:
    return torch.tensor(array, dtype=torch.get_default_dtype())


class Autograd:
    """An ``Expansion`` of any torch function from weights (n,) to values (m + 1,)."""

    def __init__(self, function: Callable[[Tensor], Tensor], x: Array) -> None:
        self._x = tensor(x).requires_grad_()
        self._values = function(self._x)
        self.values = self._values.detach().numpy()

    def gradient(self, weights: Array) -> Array:
        return torch.autograd.grad(self._values, self._x, tensor(weights), retain_graph=True)[0].numpy()

    def hessian(self, weights: Array) -> Operator:
        (gradient,) = torch.autograd.grad(self._values, self._x, tensor(weights), create_graph=True)
        return lambda v: torch.autograd.grad(gradient, self._x, tensor(v), retain_graph=True)[0].numpy()
