"""The three samples of scenes on which a chance-constrained plan is trained, tuned and judged."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from cml_robot.errors import PlanningError
from cml_robot.safety import risk
from cml_robot.scene.samples import FRESH, TRAINING, VALIDATION, SceneSample, observed_scenes
from cml_robot.scene.scene import Scene
from cml_robot.util.arrays import Array

# Each sample is large enough to expect so many collisions, up to a limit on its size.
_EXPECTED_COLLISIONS = {TRAINING: 8, VALIDATION: 120, FRESH: 400}
_MOST_SCENES = {TRAINING: 2000, VALIDATION: 40_000, FRESH: 200_000}
_CARRYING_SHARE = 0.25  # of the target, for scenes in which a carried object is outside its padding
_PASSING = 0.98  # the chance with which a trajectory that meets the game's target should pass


@dataclass(frozen=True, eq=False)
class Samples:
    """Independent samples of one scene.

    Attributes:
        target: The collision rate that the game aims for.
        limit: The rate whose bound from the fresh sample passes half of the time.
    """

    training: SceneSample
    validation: SceneSample
    fresh: SceneSample
    target: float
    limit: float

    @classmethod
    def draw(cls, scene: Scene, seed: int) -> Samples:
        """Raises ``PlanningError`` if too few poses were observed to support the scene's risk."""

        def sample(role: int, rate: float, available: float = np.inf) -> SceneSample:
            size = min(_EXPECTED_COLLISIONS[role] / rate, _MOST_SCENES[role], available)
            return SceneSample(scene, role, int(size), seed)

        significance = risk.SIGNIFICANCES[0]
        observed = observed_scenes(scene)
        needed = 2 * risk.scenes_needed(scene.risk, significance)
        if observed is not None and observed < needed:
            name = next(
                shape.name for shape in scene.obstacles if len(shape.observed_poses or ()) == observed
            )
            raise PlanningError(
                f"{name} has {observed} observed poses, and a risk of {scene.risk:g} needs at least {needed}; "
                "observe more, accept more risk, or give position_std in their place",
                obstacle=name,
            )
        fresh = sample(FRESH, scene.risk, np.inf if observed is None else observed - observed // 2)
        limit = risk.passing_rate(scene.risk, fresh.size, significance, chance=0.5)
        target = max(risk.passing_rate(scene.risk, fresh.size, significance, chance=_PASSING), limit / 4)
        return cls(sample(TRAINING, target), sample(VALIDATION, target), fresh, target, limit)

    def uncertainties(self, closings: int) -> dict[str, float]:
        """The padding in m that encloses each uncertain object in nearly all scenes, if so many are carried."""
        quantile = 1 - _CARRYING_SHARE * self.target / max(closings, 1)
        return {
            thing.name: float(np.quantile(self.validation.object_travel(thing.name), quantile))
            for thing in self.validation.scene.objects
            if thing.shape is not None and thing.shape.is_uncertain
        }


def outside_padding(sample: SceneSample, uncertainties: Mapping[str, float]) -> Array:
    """(N,): the scenes in which some object is farther from its stated pose than its padding, in m, allows for."""
    is_outside = np.zeros(sample.size, dtype=bool)
    for name, padding in uncertainties.items():
        is_outside |= sample.object_travel(name) > padding
    return is_outside
