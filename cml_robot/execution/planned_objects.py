"""Where a plan has its objects as it runs, against where a tracker reports them.

A tracker is noisy and late, and it may keep an old pose while the hand hides an object. So a report counts as
planned if it is near any place of the object's planned way so far, and not behind an earlier report.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from cml_robot.errors import ExecutionError
from cml_robot.execution.staged_path import StagedPath
from cml_robot.geometry.shapes import Box, Cylinder, Mesh, Shape, Sphere
from cml_robot.robot.robot import Robot
from cml_robot.safety.plan import Plan
from cml_robot.scene.objects import ROUND, SceneObject
from cml_robot.util.arrays import Array

OBJECT_TOLERANCE = 0.005  # m
_SHARE_OF_CLEARANCE = 0.5  # that a report's offset may take; tracking error may take the other half
_WORKED_AT = 0.3  # m from the tool; no object farther than this has had a say in the motion
_AHEAD = 0.25  # s by which a tracker may be quicker than the joint states
_STEP = 0.004  # s of the plan between samples
_MOST_SAMPLES = 20_000
_UNKNOWN_RADIUS = 0.1  # m, of an object without a shape
_SIZES = ("position", "orientation", "size", "radius", "height")


class ObjectMoved(ExecutionError):
    """An object that the plan has yet to work at is elsewhere. Another plan can follow it there."""


@dataclass(frozen=True, eq=False)
class _Carry:
    """One stage with an object in the hand.

    Attributes:
        taken, let_go: When the fingers begin to close, and to open, s.
        times: (K,), s.
        poses: The object's, (K, 4, 4). None if it has no shape, so that nothing is proved of it.
        slack: By how much the fingers and the sampling may put it off each of those poses, (K,), m.
    """

    name: str
    taken: float
    let_go: float
    times: Array
    poses: Array | None
    slack: Array


class PlannedObjects:
    """The objects of one run. Times are those of ``path``, in s.

    Attributes:
        tolerance: How far a standing object may be reported from its place, m.
    """

    def __init__(self, robot: Robot, plan: Plan, path: StagedPath, tolerance: float) -> None:
        self.tolerance = min(tolerance, _SHARE_OF_CLEARANCE * plan.scene.clearance)
        self._objects = {thing.name: thing for thing in plan.scene.objects}
        self._path = path
        count = min(math.ceil(plan.trajectory.duration / _STEP), _MOST_SAMPLES) if self._objects else 0
        self._times = np.union1d(np.linspace(0.0, path.trajectory.duration, count), path.ends)
        tool_poses = robot.tool_pose(path.trajectory.sample(self._times))
        self._tool_path = tool_poses[:, :3, 3].copy()
        self._carries = self._find_carries(tool_poses)
        self._last_seen: dict[str, float] = {}  # the earliest time that fits each object's last report

    def reconciled(
        self, reports: Sequence[SceneObject], reached: float, may_move: bool = False
    ) -> list[SceneObject]:
        """The plan's own objects, but for those that have strayed where they are mere obstacles, and new ones.

        Args:
            may_move: Those that the job has not taken are wherever they are reported, even if it works at them.

        Raises:
            ExecutionError: If one that the rest of the plan works with is not as planned.
        """
        reported = {each.name: each for each in reports}
        objects = []
        for name, planned in self._objects.items():
            report = reported.pop(name, None)
            if report is None:
                if not self._carries_of(name, reached) and self._is_worked_at(planned, reached):
                    raise ExecutionError(f"{name} is no longer in the scene, and the plan works at it")
                objects.append(planned)
            elif self._is_on_its_way(report, reached):
                objects.append(planned)
            else:
                if not may_move or self.is_taken(name, reached):
                    self._require_done_with(report, reached)
                objects.append(report)
        return [*objects, *reported.values()]

    def is_taken(self, name: str, reached: float) -> bool:
        """Whether the fingers have begun to close on it by ``reached``, whatever happened then."""
        return bool(self._carries_of(name, reached))

    def left_by(self, stage: int, reports: Sequence[SceneObject]) -> list[SceneObject]:
        """Those that were put down before ``stage`` and are still reported on their way, at their new places."""
        handling = self._path.stages[stage].handling
        reached = float(self._path.begins[stage])
        moved = []
        for report in reports:
            if handling is None or not self._carries_of(report.name, reached):
                continue
            put = handling.scene.object(report.name)
            if put.shape is None or is_same_place(put, report, self.tolerance):
                continue
            if self._is_on_its_way(report, reached):
                moved.append(report.at(put.pose))
        return moved

    def _find_carries(self, tool_poses: Array) -> list[_Carry]:
        path = self._path
        carries = []
        for index, stage in enumerate(path.stages):
            if stage.handling is None or stage.handling.held is None:
                continue
            rows = (self._times >= path.begins[index]) & (self._times <= path.ends[index])
            grasp = stage.handling.grasp
            poses = None
            slack = np.zeros(rows.sum())
            if grasp is not None:
                poses = tool_poses[rows] @ grasp.shape.pose
                steps = np.linalg.norm(np.diff(poses[:, :3, 3], axis=0), axis=1)
                slack = grasp.shift + np.r_[steps, 0.0] / 2
            is_last = index == len(path.stages) - 1
            let_go = math.inf if is_last else path.ends[index]
            name = stage.handling.held.name
            carries.append(_Carry(name, path.begins[index - 1], let_go, self._times[rows], poses, slack))
        return carries

    def _carries_of(self, name: str, reached: float) -> list[_Carry]:
        """Those that have begun."""
        return [carry for carry in self._carries if carry.name == name and carry.taken <= reached]

    def _is_at_start(self, report: SceneObject) -> bool:
        planned = self._objects.get(report.name)
        return planned is not None and is_same_place(planned, report, self.tolerance)

    def _is_on_its_way(self, report: SceneObject, reached: float) -> bool:
        name = report.name
        if name not in self._last_seen and self._is_at_start(report):
            return True
        for carry in self._carries_of(name, reached):
            if carry.poses is None:
                return True
            latest = max(reached + _AHEAD, carry.times[0])
            rows = (carry.times >= self._last_seen.get(name, 0.0)) & (carry.times <= latest)
            offsets = _offsets(self._objects[name], report, carry.poses[rows])
            # In the hand, the arm's tracking error moves it too. Once it stands, the clearance must cover both.
            tolerance = 2 * self.tolerance if reached < carry.let_go else self.tolerance
            fitting = np.flatnonzero(offsets <= tolerance + carry.slack[rows])
            if len(fitting):
                self._last_seen[name] = float(carry.times[rows][fitting[0]])
                return True
        return False

    def _require_done_with(self, report: SceneObject, reached: float) -> None:
        """Raise ``ExecutionError`` unless an object that has strayed is only an obstacle from now on."""
        name = report.name
        planned = self._objects[name]
        carries = self._carries_of(name, reached)
        if carries and reached < carries[-1].let_go:
            raise ExecutionError(f"{name} is not where the hand carries it; it has slipped or fallen")
        if carries:
            assert carries[-1].poses is not None
            planned = planned.at(carries[-1].poses[-1])
            event_times = self._path.begins[1::2]
            rows = np.isin(self._times, event_times[event_times > reached])
            is_needed = bool((planned.distances(self._tool_path[rows]) <= _WORKED_AT).any())
        else:
            is_needed = self._is_worked_at(planned, reached)
        if is_needed:
            offset = _offsets(planned, report, planned.pose[None])[0]
            change = f"has moved by {1000 * offset:.0f} mm" if offset < math.inf else "has another shape"
            raise (ExecutionError if carries else ObjectMoved)(f"{name} {change}, and the plan works at it")

    def _is_worked_at(self, thing: SceneObject, reached: float) -> bool:
        return bool((thing.distances(self._tool_path[self._times >= reached]) <= _WORKED_AT).any())


def put_down(robot: Robot, plan: Plan) -> list[SceneObject]:
    """The objects that a plan takes, where it leaves them. That may be in the hand."""
    objects: dict[str, SceneObject] = {}
    ends = [*(event.at for event in plan.gripper[1:]), plan.trajectory.duration]
    for event, end, name in zip(plan.gripper, ends, plan.handled):
        if event.closes and name is not None:
            before, after = robot.tool_pose(plan.trajectory.sample(np.array([event.at, end])))
            thing = objects.get(name) or plan.scene.object(name)
            objects[name] = thing.at(after @ np.linalg.solve(before, thing.pose))
    return list(objects.values())


def is_same_place(first: SceneObject, second: SceneObject, tolerance: float) -> bool:
    """Whether no point of the one is more than ``tolerance`` m from the other."""
    return first == second or bool(_offsets(first, second, first.pose[None])[0] <= tolerance)


def _offsets(planned: SceneObject, report: SceneObject, poses: Array) -> Array:
    """(N,): a bound, in m, on how far any point of ``report`` is from ``planned`` at each of ``poses`` (N, 4, 4)."""
    shifts = np.linalg.norm(poses[:, :3, 3] - report.position, axis=1)
    angles = _angles(planned.symmetry, poses[:, :3, :3], report.pose[:3, :3])
    return shifts + angles * _radius(planned.shape) + _growth(planned.shape, report.shape)


def _angles(symmetry: str | int | None, rotations: Array, reported: Array) -> Array:
    """(N,): the least turn, rad, after which each of ``rotations`` (N, 3, 3) looks like ``reported`` (3, 3)."""
    relative = rotations.transpose(0, 2, 1) @ reported
    # A spin by s about the object's z axis makes the trace of the turn  zz + amplitude cos(s - phase).
    cosine_part = relative[:, 0, 0] + relative[:, 1, 1]
    sine_part = relative[:, 1, 0] - relative[:, 0, 1]
    amplitude = np.hypot(cosine_part, sine_part)
    if symmetry != ROUND:
        period = 2 * np.pi / int(symmetry or 1)
        phase = np.arctan2(sine_part, cosine_part)
        amplitude = amplitude * np.cos(phase - period * np.round(phase / period))
    trace = relative[:, 2, 2] + amplitude
    return np.arccos(np.clip((trace - 1) / 2, -1.0, 1.0))


def _radius(shape: Shape | None) -> float:
    """Of the ball round the shape's origin that holds it, m."""
    if shape is None:
        return _UNKNOWN_RADIUS
    if isinstance(shape, Mesh):
        return float(np.linalg.norm(shape.vertices, axis=1).max())
    return float(np.linalg.norm(_half_sizes(shape)))


def _growth(planned: Shape | None, reported: Shape | None) -> float:
    """By how much, in m, the surface has moved with its size; infinite if more than pose and size differ."""
    if planned is None or reported is None or type(planned) is not type(reported):
        return 0.0 if planned is reported else math.inf
    for field in fields(planned):
        is_same = np.array_equal(getattr(planned, field.name), getattr(reported, field.name))
        if not is_same and field.name not in _SIZES:
            return math.inf
    return float(np.linalg.norm(_half_sizes(planned) - _half_sizes(reported)))


def _half_sizes(shape: Shape) -> Array:
    if isinstance(shape, Box):
        return np.array(shape.size) / 2
    if isinstance(shape, Cylinder):
        return np.array([shape.radius, shape.height / 2])
    return np.array([shape.radius if isinstance(shape, Sphere) else 0.0])
