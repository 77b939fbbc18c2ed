"""The games: min ℓ₀(θ) subject to ℓᵢ(θ) ≤ 0 for i = 1…m, where the ℓᵢ need not be differentiable.

The model player lowers λ₁ℓ₀ + Σ λᵢ₊₁ℓ̃ᵢ on a training sample, with proxies ℓ̃ᵢ ≥ ℓᵢ. The multiplier player sees
only ``violations(θ)``: the true ℓᵢ, (m,), on an independent validation sample.

Each game is an endless stream of rounds. Take as many as are wanted with ``itertools.islice``, and pass some or
all of them to ``shrink``, or weigh them by ``mixture``.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from cml_robot.games.covering import covering_centre
from cml_robot.games.players import LagrangePlayer, Player, SwapRegretPlayer
from cml_robot.util.arrays import Array

Model = TypeVar("Model")
Gradient = Callable[[Array, Array], Array]  # (θ, weights) ↦ a stochastic subgradient of the weighted losses


@dataclass(frozen=True, eq=False)
class GameRound(Generic[Model]):
    """θ, the weights λ (m + 1,) of that round, and θ's violations (m,)."""

    model: Model
    weights: Array
    violations: Array


@dataclass(frozen=True, eq=False)
class Descent:
    """A model player who takes gradient steps.

    Attributes:
        start: θ of the first round, (n,).
        project: Onto the convex set of allowed θ.
    """

    start: Array
    gradient: Gradient
    project: Callable[[Array], Array] = np.asarray


def mixture(rounds: Sequence[GameRound]) -> Array:
    """The probabilities (T,) with which Theorems 3 and 4 draw a round's model: in proportion to λ₁."""
    first = np.array([each.weights[0] for each in rounds])
    return first / first.sum()


def oracle_game(
    oracle: Callable[[Array], Model],
    violations: Callable[[Model], Array],
    player: SwapRegretPlayer,
    radius: float,
) -> Iterator[GameRound[Model]]:
    """Algorithm 1, reconstructed from Lemmas 3 and 4: θ = oracle(the covering's centre for λ).

    The oracle minimises the weighted training losses. It is asked once for each centre, and so is ``violations``.
    """
    known: dict[bytes, tuple[Model, Array]] = {}
    while True:
        centre = covering_centre(player.weights, radius)
        if centre.tobytes() not in known:
            model = oracle(centre)
            known[centre.tobytes()] = model, violations(model)
        yield _answered(player, *known[centre.tobytes()])


def inner_loop_game(
    descent: Descent,
    violations: Callable[[Array], Array],
    player: SwapRegretPlayer,
    steps: int,
    convexity: float,
) -> Iterator[GameRound[Array]]:
    """Algorithm 2, reconstructed from Lemma 5, for losses that are μ-strongly convex with μ = ``convexity``.

    Each round starts afresh, takes θₛ₊₁ = Π(θₛ − gradient / μs), and plays the mean of θ₁…θ_steps.
    """
    while True:
        inner, total = descent.start, descent.start.astype(float)
        for step in range(1, steps):
            inner = descent.project(inner - descent.gradient(inner, player.weights) / (convexity * step))
            total = total + inner
        yield _answered(player, total / steps, violations(total / steps))


def gradient_game(
    descent: Descent,
    violations: Callable[[Array], Array],
    player: Player,
    rate: float | Callable[[Array], Array],
) -> Iterator[GameRound[Array]]:
    """Algorithm 3 with a ``SwapRegretPlayer``, and Algorithm 4 with a ``LagrangePlayer``.

    Both players step at once; θ ← Π(θ − rate · gradient). In place of a number, ``rate`` may map each gradient to a
    step, as ``Adam.step`` does.
    """
    model = descent.start
    while True:
        gradient = descent.gradient(model, player.weights)
        yield _answered(player, model, violations(model))
        model = descent.project(model + (rate(gradient) if callable(rate) else -rate * gradient))


def one_dataset_game(
    oracle: Callable[[Array], Model], violations: Callable[[Model], Array], player: LagrangePlayer
) -> Iterator[GameRound[Model]]:
    """The baseline of appendix F: best responses on the Lagrangian of equation 15.

    The oracle and ``violations`` use the same sample and the same constraints. Theorem 4 needs the player to have
    a radius.
    """
    while True:
        model = oracle(player.weights)
        yield _answered(player, model, violations(model))


def _answered(player: Player, model: Model, violations: Array) -> GameRound[Model]:
    played = GameRound(model, player.weights, violations)
    player.update(violations)
    return played
