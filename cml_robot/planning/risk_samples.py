"""The three samples of scenes on which a chance-constrained plan is trained, tuned and judged."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from cml_robot.errors import PlanningError
from cml_robot.safety import risk
from cml_robot.scene.samples import FRESH, TRAINING, VALIDATION, SceneSample, observed_scenes
from cml_robot.scene.scene import Scene

# Each sample is large enough to expect so many collisions, up to a limit on its size.
_EXPECTED_COLLISIONS = {TRAINING: 8, VALIDATION: 120, FRESH: 400}
_MOST_SCENES = {TRAINING: 2000, VALIDATION: 40_000, FRESH: 200_000}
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
