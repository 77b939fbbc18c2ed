"""What is asked of the planner."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property

from cml_robot.collision.cloud_filter import filtered_scene
from cml_robot.errors import InputError
from cml_robot.geometry.point_cloud import PointCloud
from cml_robot.geometry.poses import unit_quaternion
from cml_robot.geometry.shapes import Shape
from cml_robot.motion.gripper import GripperEvent
from cml_robot.motion.pace import checked_pace
from cml_robot.motion.state import State
from cml_robot.reference.reference import Reference
from cml_robot.robot.robot import Robot
from cml_robot.scene.mappings import as_objects
from cml_robot.scene.objects import SceneObject
from cml_robot.scene.scene import DEFAULT_CLEARANCE, DEFAULT_RISK, Region, Scene
from cml_robot.skills.prior import Prior
from cml_robot.trajopt.constraints.base import Constraint
from cml_robot.trajopt.constraints.via_points import ViaPoint, check_order
from cml_robot.util.arrays import Array, finite_array, positive


@dataclass(frozen=True)
class ToolGoal:
    """A tool position (3,) in m, and a quaternion [x, y, z, w]; without one, it stays near the demonstrated one."""

    position: Sequence[float]
    orientation: Sequence[float] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "position", tuple(finite_array(self.position, (3,), "position").tolist()))
        if self.orientation is not None:
            object.__setattr__(self, "orientation", tuple(unit_quaternion(self.orientation).tolist()))


@dataclass(frozen=True, eq=False)
class Task:
    """One motion to plan. It needs a reference, a prior, or both.

    Attributes:
        reference: Fitted to this task's demonstrations.
        start: Joint positions (D,); by default where the demonstrations start.
        goal: Joint positions (D,) or a ToolGoal; by default where they end.
        clearance: To keep from obstacles, m.
        prior: Of the task's skill.
        regions: Spaces to stay inside.
        via: Points to pass through, in order.
        upright: What the tool holds upright at the start tilts no more than this, rad.
        pace: "shown"; "steady", which drops the teacher's hesitation; or "fastest", time-optimal within the limits.
        speed: A factor on that pace; with "fastest" at most 1.
        duration: Of the motion without any approach or gripper stops, s; in place of ``speed``. Not with "fastest".
        risk: The allowed probability of a collision with obstacles whose poses are uncertain.
        objects: Where the named objects stand now: each a ``SceneObject``, a named shape, or a mapping as in a task
            file. The motion follows them.
        taught_objects: Where they stood when it was shown, unless the reference or the prior knows.
        grasps: The object that each closing takes, where the motion does not show it.
        gripper_poses: The tool's pose at each gripper event, or None to leave that event to the objects.
        gripper_wait: For how long the arm rests at each gripper event, s.
        orientation_tolerance: By how much the tool may be turned from a moved pose that the arm cannot take, rad.
        name: Of a step, for refusals.
        constraints: Further path constraints, for every segment. Their base class is internal.
    """

    robot: Robot
    reference: Reference | None = None
    obstacles: Sequence[Shape] = ()
    start: Array | Sequence[float] | None = None
    goal: Array | Sequence[float] | ToolGoal | None = None
    clearance: float = DEFAULT_CLEARANCE
    prior: Prior | None = None
    _: KW_ONLY
    regions: Sequence[Region | Shape] = ()
    via: Sequence[ViaPoint] = ()
    upright: float | None = None
    pace: str = "shown"
    speed: float = 1.0
    duration: float | None = None
    risk: float = DEFAULT_RISK
    objects: Sequence[SceneObject] = ()
    taught_objects: Sequence[SceneObject] = ()
    grasps: Sequence[str] = ()
    gripper_poses: Sequence[ToolGoal | None] = ()
    gripper_wait: float = 1.0
    orientation_tolerance: float = 0.02
    name: str = ""
    constraints: Sequence[Constraint] = ()

    def __post_init__(self) -> None:
        names = self.robot.joint_names
        if self.reference is None and self.prior is None:
            raise InputError("a task needs a reference or a prior")
        if self.reference is not None:
            object.__setattr__(self, "reference", self.reference.ordered(names))
        if self.prior is not None and tuple(self.prior.joint_names) != names:
            raise InputError(
                f"the prior is for joints {', '.join(self.prior.joint_names)}, not those of {self.robot.name}"
            )
        for end in ("start", "goal"):
            value = getattr(self, end)
            if value is not None and not (end == "goal" and isinstance(value, ToolGoal)):
                object.__setattr__(self, end, finite_array(value, (len(names),), end))
        for name in ("upright", "speed", "duration"):
            if getattr(self, name) is not None or name == "speed":
                object.__setattr__(self, name, positive(getattr(self, name), name))
        if self.upright and not 0.01 <= self.upright <= 1.2:
            raise InputError(f"upright must be between 0.01 and 1.2 rad, not {self.upright:g}")
        if self.duration and self.speed != 1:
            raise InputError("give either speed or duration")
        if not 1e-3 <= self.speed <= 1e3 or (self.duration or 0) > 1e5:
            raise InputError("speed must be between 0.001 and 1000, and duration at most 100000 s")
        self._check_pace()
        for index, point in enumerate(self.via):
            if point.joints is not None:
                finite_array(point.joints, (len(names),), f"via[{index}]: joints")
        check_order(self.via)
        self._check_job()
        # Clouds stay as they were given, since a copy of the task may have its objects elsewhere.
        given = [self.obstacles] if isinstance(self.obstacles, Shape) else list(self.obstacles)
        object.__setattr__(self, "obstacles", given)
        pairs = zip(given, self.scene.fixed_obstacles)
        named = (shape if isinstance(shape, PointCloud) else checked for shape, checked in pairs)
        object.__setattr__(self, "obstacles", tuple(named))
        for name in ("clearance", "risk"):
            object.__setattr__(self, name, getattr(self.scene, name))

    def _check_pace(self) -> None:
        if checked_pace(self.pace) != "fastest":
            return
        if self.duration is not None:
            raise InputError("give either pace 'fastest' or a duration; pace 'steady' takes a duration")
        if self.speed > 1:
            raise InputError(
                f"with pace 'fastest', speed is a share of that pace, so it is at most 1, not {self.speed:g}"
            )

    def _check_job(self) -> None:
        for name in ("objects", "taught_objects"):
            object.__setattr__(self, name, as_objects(getattr(self, name), name))
        grasps = [self.grasps] if isinstance(self.grasps, str) else self.grasps
        if not isinstance(grasps, (list, tuple)):
            raise InputError(f"grasps must be a list of objects' names, not {grasps!r:.60}")
        object.__setattr__(self, "grasps", tuple(map(str, grasps)))
        for index, pose in enumerate(self.gripper_poses):
            if pose is not None and not isinstance(pose, ToolGoal):
                raise InputError(f"gripper_poses[{index}] must be a ToolGoal or None, not {pose!r:.60}")
        for name in ("gripper_wait", "orientation_tolerance"):
            object.__setattr__(self, name, positive(getattr(self, name), name))
        if not 0.01 <= self.gripper_wait <= 60:
            raise InputError(f"gripper_wait must be between 0.01 and 60 s, not {self.gripper_wait:g}")
        if self.orientation_tolerance > math.pi:
            raise InputError(
                f"orientation_tolerance is in radians, up to π, not {self.orientation_tolerance:g}"
            )

    @property
    def follows_objects(self) -> bool:
        """Whether objects or ``gripper_poses`` have a say in where the motion goes."""
        taught = self.taught_objects or any(
            source.objects for source in (self.reference, self.prior) if source
        )
        return bool(self.objects or taught or self.grasps or self.gripper_poses)

    @property
    def gripper(self) -> Sequence[GripperEvent]:
        """The phases of the gripper's events: those shown, or without demonstrations the skill's."""
        source = self.reference or self.prior
        return source.gripper if source else ()

    @property
    def body(self) -> Robot:
        """The robot as it is certified: if the gripper works without objects, with its fingers' whole travel."""
        return self.robot.with_moving_gripper() if self.gripper and not self.objects else self.robot

    @cached_property
    def scene(self) -> Scene:
        """The obstacles, the clearance, the regions, the risk and the objects. Clouds are filtered."""
        given = Scene(self.obstacles, self.clearance, self.regions, self.risk, self.objects)
        return filtered_scene(given, self.robot)


@dataclass(frozen=True, eq=False)
class RestOfTask(Task):
    """What is left of a task. It is joined directly from ``start``, in the state ``joined``, with no approach."""

    joined: State = field(kw_only=True)
