"""Whether a plan may start, and go on, in a scene as it is reported. A copy in any process can be asked."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from cml_robot.collision.checker import CollisionChecker
from cml_robot.errors import ExecutionError
from cml_robot.execution.planned_objects import PlannedObjects
from cml_robot.execution.staged_path import StagedPath
from cml_robot.geometry.shapes import Shape
from cml_robot.safety.certificate import certify_with
from cml_robot.safety.plan import Plan
from cml_robot.scene.scene import Scene


class PathProof:
    """One run's plan, as it is sent.

    Attributes:
        holding: The shapes that are fixed to the tool of the robot that runs it.
    """

    def __init__(
        self, plan: Plan, path: StagedPath, objects: PlannedObjects, holding: Sequence[Shape] = ()
    ) -> None:
        self.plan = plan
        self.path = path
        self.objects = objects
        self.holding = tuple(holding)

    def check_start(self, scene: Scene, holding: Sequence[Shape] = ()) -> None:
        """Raise ``ExecutionError`` unless this is the certified scene, but for a tracker's noise."""
        cause = ""
        if scene.objects:
            objects = self.objects.at_start(scene.objects)
            scene = replace(scene, obstacles=scene.fixed_obstacles, objects=objects)
            if strays := [thing.name for thing in objects if thing not in self.plan.scene.objects]:
                cause = f", at {', '.join(strays[:5])}"
        if scene.fingerprint != self.plan.scene.fingerprint or tuple(holding) != self.holding:
            raise ExecutionError(f"the scene has changed since the plan was certified{cause}; plan again")

    def reconciled(self, scene: Scene, reached: float, holding: Sequence[Shape] = ()) -> Scene:
        """``scene``, with the plan's own object for each that is reported as planned by ``reached`` (s).

        Raises:
            ExecutionError: If the plan cannot go on, whether or not its path is clear.
        """
        if tuple(holding) != self.holding:
            raise ExecutionError("the hand holds something else than the plan was certified for")
        if not self.plan.scene.objects:
            return scene
        objects = self.objects.reconciled(scene.objects, reached)
        return replace(scene, obstacles=scene.fixed_obstacles, objects=objects)

    def checkers(self, scene: Scene, reached: float) -> dict[int, CollisionChecker]:
        """Each stage from ``reached`` (s) on, by its index, laid out in a reconciled ``scene``."""
        stages = self.path.stages
        if len(stages) == 1:
            return {0: stages[0].checker.update(scene)}
        planned = self.plan.scene
        # A contact zone belongs to the very shape that it was made for, and to the clearance of the plan.
        known = {shape: shape for shape in planned.fixed_obstacles}
        obstacles = [known.get(shape, shape) for shape in scene.fixed_obstacles]
        clearance = max(scene.clearance, planned.clearance)
        strays = {thing.name: thing for thing in scene.objects if thing not in planned.objects}

        checkers = {}
        for index in range(int(self.path.index_at(reached)), len(stages)):
            checker = stages[index].checker
            objects = {thing.name: thing for thing in checker.scene.objects}
            objects |= {name: thing for name, thing in strays.items() if not _carries(checker, name)}
            in_stage = Scene(obstacles, clearance, scene.regions, scene.risk, list(objects.values()))
            checkers[index] = checker.update(in_stage)
        return checkers

    def check(self, scene: Scene, checkers: dict[int, CollisionChecker], reached: float) -> None:
        """Raise a ``CmlError`` unless the path from ``reached`` (s) on is proved clear, and within its risk.

        Args:
            scene, checkers: From ``reconciled`` and ``checkers``.
        """
        plan = self.plan
        # A new bound takes far longer than a stop may wait.
        for shape in scene.obstacles:
            if shape.is_uncertain and shape not in plan.scene.obstacles:
                raise ExecutionError(
                    f"{shape.name} is uncertain, and the plan's risk bound does not cover it as it is now"
                )
        if scene.is_uncertain and plan.risk is not None and plan.risk.bound > scene.risk:
            raise ExecutionError(f"the risk may now be only {scene.risk:g}, which is below the plan's bound")
        for index, checker in checkers.items():
            has_begun = self.path.begins[index] <= reached
            when = "where the arm is" if has_begun else self.path.stages[index].when
            certify_with(checker, self.path.rest_of_stage(index, reached), when)


def _carries(checker: CollisionChecker, name: str) -> bool:
    carried = checker.robot.carried
    return carried is not None and carried.name == name
