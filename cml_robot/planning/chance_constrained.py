"""Planning under doubt: a game bends the legs until they seldom collide, and a fresh sample bounds the risk."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from cml_robot.collision.checker import CollisionChecker
from cml_robot.errors import PlanningError
from cml_robot.games.algorithms import Round, oracle_game
from cml_robot.games.players import SwapRegretPlayer
from cml_robot.games.shrinking import shrink
from cml_robot.motion.trajectory import Trajectory
from cml_robot.planning.hinge import Hinge
from cml_robot.planning.segment import Segment, SegmentProblem, SegmentSolver
from cml_robot.safety import risk
from cml_robot.safety.risk import RiskBound
from cml_robot.safety.sample_collisions import Collisions, collisions
from cml_robot.scene.samples import FRESH, TRAINING, VALIDATION, SceneSample, observed_scenes
from cml_robot.scene.scene import Scene
from cml_robot.trajopt.constraints.clearance import MARGIN
from cml_robot.trajopt.rrt_connect import SplinePath
from cml_robot.util.arrays import Array

Segments = tuple[Segment, ...]
Game = Callable[[Callable[[Array], Segments], Callable[[Segments], Array]], Iterator[Round[Segments]]]

# Each sample is large enough to expect this many collisions, up to a limit on its size.
_SIZES = {TRAINING: (8, 2000), VALIDATION: (120, 40_000), FRESH: (400, 200_000)}
_PASSING = 0.98  # the chance with which a trajectory that meets the game's target should pass
_RETRY = 0.6  # share of the last collision rate that the next try aims for
_ROUNDS, _PATIENCE, _NEAR_ENOUGH = 12, 4, 0.85
_WORTH, _DETOUR = 0.15, 1e4
_WIDER = 0.8  # deviations
_RELAXED = 1.25  # a game seldom lowers the cost of the wider start by more than this factor
_ATTEMPTS = 5  # for a padded start that is only an aid


def two_dataset_game(
    oracle: Callable[[Array], Segments], violations: Callable[[Segments], Array]
) -> Iterator[Round[Segments]]:
    """Algorithm 1 for the one constraint."""
    return oracle_game(oracle, violations, SwapRegretPlayer(1, rate=1.5), radius=0.01)


@dataclass(frozen=True, eq=False)
class Samples:
    """The three samples, the collision rate that the game aims for, and the ``limit``, which passes half of the time."""

    training: SceneSample
    validation: SceneSample
    fresh: SceneSample
    target: float
    limit: float

    @classmethod
    def draw(cls, scene: Scene, seed: int) -> Samples:
        """Raises ``PlanningError`` if too few poses were observed to support the scene's risk."""

        def sample(role: int, rate: float, most: float = np.inf) -> SceneSample:
            expected, limit = _SIZES[role]
            return SceneSample(scene, role, int(min(expected / rate, limit, most)), seed)

        observed, needed = observed_scenes(scene), 2 * risk.scenes_needed(scene.risk, risk.SIGNIFICANCES[0])
        if observed is not None and observed < needed:
            name = next(each.name for each in scene.obstacles if len(each.observed_poses or ()) == observed)
            raise PlanningError(
                f"{name} has {observed} observed poses, and a risk of {scene.risk:g} needs at least {needed}; "
                "observe more, accept more risk, or give position_std in their place",
                obstacle=name,
            )
        fresh = sample(FRESH, scene.risk, np.inf if observed is None else observed - observed // 2)
        sure, limit = (
            risk.passing_rate(scene.risk, fresh.size, risk.SIGNIFICANCES[0], chance)
            for chance in (_PASSING, 0.5)
        )
        target = max(sure, limit / 4)
        return cls(sample(TRAINING, target), sample(VALIDATION, target), fresh, target, limit)


class ChanceConstrainedPlanner:
    """Makes safer legs from ``nominal``, the legs for ``stages`` that ignore the doubt."""

    def __init__(
        self, solver: SegmentSolver, stages: Sequence[SegmentProblem], nominal: Segments, samples: Samples
    ) -> None:
        self._solver, self._stages, self._nominal, self._samples = solver, stages, nominal, samples
        self._checker, self._risk = solver.checker, solver.checker.scene.risk
        self._found: dict[Segment, Collisions] = {}
        self._ends = np.concatenate([leg.route.control[[0, -1]] for leg in nominal])

    def hedge(self, join: Callable[[Segments], Trajectory]) -> tuple[Segments, RiskBound]:
        """Segments whose ``join`` has a bound within the scene's risk; or raises ``PlanningError``.

        A try is made only if the earlier ones failed, and learns nothing else from the fresh sample. So it is
        independent of that sample, and the chances that the tries' bounds are wrong add up.
        """
        fresh, limit, tried = self._samples.fresh, self._samples.limit, []
        # No path collides less often than its ends do, and the last step towards that would cost the most.
        target = self._samples.target
        target += (limit - target) * min(self._rate_at_ends() / target, 1.0) ** 2
        for tries, doubt in enumerate(risk.SIGNIFICANCES, start=1):
            if fresh.size < risk.scenes_needed(self._risk, doubt):
                break
            legs = self._safest(target, widening=(1 + tries) / 2)
            if legs in tried:
                break
            tried.append(legs)
            found = collisions(self._checker, join(legs), fresh)
            count = int(found.hit.sum())
            bound = RiskBound(
                risk.upper_bound(count, fresh.size, doubt), risk.CONFIDENCE, fresh.size, count, tries
            )
            if bound.bound <= self._risk:
                return legs, bound
            if self._solver.expired() or self.rate(legs) > self._risk:  # the search has done what it can
                break
            target = _RETRY * min(target, max(self.rate(legs), 3 / self._samples.validation.size))
        raise self._refusal(bound, found)

    def rate(self, legs: Segments) -> float:
        """The share of the validation scenes in which any leg collides."""
        for leg in legs:
            if leg not in self._found:
                self._found[leg] = collisions(self._checker, leg.trajectory, self._samples.validation)
        return float(np.any([self._found[leg].hit for leg in legs], axis=0).mean())

    def starts(self, target: float) -> Iterator[Segments]:
        """Where to play from. Bending keeps the side of each obstacle, and padding picks sides with room."""
        needed = -float(ndtri(target))  # deviations from a single wall that alone meet the target
        if legs := self._padded(needed, _ATTEMPTS):
            yield legs
        yield self._nominal
        for deviations, attempts in (
            (needed + _WIDER, _ATTEMPTS),
            (needed / 2, _ATTEMPTS),
            (needed + _WIDER, np.inf),
        ):
            if legs := self._padded(deviations, attempts):
                yield legs

    def play(
        self,
        start: Segments,
        target: float,
        widening: float = 1.0,
        game: Game = two_dataset_game,
        rounds: int = _ROUNDS,
    ) -> Segments:
        """The safer member of the game's shrunk mixture. An arm runs one trajectory, and cannot mix them."""
        latest, added = start, self._cost(start) - self._cost(self._nominal)
        # What the hinge is worth at equal weights. The multiplier player mends a poor guess in a round or two.
        worth = _WORTH * max(added, self._cost(self._nominal) / 3, 1.0) / target

        def oracle(weights: Array) -> Segments:
            nonlocal latest
            weight = worth * max(weights[1] / weights[0], 1e-4)
            latest = tuple(
                self._bent(stage, leg, weight, widening) for stage, leg in zip(self._stages, latest)
            )
            return latest

        def violations(legs: Segments) -> Array:  # capped, so that one reckless round cannot swamp the rest
            return np.array([min(self.rate(legs) / target - 1, 2.0)])

        played = []
        for each in itertools.islice(game(oracle, violations), rounds):
            played.append(each.model)
            if self._is_over(played, target):
                break
        if min(map(self.rate, played)) > target:
            played.append(start)
        costs, rates = (np.array([measure(legs) for legs in played]) for measure in (self._cost, self.rate))
        members = shrink(costs, rates[:, None] / target - 1).members
        return played[members[rates[members].argmin()]]

    def _is_over(self, played: Sequence[Segments], target: float) -> bool:
        """Whether the target is met, or more weight has ceased to help, or the time is up."""
        rates = [self.rate(legs) for legs in played]
        if self._solver.expired() or _NEAR_ENOUGH * target <= rates[-1] <= target:
            return True
        if min(rates) <= target:
            return False
        is_stuck = len(played) > 1 and played[-1] == played[-2] and rates[-1] > 3 * target
        return is_stuck or (len(played) > _PATIENCE and rates[-1] > 0.95 * rates[-1 - _PATIENCE])

    def _safest(self, target: float, widening: float) -> Segments:
        """The first legs that meet the target, or else those that come nearest."""
        # Collisions take longest to count where they are many, so the small sample is asked first.
        glance = sum(
            collisions(self._checker, leg.trajectory, self._samples.training).rate for leg in self._nominal
        )
        if glance <= 2 * target and self.rate(self._nominal) <= target:
            return self._nominal
        played, enough = [], (target + self._samples.limit) / 2
        for start in self.starts(target):
            played.append(self.play(start, target, widening))
            if self.rate(played[-1]) <= enough or self._solver.expired():
                break
        best = min(played, key=self.rate)
        # The search is local, and with more padding it often ends on a better side.
        if len(played) == 1 and not self._solver.expired():
            wider = self._padded(_WIDER - float(ndtri(target)), _ATTEMPTS)
            if wider and self._cost(wider) < _RELAXED * self._cost(best):
                other = self.play(wider, target, widening)
                best = min(best, other, key=self._cost) if self.rate(other) <= enough else best
        return best

    def _cost(self, legs: Segments) -> float:
        """A detour with stops has other control points than its stage's cost. It is a last resort, at any price."""
        return sum(
            _DETOUR
            if leg.detoured
            else stage.qp.cost(leg.route.control.ravel()) - stage.qp.cost(stage.qp.minimum)
            for stage, leg in zip(self._stages, legs)
        )

    def _bent(self, stage: SegmentProblem, leg: Segment, weight: float, widening: float) -> Segment:
        if leg.detoured:
            return leg
        control = leg.route.control
        hinge = Hinge(self._checker, control, self._samples.training, widening)
        x = hinge.bend(stage.qp, stage.wishes, control.ravel(), weight)
        try:
            return leg if x is None else self._solver.finish(stage, SplinePath(x.reshape(control.shape)))
        except PlanningError:
            return leg

    def _padded(self, deviations: float, attempts: float) -> Segments | None:
        """Segments that keep so many deviations from each obstacle, or as many as the ends leave room for."""
        checker, scene = self._checker, self._checker.scene
        wanted = [1.0, deviations] @ self._samples.training.bias_and_spread
        near = checker.contacts(self._ends, np.array([wanted.max() + 2 * MARGIN, -np.inf, -np.inf]))
        np.minimum.at(wanted, checker.model.solid_shape[near.other], near.distance - 2 * MARGIN)
        padded = CollisionChecker(checker.robot, scene, np.maximum(wanted - scene.clearance, 0.0))
        solver = replace(self._solver, checker=padded, most_attempts=attempts)
        try:
            return tuple(self._solver.finish(stage, solver.solve(stage).route) for stage in self._stages)
        except PlanningError:
            return None

    def _rate_at_ends(self) -> float:
        """The share of the validation scenes that collide at the start or the goal. Refuses what no path could mend."""
        hit = np.zeros(self._samples.validation.size, dtype=bool)
        names, rest = self._checker.robot.joint_names, np.zeros_like(self._ends[:2])
        for end, position in (("start", self._ends[0]), ("goal", self._ends[-1])):
            still = Trajectory(names, np.array([0, 1]), rest + position, rest, rest)
            found = collisions(self._checker, still, self._samples.validation)
            if found.rate > self._risk:
                raise PlanningError(
                    f"the risk may be {self._risk:g}, but at the {end} alone the arm collides in {found.rate:.1%} of "
                    f"the possible scenes, most often {found.link} with {found.obstacle}",
                    found.link,
                    found.obstacle,
                    0.0 if end == "start" else None,
                )
            hit |= found.hit
        return float(hit.mean())

    def _refusal(self, bound: RiskBound, found: Collisions) -> PlanningError:
        message = (
            f"the risk may be {self._risk:g}, but the safest motion that was found has a bound of {bound.bound:.3g}: "
            f"it collides in {bound.collisions} of {bound.scenes} fresh scenes, most often {found.link} with "
            f"{found.obstacle} at {found.time:.2f} s"
        )
        if observed_scenes(self._checker.scene) is not None and found.rate < self._risk:
            needed = risk.scenes_needed(self._risk, risk.SIGNIFICANCES[0], found.rate)
            message += f"; at that rate about {2 * needed} observed poses would support the risk"
        return PlanningError(message, found.link, found.obstacle, found.time)
