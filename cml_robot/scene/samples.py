"""Samples of where the uncertain obstacles of a scene may really be."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cml_robot.geometry.pose_uncertainty import offsets_to
from cml_robot.geometry.shapes import Shape
from cml_robot.scene.scene import Scene
from cml_robot.util.arrays import Array

# A sample's role, which is also part of its seed.
TRAINING = 0
VALIDATION = 1
FRESH = 2


def observed_scenes(scene: Scene) -> int | None:
    """How many whole scenes were observed: the i-th poses of all obstacles make one. None if there are no such poses."""
    return min((len(shape.observed_poses) for shape in scene.obstacles if shape.observed_poses), default=None)


def turning_radius(shape: Shape) -> float:
    """No surface of the shape moves farther than this, in m, per radian that it turns about its position."""
    return max(solid.reach - solid.radius for solid in shape.solids)


@dataclass(frozen=True, eq=False)
class SceneSample:
    """``size`` independent scenes. Samples with different roles are independent of each other.

    Observed scenes are shuffled and dealt out. The ``FRESH`` sample takes up to half of them, as they are. The other
    two, which prove nothing, each smooth a quarter with a Gaussian kernel, so that they have tails at any size.
    """

    scene: Scene
    role: int
    size: int
    seed: int

    def offsets(self, obstacle: int) -> Array:
        """(size, 6), as ``pose_uncertainty`` defines them. They are drawn again each time, to save memory."""
        shape = self.scene.obstacles[obstacle]
        rng = np.random.default_rng([self.seed, self.role, 1 + obstacle])
        noise = rng.standard_normal((self.size, 6))
        if shape.observed_poses is None:
            if shape.pose_covariance is not None:
                return noise @ _root(np.array(shape.pose_covariance))
            return noise * np.r_[shape.position_std, 0, 0, 0]
        seen = self._observed[obstacle]
        if self.role == FRESH:
            assert len(seen) >= self.size
            return seen[: self.size]
        picked = np.random.default_rng([self.seed, self.role, 0]).integers(len(seen), size=self.size)
        bandwidth = len(seen) ** (-1 / 7)  # Scott's rule
        return seen[picked] + bandwidth * noise @ _root(np.cov(seen.T))

    def in_stage(self, scene: Scene) -> SceneSample:
        """The same scenes, after a job has taken some objects away or put them elsewhere, as in ``scene``."""
        if scene is self.scene:
            return self
        if id(scene) not in self._stages:
            self._stages[id(scene)] = _StageSample(scene, self.role, self.size, self.seed, self)
        return self._stages[id(scene)]

    def object_travel(self, name: str) -> Array:
        """Bounds (size,) in m on how far the surface of an uncertain object is from where it is said to be."""
        obstacle = _index_of(self.scene, name)
        travel, _ = self.travel(obstacle, self.offsets(obstacle))
        return travel

    def travel(self, obstacle: int, offsets: Array) -> tuple[Array, Array]:
        """Bounds (N,) in m on how far each offset moves the obstacle's surface: in all, and by turning alone."""
        turning = np.linalg.norm(offsets[:, 3:], axis=1) * self._radii[obstacle]
        return np.linalg.norm(offsets[:, :3], axis=1) + turning, turning

    @cached_property
    def reach(self) -> dict[int, float]:
        """For each uncertain obstacle, the most that its surface moves in this sample, m."""
        reach = {}
        for index in self._radii:
            travel, _ = self.travel(index, self.offsets(index))
            reach[index] = float(travel.max())
        return reach

    @cached_property
    def bias_and_spread(self) -> Array:
        """(2, obstacles), m: about how far each surface moves on average, and its deviation in the worst direction."""
        bias = np.zeros(len(self.scene.obstacles))
        spread = np.zeros(len(self.scene.obstacles))
        for index, radius in self._radii.items():
            offsets = self.offsets(index) * np.repeat([1.0, radius], 3)
            mean = offsets.mean(axis=0)
            shift, turn = (np.linalg.norm(part, 2) for part in np.hsplit(offsets - mean, 2))
            is_observed = self.scene.obstacles[index].observed_poses is not None
            bias[index] = np.linalg.norm(mean) * is_observed
            spread[index] = np.hypot(shift, turn) / np.sqrt(self.size)
        return np.array([bias, spread])

    @cached_property
    def _stages(self) -> dict[int, SceneSample]:
        return {}

    @cached_property
    def _radii(self) -> dict[int, float]:
        return {
            i: turning_radius(shape) for i, shape in enumerate(self.scene.obstacles) if shape.is_uncertain
        }

    @cached_property
    def _observed(self) -> dict[int, Array]:
        count = observed_scenes(self.scene) or 0
        order = np.random.default_rng([self.seed, 3]).permutation(count)
        half = count // 2
        own = np.split(order, [half // 2, half])[self.role]
        return {
            index: offsets_to(np.array(shape.observed_poses)[own], shape.pose)
            for index, shape in enumerate(self.scene.obstacles)
            if shape.observed_poses
        }


@dataclass(frozen=True, eq=False)
class _StageSample(SceneSample):
    """An object keeps its offset in ``initial`` through the job: the hand turns both together."""

    initial: SceneSample

    def offsets(self, obstacle: int) -> Array:
        if obstacle < len(self.scene.fixed_obstacles):
            return self.initial.offsets(obstacle)
        shape = self.scene.obstacles[obstacle]
        before = _index_of(self.initial.scene, shape.name)
        turn = shape.pose[:3, :3] @ self.initial.scene.obstacles[before].pose[:3, :3].T
        return (self.initial.offsets(before).reshape(-1, 2, 3) @ turn.T).reshape(-1, 6)


def _index_of(scene: Scene, name: str) -> int:
    """Of an object's shape among the obstacles."""
    return [shape.name for shape in scene.obstacles].index(name)


def _root(covariance: Array | Sequence[Sequence[float]]) -> Array:
    """The symmetric square root."""
    values, vectors = np.linalg.eigh(covariance)
    return vectors * np.sqrt(np.maximum(values, 0)) @ vectors.T
