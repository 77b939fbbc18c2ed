"""Ways to plan a task whose obstacles are uncertain. Each gives a trajectory, or raises ``PlanningError``."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

import cml_robot as cml
from cml_robot.collision.checker import CollisionChecker
from cml_robot.games.algorithms import GameRound, one_dataset_game
from cml_robot.games.players import LagrangePlayer
from cml_robot.planning.chance_constrained import (
    ChanceConstrainedPlanner,
    Samples,
    Segments,
    two_dataset_game,
)
from cml_robot.planning.memory import StepMemory
from cml_robot.planning.segment import SegmentSolver
from cml_robot.planning.sequence import SegmentSequence
from cml_robot.safety.handling import Handling
from cml_robot.safety.sample_collisions import collisions
from cml_robot.scene.samples import TRAINING, VALIDATION, SceneSample
from cml_robot.util.arrays import Array

STD, RISK = 0.015, 0.02
_PADDINGS = np.arange(0.02, 0.0601, 0.002)
_BUDGET = 2.0  # s for each padded plan


def ours(task: cml.Task) -> cml.Trajectory:
    return cml.plan(task).trajectory


def ignoring(task: cml.Task) -> cml.Trajectory:
    return _padded(task, task.clearance)


def three_sigma(task: cml.Task) -> cml.Trajectory:
    """3σ in all, not on top of the clearance, which favours it."""
    return _padded(task, 3 * STD, budget=5.0)


def least_padding(task: cml.Task) -> cml.Trajectory:
    """The least clearance, in steps of 2 mm, that meets the target that the game has, on the game's own sample."""
    samples, checker = Samples.draw(task.scene, 0), CollisionChecker(task.robot, task.scene)
    for clearance in _PADDINGS:
        trajectory = _padded(task, clearance)
        if collisions(checker, trajectory, samples.validation).rate <= samples.target:
            return trajectory
    raise cml.PlanningError("no padding meets the risk")


def one_dataset(task: cml.Task) -> cml.Trajectory:
    """Both players see the trajectory player's usual sample, and there is no fresh bound."""
    samples = Samples.draw(task.scene, 0)
    trajectory, rate = game(task, replace(samples, validation=samples.training), _one_dataset_game)
    if rate > RISK:
        raise cml.PlanningError("the game did not meet the risk on its own sample")
    return trajectory


def game_on(task: cml.Task, scenes: int, datasets: int, seed: int) -> tuple[cml.Trajectory, float]:
    """A game that aims at the risk itself, with so many ``scenes`` in all; and the rate that its multipliers saw."""
    training = SceneSample(task.scene, TRAINING, scenes // datasets, seed)
    validation = training if datasets == 1 else SceneSample(task.scene, VALIDATION, scenes // 2, seed)
    samples = replace(Samples.draw(task.scene, seed), training=training, validation=validation, target=RISK)
    return game(task, samples, _one_dataset_game if datasets == 1 else two_dataset_game)


def game(
    task: cml.Task, samples: Samples, play: Callable[..., Iterator[GameRound[Segments]]]
) -> tuple[cml.Trajectory, float]:
    """One game from the planner's own first start."""
    solver = SegmentSolver(0, lambda: False, 50)
    sequence = SegmentSequence.as_shown(task, Handling(task.robot, task.scene), 0, StepMemory())
    planner = ChanceConstrainedPlanner(
        solver, sequence.problems, tuple(map(solver.solve, sequence.problems)), samples
    )
    segments = planner.play(next(planner.starts(samples.target)), samples.target, game=play)
    return sequence.join(segments).trajectory, planner.rate(segments)


def _one_dataset_game(
    oracle: Callable[[Array], Segments], violations: Callable[[Segments], Array]
) -> Iterator[GameRound[Segments]]:
    player = LagrangePlayer(1, rate=0.5, radius=100.0)
    player.update(np.array([2.0]))  # so that it begins at equal weights, as the other game does
    return one_dataset_game(oracle, violations, player)


def _padded(task: cml.Task, clearance: float, budget: float = _BUDGET) -> cml.Trajectory:
    exact = [replace(shape, position_std=None) for shape in task.obstacles]
    return cml.plan(replace(task, obstacles=exact, clearance=clearance), budget=budget).trajectory
