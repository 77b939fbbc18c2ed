"""A trajectory together with its certificate."""

from __future__ import annotations

from dataclasses import asdict, dataclass

from cml_robot.errors import InputError
from cml_robot.motion.gripper import GripperEvent, as_events
from cml_robot.motion.trajectory import Trajectory
from cml_robot.robot.robot import Robot
from cml_robot.safety.certificate import Certificate
from cml_robot.safety.risk import RiskBound
from cml_robot.safety.stages import Stage, find_stages
from cml_robot.scene.mappings import scene_from_dict, scene_to_dict
from cml_robot.scene.scene import Scene
from cml_robot.util import archive

# Version 2 adds the scene's objects, and which of them each gripper event handles.
# Version 3 adds clouds, obstacles that move, and the first knot.
FORMAT_VERSION = 3
_ARRAYS = ("nanoseconds", "positions", "velocities", "accelerations")


@dataclass(frozen=True, eq=False)
class Plan:
    """A trajectory with its proof, which is the only thing that an executor takes.

    Attributes:
        trajectory: The motion, from rest to rest.
        certificate: What was proved of it.
        scene: What it was certified in.
        notes: What the user should know: defaults used, an approach added, a prior set aside.
        prior_used: Whether a prior shaped it.
        plan_seconds: Wall time from the reference to the certificate.
        approach_seconds: How much of the trajectory is an approach to the motion that was shown.
        gripper: When, in s, to close and open the gripper. The arm rests then. If there are such events but no
            objects, the certificate is for ``robot.with_moving_gripper()``.
        risk: The bound on the probability of a collision, if any obstacle's pose is uncertain. The certificate is for
            the poses as given.
        handled: For each gripper event, the name of the object that it takes or lets go of, or None.
        first_knot: Where a plan that was made during a run takes over. The knots and events before it are the run's
            history, which says what is in the hand. They are not certified, and are never sent from rest.
    """

    trajectory: Trajectory
    certificate: Certificate
    scene: Scene
    notes: tuple[str, ...] = ()
    prior_used: bool = False
    plan_seconds: float = 0.0
    approach_seconds: float = 0.0
    gripper: tuple[GripperEvent, ...] = ()
    risk: RiskBound | None = None
    handled: tuple[str | None, ...] = ()
    first_knot: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "handled", tuple(self.handled) or (None,) * len(self.gripper))
        if len(self.handled) != len(self.gripper):
            raise InputError("the plan must name an object, or none, for each gripper event")
        if not isinstance(self.first_knot, int) or not 0 <= self.first_knot < len(self.trajectory.times) - 1:
            raise InputError("the plan's first knot is not one of its trajectory's")
        if (self.certificate.trajectory, self.certificate.scene) != (
            self.trajectory.fingerprint,
            self.scene.fingerprint,
        ):
            raise InputError("the certificate was made for another trajectory or scene")
        if self.scene.is_uncertain and not (self.risk is not None and self.risk.bound <= self.scene.risk):
            raise InputError(
                "obstacles' poses are uncertain, and the plan has no bound within the scene's risk"
            )

    @property
    def is_job(self) -> bool:
        """Whether the gripper works among objects, so that body and scene change from stage to stage."""
        return bool(self.gripper and self.scene.objects)

    def stages(self, robot: Robot) -> list[Stage]:
        """What each part of the trajectory is checked with, worked out afresh for ``robot``."""
        return find_stages(
            robot, self.trajectory, self.scene, self.gripper, self.handled, first_knot=self.first_knot
        )

    def to_bytes(self) -> bytes:
        """The versioned stored form."""
        meta = {
            "joint_names": self.trajectory.joint_names,
            "certificate": asdict(self.certificate),
            "scene": scene_to_dict(self.scene),
            "notes": self.notes,
            "prior_used": self.prior_used,
            "plan_seconds": self.plan_seconds,
            "approach_seconds": self.approach_seconds,
            "gripper": self.gripper,
            "risk": self.risk and asdict(self.risk),
        }
        if self.scene.objects:
            meta["handled"] = self.handled
        if self.first_knot:
            meta["first_knot"] = self.first_knot
        return archive.pack(
            "plan", self._version, meta, {name: getattr(self.trajectory, name) for name in _ARRAYS}
        )

    @property
    def _version(self) -> int:
        """The oldest that holds it, so that an earlier release opens what it can run."""
        scene = self.scene
        if self.first_knot or scene.clouds or any(shape.is_moving for shape in scene.obstacles):
            return 3
        return 2 if scene.objects else 1

    @classmethod
    def from_bytes(cls, data: bytes) -> Plan:
        """The inverse of ``to_bytes``."""
        meta, arrays = archive.unpack(data, "plan", FORMAT_VERSION)
        with archive.reading("plan"):
            return cls(
                Trajectory(meta["joint_names"], *(arrays[name] for name in _ARRAYS)),
                Certificate(**meta["certificate"]),
                scene_from_dict(meta["scene"], "the plan's scene"),
                tuple(meta["notes"]),
                meta["prior_used"],
                meta["plan_seconds"],
                meta.get("approach_seconds", 0.0),
                as_events(meta.get("gripper", ())),
                RiskBound(**meta["risk"]) if meta.get("risk") else None,
                tuple(meta.get("handled", ())),
                meta.get("first_knot", 0),
            )
