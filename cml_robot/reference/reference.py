"""What the demonstrations of one task agree and differ on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cml_robot.errors import InputError
from cml_robot.motion.gripper import GripperEvent, as_events
from cml_robot.motion.warping import interpolate
from cml_robot.scene.mappings import as_objects, object_to_dict
from cml_robot.scene.objects import SceneObject
from cml_robot.util import archive
from cml_robot.util.arrays import Array, finite_array

FORMAT_VERSION = 2  # version 1 has no gripper_positions and no objects
_ARRAYS = ("times", "mean", "covariance", "takes")
_FEWEST_PHASES = 80
_SHORTEST_SPAN = 0.2


@dataclass(frozen=True, eq=False)
class Reference:
    """A Gaussian over the state ξ = (q, dq/dphase) at N evenly spaced phases.

    Attributes:
        joint_names: (D,).
        times: The demonstrated pace: when each phase is reached, (N,), s.
        mean: (N, 2D).
        covariance: Of the state at each phase, (N, 2D, 2D).
        takes: The aligned demonstrations, (H, N, D).
        components: How many Gaussians the mixture has.
        notes: Remarks on the takes.
        gripper: The phases at which the gripper closes and opens.
        gripper_positions: Where the arm stood at those E events in each take that has them, (takes, E, D).
        objects: Where the named objects stand for this motion.
    """

    joint_names: Sequence[str]
    times: Array
    mean: Array
    covariance: Array
    takes: Array
    components: int
    notes: tuple[str, ...] = ()
    gripper: Sequence[GripperEvent] = ()
    gripper_positions: Array | None = None
    objects: Sequence[SceneObject] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "joint_names", tuple(self.joint_names))
        count = len(self.times)
        joints = len(self.joint_names)
        shapes: dict[str, tuple[int | None, ...]] = {
            "times": (count,),
            "mean": (count, 2 * joints),
            "covariance": (count, 2 * joints, 2 * joints),
            "takes": (None, count, joints),
        }
        if self.gripper_positions is not None:
            shapes["gripper_positions"] = (None, len(self.gripper), joints)
        for name, shape in shapes.items():
            checked = finite_array(getattr(self, name), shape, f"the reference's {name}")
            object.__setattr__(self, name, checked)

    @property
    def phases(self) -> Array:
        """(N,), from 0 to 1."""
        return np.linspace(0, 1, len(self.times))

    @property
    def positions(self) -> Array:
        """The mean path, (N, D)."""
        return self.mean[:, : len(self.joint_names)]

    def positions_at_event(self, index: int) -> Array:
        """Where the takes stood at a gripper event, (takes, D)."""
        if self.gripper_positions is not None:
            return self.gripper_positions[:, index]
        phase = np.array([self.gripper[index].at])
        return np.concatenate([interpolate(phase, self.phases, take) for take in self.takes])

    def between(self, first: float, last: float) -> Reference:
        """The stretch from phase ``first`` to ``last``, with a phase and a clock of its own, and no gripper events."""
        span = last - first
        count = max(_FEWEST_PHASES, round(span * len(self.times)))
        phases = np.linspace(first, last, count)
        nearest = np.round(phases * (len(self.times) - 1)).astype(int)
        times = np.interp(phases, self.phases, self.times)
        # dq/dphase shrinks with the span. A floor keeps the covariance of a very short stretch invertible.
        units = np.repeat([1.0, max(span, _SHORTEST_SPAN)], len(self.joint_names))
        return Reference(
            joint_names=self.joint_names,
            times=times - times[0],
            mean=interpolate(phases, self.phases, self.mean) * units,
            covariance=self.covariance[nearest] * np.outer(units, units),
            takes=np.array([interpolate(phases, self.phases, take) for take in self.takes]),
            components=self.components,
        )

    def then(self, other: Reference) -> Reference:
        """This mean motion and another, one after the other, for drawing and comparing. Events are left out."""
        mean = np.vstack([self.mean, other.mean])
        return Reference(
            self.joint_names,
            np.r_[self.times, self.times[-1] + other.times],
            mean,
            np.concatenate([self.covariance, other.covariance]),
            mean[None, :, : len(self.joint_names)],
            self.components + other.components,
        )

    def ordered(self, joint_names: Sequence[str]) -> Reference:
        """Only these joints, in this order."""
        if tuple(joint_names) == self.joint_names:
            return self
        missing = [name for name in joint_names if name not in self.joint_names]
        if missing:
            raise InputError(
                f"the demonstrations lack {', '.join(missing)}; they have {', '.join(self.joint_names)}"
            )
        joints = np.array([self.joint_names.index(name) for name in joint_names])
        state = np.r_[joints, joints + len(self.joint_names)]
        covariance = self.covariance[:, state[:, None], state]
        return replace(
            self,
            joint_names=joint_names,
            mean=self.mean[:, state],
            covariance=covariance,
            takes=self.takes[..., joints],
            gripper_positions=None if self.gripper_positions is None else self.gripper_positions[..., joints],
        )

    def to_bytes(self) -> bytes:
        """The versioned stored form."""
        meta = {
            "joint_names": self.joint_names,
            "components": self.components,
            "notes": self.notes,
            "gripper": self.gripper,
            "objects": [object_to_dict(thing) for thing in self.objects],
        }
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        if self.gripper_positions is not None:
            arrays["gripper_positions"] = self.gripper_positions
        return archive.pack("reference", FORMAT_VERSION, meta, arrays)

    @classmethod
    def from_bytes(cls, data: bytes) -> Reference:
        """The inverse of ``to_bytes``."""
        meta, arrays = archive.unpack(data, "reference", FORMAT_VERSION)
        with archive.reading("reference"):
            values = {name: arrays[name] for name in _ARRAYS}
            return cls(
                meta["joint_names"],
                **values,
                components=meta["components"],
                notes=tuple(meta["notes"]),
                gripper=as_events(meta.get("gripper", ())),
                gripper_positions=arrays.get("gripper_positions"),
                objects=as_objects(meta.get("objects", ()), "the reference's objects"),
            )


def unseen_variation(joints: int, takes: int) -> Array:
    """Covariance (2D, 2D) that stands in for the variation that so few takes cannot show."""
    position_variance = 0.02**2 + 0.04**2 / takes  # rad²
    velocity_variance = position_variance / 0.1**2  # errors last about a tenth of the phase
    return np.diag(np.repeat([position_variance, velocity_variance], joints))
