"""A finished task, as the meta-learner replays it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cml_robot.collision.checker import CollisionChecker
from cml_robot.meta.adaptation import AdaptationProblem
from cml_robot.motion import spline
from cml_robot.motion.gripper import GripperEvent
from cml_robot.motion.warping import interpolate
from cml_robot.optim.quadratic import Quadratic
from cml_robot.reference.reference import Reference, unseen_variation
from cml_robot.robot.robot import Robot
from cml_robot.scene.scene import Scene
from cml_robot.skills.prior import PACE_SAMPLES
from cml_robot.skills.spread import measured_spread
from cml_robot.trajopt.constraints.base import MARGIN, TOLERANCES
from cml_robot.trajopt.constraints.clearance import Clearance
from cml_robot.trajopt.costs import control_bounds, fit_control, following_cost
from cml_robot.trajopt.objective import cost_phases
from cml_robot.util.arrays import Array, fingerprint

_MOST_TAKES = 8
_FEW_POINTS = 4
_TOLERANCES = replace(TOLERANCES, iterations=10)


def task_key(reference: Reference) -> str:
    """By which a prior knows that it has learned from these takes."""
    return fingerprint(np.round(reference.takes, 6) + 0.0)  # the sum turns -0.0 into 0.0


class PastTask:
    """A ``meta.online.MetaTask``. It keeps each take as a spline, so its size does not depend on the recording."""

    def __init__(
        self,
        robot: Robot,
        key: str,
        takes: Array,
        pace: Array,
        gripper: Sequence[GripperEvent],
        scene: Scene | None = None,
    ) -> None:
        """
        Args:
            key: Tells it from other tasks.
            takes: The control points of each take, (H, M, D), rad.
            pace, gripper: As in ``Prior``.
            scene: What the task had to avoid.
        """
        self.key = key
        self.pace = pace
        self.gripper = gripper
        self.solution = takes.mean(axis=0).ravel()
        self.spread = measured_spread(takes)
        self._robot = robot
        self._count = takes.shape[1]
        self._takes = takes[:_MOST_TAKES].copy()
        self._checker = None
        if scene and (scene.obstacles or scene.regions):
            self._checker = CollisionChecker(robot, scene)

    @classmethod
    def from_reference(
        cls, robot: Robot, reference: Reference, scene: Scene | None, count: int, key: str | None = None
    ) -> PastTask:
        """With ``count`` control points for each take, and by default the reference's own key."""
        phases = np.linspace(0, 1, 4 * count)
        paths = [interpolate(phases, reference.phases, take) for take in reference.takes]
        takes = np.array([fit_control(count, phases, path) for path in paths])
        pace = np.interp(np.linspace(0, 1, PACE_SAMPLES), reference.phases, reference.times)
        return cls(robot, key or task_key(reference), takes, pace, reference.gripper, scene)

    def split(
        self, rng: np.random.Generator, constrained: bool = True
    ) -> tuple[AdaptationProblem, Quadratic]:
        """Train on nothing but the ends, on a few points of one take, or on all of it; validate on the rest.

        Args:
            constrained: Whether training keeps clear of the task's scene.
        """
        phases = cost_phases(self._count)
        weight = 1 / len(phases)
        shuffled_takes = self._takes[rng.permutation(len(self._takes))]
        shown = shuffled_takes[0]
        others = shuffled_takes[1:]

        # A lone take is never shown whole, since nothing would be left to validate on.
        most_points = len(phases) if len(others) else 0
        shuffled_points = rng.permutation(len(phases))
        point_count = rng.choice([0, _FEW_POINTS, most_points])
        seen = np.zeros(len(phases), dtype=bool)
        seen[shuffled_points[:point_count]] = True

        if seen.any():
            training = self._cost(shown, phases[seen], weight, velocities=bool(seen.all()))
        else:
            training = Quadratic.zero(shown.size)
        if len(others):
            validation = self._cost(others.mean(axis=0), phases, weight)
        else:
            validation = self._cost(shown, phases[~seen], weight)

        limits = self._robot.limits
        ends = np.clip(spline.curve(shown)([0.0, 1.0]), limits.lower, limits.upper)
        lower, upper = control_bounds(self._count, limits, *ends)
        problem = AdaptationProblem(training, lower, upper)
        if constrained and self._checker and self._checker.slack(ends, MARGIN).min() > 0:
            problem = replace(problem, constraints=Clearance(self._checker, shown), tolerances=_TOLERANCES)
        return problem, validation

    def _cost(self, control: Array, phases: Array, weight: float, velocities: bool = False) -> Quadratic:
        """A whole take is followed as the planner would. Single points and validation count positions alone."""
        joints = control.shape[1]
        covariance = np.tile(unseen_variation(joints, 1), (len(phases), 1, 1))
        covariance[:, joints:, joints:] *= 1.0 if velocities else 1e4
        return following_cost(self._robot, control, phases, covariance, weight)
