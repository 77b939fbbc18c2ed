"""Proving one run in scene after scene. What has not changed is not proved again."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from cml_robot.collision.checker import CollisionChecker
from cml_robot.errors import ExecutionError, PlanningError
from cml_robot.execution.outlines import CheckerOutline
from cml_robot.execution.path_proof import PathProof
from cml_robot.execution.planned_objects import ObjectMoved
from cml_robot.geometry.point_cloud import PointCloud
from cml_robot.geometry.shapes import Shape
from cml_robot.planning.spares import UNSEEN_BACK, new_part
from cml_robot.scene.scene import Scene

_BEFORE_AN_EVENT = 0.1  # s before a gripper event at which a plan ends whose object has moved


@dataclass
class Finding:
    """What a scene means for the rest of a path. Times are the path's, in s.

    Attributes:
        objection: Why the path does not hold to its end; empty if it does.
        may_go_round: Whether another plan might mend that.
        clear_until: How far it does hold, if that was asked for.
        last_braking: From where the arm can still brake to rest by then.
        checkers: The stages in the new scene, without its clouds, if more than those has changed.
    """

    objection: str = ""
    may_go_round: bool = False
    clear_until: float = math.inf
    last_braking: float = math.inf
    checkers: dict[int, CheckerOutline] = field(default_factory=dict)


class Prover:
    def __init__(self, proof: PathProof) -> None:
        self.proof = proof
        self._proved: Scene | None = None  # the last, without its clouds, in which the plan was found to hold
        self._proved_clouds: list[PointCloud] = []

    def prove(
        self, scene: Scene, holding: Sequence[Shape], reached: float, finds_how_far: bool = False
    ) -> Finding:
        """Prove the path from ``reached`` (s) on, in the scene as it is reported."""
        finding = Finding()
        try:
            try:
                scene = self.proof.reconciled(scene, reached, holding)
            except ObjectMoved as moved:
                scene = self.proof.reconciled(scene, reached, holding, may_move=True)
                finding = Finding(str(moved), may_go_round=True, clear_until=self._before_next_event(reached))
            self._prove_changes(scene, max(reached, 0.0), finding, finds_how_far)
        except ExecutionError as error:
            return Finding(str(error), last_braking=-math.inf, checkers=finding.checkers)
        if finding.objection:
            finding.last_braking = (
                self.proof.last_braking(finding.clear_until, reached) if finds_how_far else -math.inf
            )
        return finding

    def _prove_changes(self, scene: Scene, reached: float, finding: Finding, finds_how_far: bool) -> None:
        def holds(checkers: dict[int, CollisionChecker]) -> bool:
            try:
                self.proof.check(scene, checkers, reached)
            except PlanningError as error:
                finding.objection = finding.objection or str(error)
                finding.may_go_round = True
                if finds_how_far:
                    # A mesh may have swallowed the arm without crossing its path, and then nothing holds.
                    until = self.proof.clear_until(checkers, reached)
                    finding.clear_until = min(finding.clear_until, until if until < math.inf else reached)
                return False
            return True

        shapes = scene.without_clouds
        if shapes != self._proved:
            if self._proved is None or shapes.clearance != self._proved.clearance:
                self._proved_clouds = []
            checkers = self.proof.checkers(shapes, reached)
            finding.checkers = {stage: CheckerOutline(checker) for stage, checker in checkers.items()}
            # A ``Run`` has proved its plan in the plan's own scene, but not the history before a splice.
            is_as_planned = reached >= self.proof.origin and shapes == self.proof.plan.scene.without_clouds
            self._proved = shapes if is_as_planned or holds(checkers) else None
        proved_before = self._proved_clouds
        self._proved_clouds = []
        for cloud in scene.clouds:
            is_proved = any(cloud is proved for proved in proved_before)
            if is_proved or holds(self.proof.cloud_checkers(cloud, scene.clearance, reached)):
                self._proved_clouds.append(cloud)
            elif finds_how_far:
                until = self._short_of_unseen_back(cloud, scene.clearance, reached)
                finding.clear_until = min(finding.clear_until, until)

    def _short_of_unseen_back(self, cloud: PointCloud, clearance: float, reached: float) -> float:
        """The time, s, up to which the path leaves the room that a way round a new sight will need."""
        sight = new_part(cloud, self.proof.plan.scene.clouds)
        room = clearance + self.proof.objects.tolerance + UNSEEN_BACK
        return self.proof.clear_until(self.proof.cloud_checkers(sight, room, reached), reached)

    def _before_next_event(self, reached: float) -> float:
        path = self.proof.path
        stops = [*path.begins[1::2], path.trajectory.duration]
        return float(min(time for time in stops if time >= min(reached, stops[-1]))) - _BEFORE_AN_EVENT
