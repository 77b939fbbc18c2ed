"""A finished task, as the meta-learner replays it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cml_robot.collision.checker import CollisionChecker
from cml_robot.meta.adaptation import Problem
from cml_robot.motion import spline
from cml_robot.motion.gripper import GripperEvent
from cml_robot.motion.warping import interpolate
from cml_robot.optim.quadratic import Quadratic
from cml_robot.reference.reference import Reference, unseen_variation
from cml_robot.robot.robot import Robot
from cml_robot.scene.scene import Scene
from cml_robot.skills.prior import PACE_SAMPLES
from cml_robot.trajopt.constraints.base import MARGIN, TOLERANCES
from cml_robot.trajopt.constraints.clearance import Clearance
from cml_robot.trajopt.costs import control_bounds, fit_control, following_cost
from cml_robot.trajopt.objective import cost_phases
from cml_robot.util.arrays import Array, fingerprint

_MOST_TAKES = 8
_FEW_POINTS = 4
_TOLERANCES = replace(TOLERANCES, iterations=10)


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
        """``takes`` are control points (H, M, D), and ``pace`` and ``gripper`` are as in ``Prior``."""
        self._robot, self._count, self._takes = robot, takes.shape[1], takes[:_MOST_TAKES].copy()
        self.key, self.pace, self.solution = key, pace, takes.mean(axis=0).ravel()
        self.gripper = gripper
        self._checker = (
            CollisionChecker(robot, scene) if scene and (scene.obstacles or scene.regions) else None
        )

    @classmethod
    def from_reference(cls, robot: Robot, reference: Reference, scene: Scene | None, count: int) -> PastTask:
        """With ``count`` control points for each take."""
        dense = np.linspace(0, 1, 4 * count)
        takes = [
            fit_control(count, dense, interpolate(dense, reference.phases, take)) for take in reference.takes
        ]
        pace = np.interp(np.linspace(0, 1, PACE_SAMPLES), reference.phases, reference.times)
        return cls(
            robot,
            fingerprint(np.round(reference.takes, 6) + 0.0),
            np.array(takes),
            pace,
            reference.gripper,
            scene,
        )

    def split(self, rng: np.random.Generator, constrained: bool = True) -> tuple[Problem, Quadratic]:
        """Train on nothing but the ends, on a few points of one take, or on all of it; validate on the rest."""
        phases, order = cost_phases(self._count), rng.permutation(len(self._takes))
        shown, several = self._takes[order[0]], len(order) > 1
        seen = np.zeros(len(phases), dtype=bool)
        seen[rng.permutation(len(phases))[: rng.choice([0, _FEW_POINTS, len(phases) if several else 0])]] = (
            True
        )
        weight = 1 / len(phases)
        training = (
            self._cost(shown, phases[seen], weight, bool(seen.all()))
            if seen.any()
            else Quadratic.zero(shown.size)
        )
        if several:
            validation = self._cost(self._takes[order[1:]].mean(axis=0), phases, weight)
        else:
            validation = self._cost(shown, phases[~seen], weight)
        limits = self._robot.limits
        ends = np.clip(spline.curve(shown)([0.0, 1.0]), limits.lower, limits.upper)
        problem = Problem(training, *control_bounds(self._count, limits, *ends))
        if constrained and self._checker and self._checker.slack(ends, MARGIN).min() > 0:
            problem = replace(problem, constraints=Clearance(self._checker, shown), tolerances=_TOLERANCES)
        return problem, validation

    def _cost(self, control: Array, phases: Array, weight: float, velocities: bool = False) -> Quadratic:
        """A whole take is followed as the planner would. Single points and validation count positions alone."""
        joints = control.shape[1]
        covariance = np.tile(unseen_variation(joints, 1), (len(phases), 1, 1))
        covariance[:, joints:, joints:] *= 1.0 if velocities else 1e4
        return following_cost(self._robot, control, phases, covariance, weight)
