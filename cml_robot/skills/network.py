"""The trajectory network: from phase to a spline's control points."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cml_robot.motion.spline import REST, control_phases
from cml_robot.util.arrays import Array


@dataclass(frozen=True)
class Network:
    """A tanh network, evaluated at the phases of ``count`` control points of ``joints`` dimensions.

    Its weights are one flat vector, and its n = count · joints outputs are the control points, row by row.
    Each layer divides by the root of its width, so a unit of any weight has a like effect; ``scale`` is the
    size of that effect, in the outputs' unit. With ``at_rest`` the spline starts and ends at rest for any weights.
    """

    count: int
    joints: int
    scale: float = 1.0
    hidden: tuple[int, ...] = (64, 64)
    harmonics: int = 16
    at_rest: bool = False

    def __call__(self, weights: Array) -> NetworkTangent:
        return NetworkTangent(self, weights)

    @cached_property
    def features(self) -> Array:
        """(count, F): cosines of phase. Their falling amplitudes make smooth changes cheaper than sharp ones."""
        orders = np.arange(1, self.harmonics + 1)
        phases = control_phases(self.count)
        if self.at_rest:
            phases[:REST] = 0.0
            phases[-REST:] = 1.0
        amplitudes = 3 / orders**1.5
        return np.cos(np.pi * np.outer(phases, orders)) * amplitudes

    @cached_property
    def shapes(self) -> list[tuple[int, int]]:
        """(inputs + 1, outputs) of each layer; the last row is the bias."""
        widths = [self.harmonics, *self.hidden, self.joints]
        return [(inputs + 1, outputs) for inputs, outputs in zip(widths, widths[1:])]

    @cached_property
    def gains(self) -> list[float]:
        """What each layer's result is multiplied by."""
        gains = [inputs**-0.5 for inputs, _ in self.shapes]
        return [*gains[:-1], gains[-1] * self.scale]

    @property
    def size(self) -> int:
        """The number of weights, P."""
        return sum(rows * columns for rows, columns in self.shapes)

    def layers(self, weights: Any) -> list[Any]:
        """Views of a flat array or tensor as one matrix a layer."""
        matrices = []
        first = 0
        for rows, columns in self.shapes:
            last = first + rows * columns
            matrices.append(weights[first:last].reshape(rows, columns))
            first = last
        return matrices

    def initial_weights(self, seed: int = 0) -> Array:
        """Standard normal weights, (P,)."""
        return np.random.default_rng(seed).standard_normal(self.size)

    def differentiable(self, weights: Any) -> Any:
        """The outputs (n,) for a torch tensor of weights, under autograd."""
        import torch  # slow to import, and planning does not need it

        signal = torch.from_numpy(self.features)
        for index, (layer, gain) in enumerate(zip(self.layers(weights), self.gains)):
            inputs = torch.tanh(signal) if index else signal
            signal = gain * (inputs @ layer[:-1] + layer[-1])
        return signal.reshape(-1)


class NetworkTangent:
    """The network and its first derivatives at given weights; a ``meta.adaptation.Tangent``.

    Output (m, d) changes with layer l's weights as input_l[m] ⊗ sensitivity_l[m, d], so the Jacobian is never formed.
    """

    def __init__(self, network: Network, weights: Array) -> None:
        self._network = network
        self._weights = weights
        self._layers = network.layers(weights)
        self._inputs: list[Array] = []  # (count, inputs + 1) each
        signal = network.features
        for index, (layer, gain) in enumerate(zip(self._layers, network.gains)):
            inputs = np.ones((network.count, len(layer)))
            inputs[:, :-1] = np.tanh(signal) if index else signal
            self._inputs.append(inputs)
            signal = gain * (inputs @ layer)
        self.value = signal.reshape(-1)

    @cached_property
    def _sensitivities(self) -> list[Array]:
        """(count, joints, outputs) for each layer."""
        network = self._network
        of_last_layer = np.tile(network.gains[-1] * np.eye(network.joints), (network.count, 1, 1))
        sensitivities = [of_last_layer]
        for index in range(len(self._layers) - 1, 0, -1):
            activations = self._inputs[index][:, None, :-1]
            slope = network.gains[index - 1] * (1 - activations**2)
            to_outputs = sensitivities[0].reshape(len(self.value), -1)
            to_inputs = to_outputs @ self._layers[index][:-1].T
            sensitivities.insert(0, to_inputs.reshape(network.count, network.joints, -1) * slope)
        return sensitivities

    def kernel(self) -> Array:
        """JJᵀ (n, n): the sum over layers of (input Gram) ⊙ (sensitivity Gram)."""
        joints = self._network.joints
        size = len(self.value)
        kernel = np.zeros((self._network.count, joints, size))
        for inputs, sensitivity in zip(self._inputs, self._sensitivities):
            flat = sensitivity.reshape(size, -1)
            sensitivity_gram = (flat @ flat.T).reshape(kernel.shape)
            input_gram = np.repeat(inputs @ inputs.T, joints, axis=1)
            kernel += sensitivity_gram * input_gram[:, None]
        return kernel.reshape(size, size)

    def jvp(self, direction: Array) -> Array:
        """The Jacobian-vector product J direction, (n,), for a direction (P,) in the weights."""
        parts = zip(self._inputs, self._sensitivities, self._network.layers(direction))
        by_layer = [sensitivity @ (inputs @ layer)[..., None] for inputs, sensitivity, layer in parts]
        return np.sum(by_layer, axis=0).ravel()

    def vjp(self, cotangent: Array) -> Array:
        """The vector-Jacobian product Jᵀ cotangent, (P,), for a cotangent (n,) of the outputs."""
        rows = cotangent.reshape(self._network.count, 1, -1)
        parts = zip(self._inputs, self._sensitivities)
        by_layer = [inputs.T @ (rows @ sensitivity)[:, 0] for inputs, sensitivity in parts]
        return np.concatenate([gradient.ravel() for gradient in by_layer])

    def curvature(self, cotangent: Array) -> Callable[[Array], Array]:
        """v ↦ ∇²(cotangent · c) v, by autograd."""
        import torch

        weights = torch.tensor(self._weights, requires_grad=True)
        total = self._network.differentiable(weights) @ torch.tensor(cotangent)
        (gradient,) = torch.autograd.grad(total, weights, create_graph=True)

        def hvp(direction: Array) -> Array:
            (product,) = torch.autograd.grad(gradient, weights, torch.tensor(direction), retain_graph=True)
            return product.numpy()

        return hvp
