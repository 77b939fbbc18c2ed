"""Whether a plan may start, and go on, in a scene as it is reported. A copy in any process can be asked."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cml_robot.collision.checker import CollisionChecker
from cml_robot.errors import ExecutionError
from cml_robot.execution.planned_objects import PlannedObjects
from cml_robot.execution.staged_path import StagedPath
from cml_robot.geometry.point_cloud import PointCloud
from cml_robot.geometry.shapes import Shape
from cml_robot.motion.braking import brake
from cml_robot.safety.certificate import certify_with, last_clear_knot
from cml_robot.safety.plan import Plan
from cml_robot.scene.scene import Scene

_PICTURE_AGE = 0.3  # s of the path by which a cloud may be out of step with the progress
_BRAKING_STEP = 0.03  # s
_LONGEST_BRAKING = 0.2  # s; near the end, the rest of the path stands for the stop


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

    @property
    def origin(self) -> float:
        """The time from which the plan is sent, s."""
        return float(self.path.trajectory.times[self.plan.first_knot])

    def reconciled(
        self, scene: Scene, reached: float, holding: Sequence[Shape] = (), may_move: bool = False
    ) -> Scene:
        """``scene``, with the plan's own object for each that is reported as planned by ``reached`` (s).

        Args:
            may_move: As in ``PlannedObjects.reconciled``.

        Raises:
            ExecutionError: If the plan cannot go on, whether or not its path is clear.
        """
        if tuple(holding) != self.holding:
            raise ExecutionError("the hand holds something else than the plan was certified for")
        if not self.plan.scene.objects:
            return scene
        objects = self.objects.reconciled(scene.objects, reached, may_move)
        return replace(scene, obstacles=scene.fixed_obstacles, objects=objects)

    def for_going_on(self, scene: Scene, reached: float, holding: Sequence[Shape] = ()) -> Scene:
        """The scene as ``Underway.go_on`` takes it. An object that strayed once it was put down is one more obstacle."""
        scene = self.reconciled(scene, reached, holding, may_move=True)
        taken = {
            each.name: each for each in self.plan.scene.objects if self.objects.is_taken(each.name, reached)
        }
        strays = [
            replace(thing.shape, name=f"{thing.name} as it was last seen")
            for thing in scene.objects
            if thing.shape is not None and taken.get(thing.name, thing) != thing
        ]
        objects = [taken.get(thing.name, thing) for thing in scene.objects]
        return replace(scene, obstacles=[*scene.fixed_obstacles, *strays], objects=objects)

    def taken_shapes(self, reached: float) -> tuple[list[Shape], list[Shape]]:
        """Where a recent picture may show the objects that the job has taken: in the tool's frame, and standing."""
        first, last = self.path.index_at(np.array([reached - _PICTURE_AGE, reached + _PICTURE_AGE]))
        in_hand = []
        standing = []
        # The stages round one in which the fingers move say where its object is.
        for stage in self.path.stages[first - first % 2 : last + 1 + last % 2]:
            if stage.handling is not None:
                in_hand += [stage.handling.grasp.shape] if stage.handling.grasp else []
                taken = (
                    each for each in stage.handling.scene.objects if self.objects.is_taken(each.name, reached)
                )
                standing += [thing.shape for thing in taken if thing.shape is not None]
        return in_hand, standing

    def checkers(self, scene: Scene, reached: float) -> dict[int, CollisionChecker]:
        """Each stage from ``reached`` (s) on, by its index, laid out in a reconciled ``scene`` without its clouds."""
        stages = self.path.stages
        scene = scene.without_clouds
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

    def cloud_checkers(
        self, cloud: PointCloud, clearance: float, reached: float
    ) -> dict[int, CollisionChecker]:
        """The same for one cloud alone; none if the plan was certified in it.

        No two pictures of a scene are alike, so a new one may be nearer than the ``clearance`` (m) by the tolerance.
        """
        planned = self.plan.scene
        if cloud in planned.clouds and clearance <= planned.clearance:
            return {}
        least = max(clearance, planned.clearance) - self.objects.tolerance
        near = cloud.cells.meeting(self.path.swept_box + np.repeat([-least, least], 3))
        cloud = PointCloud.of_cells(near, name=cloud.name, touchable_by=cloud.touchable_by)
        alone = Scene([cloud], least)
        checkers = {}
        for index in range(int(self.path.index_at(reached)), len(self.path.stages)):
            checker = self.path.stages[index].checker
            of_camera = (zone for zone in checker.zones if zone.obstacle in planned.clouds)
            zones = [replace(zone, obstacle=cloud) for zone in of_camera if zone.obstacle.name == cloud.name]
            checkers[index] = CollisionChecker(checker.robot, alone, zones=zones)
        return checkers

    def clear_until(self, checkers: dict[int, CollisionChecker], reached: float) -> float:
        """The time, s, up to which the path from ``reached`` is proved clear; infinite if it is to the end."""
        for index, checker in checkers.items():
            rest = self.path.rest_of_stage(index, reached)
            knot = last_clear_knot(checker, rest)
            if knot < len(rest.times) - 1:
                return float(self.path.ends[index] - (rest.duration - rest.times[knot]))
        return math.inf

    def last_braking(self, clear_until: float, reached: float) -> float:
        """The latest time, s, from which the arm can brake to rest by ``clear_until``; before ``reached`` if none."""
        limits = self.path.stages[0].checker.robot.limits
        time = clear_until - _BRAKING_STEP
        while time >= reached:
            # The path's clock runs slower than the stop's own, so this overstates how far the stop goes.
            ends = time + brake(self.path.trajectory, time, limits).duration
            if ends <= clear_until:
                break
            time -= max(min(ends - clear_until, _LONGEST_BRAKING), _BRAKING_STEP)
        return time

    def check(self, scene: Scene, checkers: dict[int, CollisionChecker], reached: float) -> None:
        """Raise a ``CmlError`` unless the path from ``reached`` (s) on is proved clear, and within its risk.

        Args:
            scene, checkers: From ``reconciled``, and from ``checkers`` or ``cloud_checkers``.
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
            rest = self.path.rest_of_stage(index, reached)
            # In a cloud, the search for the tightest spot would take longer than the proof.
            if not checker.scene.clouds or last_clear_knot(checker, rest) < len(rest.times) - 1:
                certify_with(checker, rest, when)


def _carries(checker: CollisionChecker, name: str) -> bool:
    carried = checker.robot.carried
    return carried is not None and carried.name == name
