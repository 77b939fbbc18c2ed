"""Planning under pose uncertainty: a game bends the segments until they seldom collide, and a sample bounds the risk."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from cml_robot.collision.checker import CollisionChecker, by_kind
from cml_robot.errors import PlanningError
from cml_robot.games.algorithms import GameRound, oracle_game
from cml_robot.games.players import SwapRegretPlayer
from cml_robot.games.shrinking import shrink
from cml_robot.motion.trajectory import Trajectory
from cml_robot.planning.hinge import Hinge
from cml_robot.planning.risk_samples import Samples, outside_padding
from cml_robot.planning.segment import Segment, SegmentProblem, SegmentSolver
from cml_robot.safety import risk
from cml_robot.safety.risk import RiskBound
from cml_robot.safety.sample_collisions import Collisions, collisions, stage_collisions
from cml_robot.safety.stages import Stage
from cml_robot.scene.samples import observed_scenes
from cml_robot.trajopt.constraints.base import MARGIN
from cml_robot.trajopt.problem import SplinePath
from cml_robot.util.arrays import Array

Segments = tuple[Segment, ...]
Game = Callable[[Callable[[Array], Segments], Callable[[Segments], Array]], Iterator[GameRound[Segments]]]

_RETRY = 0.6  # share of the last collision rate that the next try aims for
_ROUNDS = 12
_PATIENCE = 4  # rounds in which the collision rate must fall
_NEAR_ENOUGH = 0.85  # share of the target; a lower rate is bought with needless cost
_HINGE_WORTH = 0.15  # share of the added cost that the hinge is worth at the target, at equal weights
_DETOUR_COST = 1e4
_WIDER = 0.8  # deviations
_RELAXED = 1.25  # a game seldom lowers the cost of the wider start by more than this factor
_ATTEMPTS = 5  # for a padded start that is only an aid


def two_dataset_game(
    oracle: Callable[[Array], Segments], violations: Callable[[Segments], Array]
) -> Iterator[GameRound[Segments]]:
    """Algorithm 1 for the one constraint."""
    return oracle_game(oracle, violations, SwapRegretPlayer(1, rate=1.5), radius=0.01)


class ChanceConstrainedPlanner:
    """Makes safer segments from ``nominal``, which solve ``problems`` for the obstacles' poses as given."""

    def __init__(
        self,
        solver: SegmentSolver,
        problems: Sequence[SegmentProblem],
        nominal: Segments,
        samples: Samples,
        carried: Mapping[str, float] | None = None,
    ) -> None:
        """
        Args:
            carried: The padding in m of each uncertain object that is carried. A scene that it does not cover collides.
        """
        self._solver = solver
        self._problems = problems
        self._nominal = nominal
        self._samples = samples
        self._carried = carried or {}
        self._checkers = [wanted.problem.checker for wanted in problems]
        self._risk = samples.fresh.scene.risk
        self._uncovered = outside_padding(samples.validation, self._carried)
        self._validated: dict[Segment, Collisions] = {}
        self._rests = np.array([segment.path.control[[0, -1]] for segment in nominal])  # (S, 2, D)

    def solve(
        self, join: Callable[[Segments], tuple[Trajectory, Sequence[Stage]]]
    ) -> tuple[Segments, RiskBound]:
        """Segments whose ``join`` has a bound within the scene's risk, over all its stages; or raises ``PlanningError``.

        A try is made only if the earlier ones failed, and learns nothing else from the fresh sample. So it is
        independent of that sample, and the chances that the tries' bounds are wrong add up.
        """
        fresh = self._samples.fresh
        # No path collides less often than its ends do, and the last step towards that would cost the most.
        target = self._samples.target
        target += (self._samples.limit - target) * min(self._rate_at_ends() / target, 1.0) ** 2
        tried = []
        for tries, significance in enumerate(risk.SIGNIFICANCES, start=1):
            if fresh.size < risk.scenes_needed(self._risk, significance):
                break
            segments = self._safest(target, widening=(1 + tries) / 2)
            if segments in tried:
                break
            tried.append(segments)
            trajectory, stages = join(segments)
            found = stage_collisions(stages, trajectory, fresh)
            count = int((found.hit | outside_padding(fresh, self._carried)).sum())
            upper_bound = risk.upper_bound(count, fresh.size, significance)
            bound = RiskBound(upper_bound, risk.CONFIDENCE, fresh.size, count, tries)
            if upper_bound <= self._risk:
                return segments, bound
            if self._solver.expired() or self.rate(segments) > self._risk:  # the search has done what it can
                break
            measurable_rate = max(self.rate(segments), 3 / self._samples.validation.size)
            target = _RETRY * min(target, measurable_rate)
        raise self._refusal(bound, found)

    def rate(self, segments: Segments) -> float:
        """The share of the validation scenes in which any segment collides."""
        for checker, segment in zip(self._checkers, segments):
            if segment not in self._validated:
                self._validated[segment] = collisions(checker, segment.trajectory, self._samples.validation)
        hits = [self._validated[segment].hit for segment in segments]
        return float(np.any([self._uncovered, *hits], axis=0).mean())

    def starts(self, target: float) -> Iterator[Segments]:
        """Where to play from. Bending keeps the side of each obstacle, and padding picks sides with room."""
        needed = -float(ndtri(target))  # deviations from a single wall that alone meet the target
        if segments := self._padded(needed, _ATTEMPTS):
            yield segments
        yield self._nominal
        for deviations, attempts in (
            (needed + _WIDER, _ATTEMPTS),
            (needed / 2, _ATTEMPTS),
            (needed + _WIDER, np.inf),
        ):
            if segments := self._padded(deviations, attempts):
                yield segments

    def play(
        self,
        start: Segments,
        target: float,
        widening: float = 1.0,
        game: Game = two_dataset_game,
        rounds: int = _ROUNDS,
    ) -> Segments:
        """The safer member of the game's shrunk mixture. An arm runs one trajectory, and cannot mix them.

        Args:
            target: The collision rate to aim for.
            widening: Of each obstacle's hinge, in its deviations.
        """
        nominal_cost = self._cost(self._nominal)
        added_cost = self._cost(start) - nominal_cost
        # The multiplier player mends a poor guess of this in a round or two.
        worth = _HINGE_WORTH * max(added_cost, nominal_cost / 3, 1.0) / target
        latest = start

        def oracle(weights: Array) -> Segments:
            nonlocal latest
            on_cost, on_risk = weights
            weight = worth * max(on_risk / on_cost, 1e-4)
            latest = tuple(self._bent(*each, weight, widening) for each in zip(self._problems, latest))
            return latest

        def violations(segments: Segments) -> Array:
            # Capped, so that one reckless round cannot swamp the rest.
            return np.array([min(self.rate(segments) / target - 1, 2.0)])

        played = []
        for round_ in itertools.islice(game(oracle, violations), rounds):
            played.append(round_.model)
            if self._is_over(played, target):
                break
        if min(map(self.rate, played)) > target:
            played.append(start)
        costs = np.array([self._cost(segments) for segments in played])
        rates = np.array([self.rate(segments) for segments in played])
        members = shrink(costs, rates[:, None] / target - 1).members
        return played[members[rates[members].argmin()]]

    def _is_over(self, played: Sequence[Segments], target: float) -> bool:
        """Whether the target is met, or more weight has ceased to help, or the time is up."""
        rates = [self.rate(segments) for segments in played]
        if self._solver.expired() or _NEAR_ENOUGH * target <= rates[-1] <= target:
            return True
        if min(rates) <= target:
            return False
        is_stuck = len(played) > 1 and played[-1] == played[-2] and rates[-1] > 3 * target
        has_levelled_off = len(played) > _PATIENCE and rates[-1] > 0.95 * rates[-1 - _PATIENCE]
        return is_stuck or has_levelled_off

    def _safest(self, target: float, widening: float) -> Segments:
        """The first segments that meet the target, or else those that come nearest."""
        # Collisions take longest to count where they are many, so the small sample is asked first.
        training = self._samples.training
        rough_rate = sum(
            collisions(checker, segment.trajectory, training).rate
            for checker, segment in zip(self._checkers, self._nominal)
        )
        if rough_rate <= 2 * target and self.rate(self._nominal) <= target:
            return self._nominal

        good_enough = (target + self._samples.limit) / 2
        played = []
        for start in self.starts(target):
            played.append(self.play(start, target, widening))
            if self.rate(played[-1]) <= good_enough or self._solver.expired():
                break
        best = min(played, key=self.rate)
        if len(played) > 1 or self._solver.expired():
            return best

        # The search is local, and with more padding it often ends on a better side.
        wider_start = self._padded(_WIDER - float(ndtri(target)), _ATTEMPTS)
        if wider_start and self._cost(wider_start) < _RELAXED * self._cost(best):
            wider = self.play(wider_start, target, widening)
            if self.rate(wider) <= good_enough:
                return min(best, wider, key=self._cost)
        return best

    def _cost(self, segments: Segments) -> float:
        """Above the least that the objectives allow."""
        total = 0.0
        for wanted, segment in zip(self._problems, segments):
            qp = wanted.problem.qp
            if segment.path.has_detours:  # it has other control points than the cost, and is a last resort
                total += _DETOUR_COST
            else:
                total += qp.cost(segment.path.control.ravel()) - qp.cost(qp.minimum)
        return total

    def _bent(self, wanted: SegmentProblem, segment: Segment, weight: float, widening: float) -> Segment:
        """The trajectory player's answer, or ``segment`` itself if it finds none."""
        if segment.path.has_detours:
            return segment
        problem = wanted.problem
        control = segment.path.control
        hinge = Hinge(problem.checker, control, self._samples.training, widening)
        x = hinge.bend(problem.qp, problem.constraints, control.ravel(), weight)
        if x is None:
            return segment
        try:
            return wanted.finish(SplinePath(x.reshape(control.shape)))
        except PlanningError:
            return segment

    def _padded(self, deviations: float, attempts: float) -> Segments | None:
        """Segments that keep so many deviations from each obstacle, or as many as the rests leave room for."""
        padded = {checker: self._padded_checker(checker, deviations) for checker in set(self._checkers)}
        solver = replace(self._solver, most_attempts=attempts)
        segments = []
        try:
            for wanted in self._problems:
                cautious = replace(
                    wanted, problem=replace(wanted.problem, checker=padded[wanted.problem.checker])
                )
                segments.append(wanted.finish(solver.solve(cautious).path))
        except PlanningError:
            return None
        return tuple(segments)

    def _padded_checker(self, checker: CollisionChecker, deviations: float) -> CollisionChecker:
        rests = np.concatenate([own for other, own in zip(self._checkers, self._rests) if other is checker])
        distances = [1.0, deviations] @ self._samples.training.in_stage(checker.scene).bias_and_spread
        near = checker.contacts(rests, by_kind(obstacles=distances.max(initial=0.0) + 2 * MARGIN))
        np.minimum.at(distances, checker.model.solid_shape[near.other], near.distance - 2 * MARGIN)
        return checker.padded(np.maximum(distances - checker.scene.clearance, 0.0))

    def _rate_at_ends(self) -> float:
        """The share of the validation scenes that collide where the arm must rest. Refuses what no path could mend."""
        hit = self._uncovered.copy()
        for place, checker, position in self._fixed_rests():
            still = Trajectory.at_rest(checker.robot.joint_names, position, 1e-9)
            found = collisions(checker, still, self._samples.validation)
            if found.rate > self._risk:
                raise PlanningError(
                    f"the risk may be {self._risk:g}, but at {place} alone the arm collides in {found.rate:.1%} of "
                    f"the possible scenes, most often {found.link} with {found.obstacle}",
                    found.link,
                    found.obstacle,
                    0.0 if place == "the start" else None,
                )
            hit |= found.hit
        return float(hit.mean())

    def _fixed_rests(self) -> Iterator[tuple[str, CollisionChecker, Array]]:
        """The start, the goal, and each side of a gripper event that changes what is checked."""
        yield "the start", self._checkers[0], self._rests[0, 0]
        for index, (before, after) in enumerate(itertools.pairwise(self._checkers)):
            if before is not after:
                yield "a grasp or release", before, self._rests[index, 1]
                yield "a grasp or release", after, self._rests[index + 1, 0]
        yield "the goal", self._checkers[-1], self._rests[-1, 1]

    def _refusal(self, bound: RiskBound, found: Collisions) -> PlanningError:
        message = (
            f"the risk may be {self._risk:g}, but the safest motion that was found has a bound of {bound.bound:.3g}: "
            f"it collides in {bound.collisions} of {bound.scenes} fresh scenes"
        )
        if found.time is not None:
            message += f", most often {found.link} with {found.obstacle} at {found.time:.2f} s"
        if observed_scenes(self._samples.fresh.scene) is not None and found.rate < self._risk:
            needed = risk.scenes_needed(self._risk, risk.SIGNIFICANCES[0], found.rate)
            message += f"; at that rate about {2 * needed} observed poses would support the risk"
        return PlanningError(message, found.link, found.obstacle, found.time)
