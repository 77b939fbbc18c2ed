"""Obstacle shapes. Lengths are metres; poses are in the robot's base frame, quaternions [x, y, z, w]."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from cml_robot.errors import InputError
from cml_robot.geometry import pose_uncertainty, sweeping
from cml_robot.geometry.limits import check_face_count
from cml_robot.geometry.poses import pose_matrix, unit_quaternion
from cml_robot.geometry.solids import Solid, box_solid, cylinder_solid, mesh_solids
from cml_robot.util.arrays import Array, fingerprint, finite_array, positive

MAX_EXTENT = 1e4  # m; beyond this, rounding errors would reach the certificate's tolerance


@dataclass(frozen=True)
class Shape:
    """What all shapes share.

    Attributes:
        position: Of the centre, (3,).
        orientation: Quaternion, (4,).
        name: Used in refusals and reports.
        touchable_by: Links that may touch this shape: the base on its table, fingers on what they grasp.
        position_std: An obstacle's Gaussian standard deviation in m: one number, or one for each base axis.
        pose_covariance: Or the covariance of position and rotation, (6, 6), as in ``geometry_msgs/PoseWithCovariance``.
        observed_poses: Or independent observations, each [x, y, z] with or without a quaternion after it.
        velocity: Of an obstacle that moves, (3,), m/s in the base frame. Its whole lane ahead is avoided.
        max_speed: A bound on its speed, m/s: along the ``velocity``, or without one in any direction.
        horizon: For how long its motion is covered, s; by default for ever.
    """

    position: Sequence[float]
    _: KW_ONLY
    orientation: Sequence[float] = (0.0, 0.0, 0.0, 1.0)
    name: str = ""
    touchable_by: Sequence[str] = ()
    position_std: float | Sequence[float] | None = None
    pose_covariance: Sequence[Sequence[float]] | None = None
    observed_poses: Sequence[Sequence[float]] | None = field(default=None, repr=False)
    velocity: Sequence[float] | None = None
    max_speed: float | None = None
    horizon: float | None = None

    def __post_init__(self) -> None:
        self._set("position", tuple(finite_array(self.position, (3,), "position").tolist()))
        self._set("orientation", tuple(unit_quaternion(self.orientation).tolist()))
        self._set("name", str(self.name))
        links = [self.touchable_by] if isinstance(self.touchable_by, str) else self.touchable_by
        if not isinstance(links, (list, tuple)):
            raise InputError(f"touchable_by must be a list of link names, not {links!r:.60}")
        self._set("touchable_by", tuple(map(str, links)))
        self._check_size()
        self._check_uncertainty()
        self._check_motion()
        if np.abs(self.position).max() > MAX_EXTENT or self._reach() > MAX_EXTENT:
            raise InputError(
                f"the shape is larger or farther away than {MAX_EXTENT:g} m; lengths are in metres"
                + (", so check its 'scale'" if isinstance(self, Mesh) else "")
            )

    def at(self, pose: Array) -> Shape:
        """The same shape at another pose (4, 4)."""
        orientation = Rotation.from_matrix(pose[:3, :3]).as_quat()
        return replace(self, position=pose[:3, 3].tolist(), orientation=orientation)

    def _set(self, key: str, value: Any) -> None:
        object.__setattr__(self, key, value)

    def _reach(self) -> float:
        return max(solid.reach for solid in (self._decompose() if self.is_moving else self.solids))

    def _check_uncertainty(self) -> None:
        given = [key for key in pose_uncertainty.KEYS if getattr(self, key) is not None]
        if len(given) > 1:
            raise InputError(f"give only one of {' and '.join(given)}")
        if self.position_std is not None:
            self._set("position_std", pose_uncertainty.checked_std(self.position_std))
        if self.pose_covariance is not None:
            self._set("pose_covariance", pose_uncertainty.checked_covariance(self.pose_covariance))
        if self.observed_poses is not None:
            observed = pose_uncertainty.checked_observations(self.observed_poses, self.orientation)
            self._set("observed_poses", observed)

    def _check_motion(self) -> None:
        if not self.is_moving:
            if self.horizon is not None:
                raise InputError("a horizon needs a velocity or a max_speed")
            return
        for key, value in sweeping.checked(self.velocity, self.max_speed, self.horizon).items():
            self._set(key, value)
        if self.is_uncertain:
            raise InputError(
                "an obstacle that moves cannot have an uncertain pose too; make it larger instead"
            )

    @property
    def is_moving(self) -> bool:
        """Whether it states a velocity or a bound on its speed."""
        return self.velocity is not None or self.max_speed is not None

    def require_solid(self, role: str) -> None:
        """Refuse what only an obstacle may be, as in the ``role`` "an object"."""
        if self.is_moving:
            raise InputError(f"{role} cannot state a velocity or a max_speed; only an obstacle can")

    @cached_property
    def is_uncertain(self) -> bool:
        """Whether its pose is uncertain."""
        spread = self.position_std or self.pose_covariance
        return self.observed_poses is not None or bool(spread and np.any(spread))

    @cached_property
    def fingerprint(self) -> str:
        """Equal for equal shapes. Stored plans depend on the class's name and the order of its fields."""
        parts: list[Array | str] = []
        for each in fields(self):
            if (value := getattr(self, each.name)) is not None and each.compare:
                if each.name in sweeping.KEYS:  # or a speed could be taken for a standard deviation
                    parts.append(each.name)
                parts.append(value if isinstance(value, np.ndarray) else repr(value))
        return fingerprint(type(self).__name__, *parts)

    def _check_size(self) -> None:
        raise NotImplementedError

    def _decompose(self) -> list[Solid]:
        raise NotImplementedError

    @cached_property
    def solids(self) -> list[Solid]:
        """Convex parts, in the shape's own frame. Those of a moving shape cover wherever it may get to."""
        if not self.is_moving:
            return self._decompose()
        travel, growth = sweeping.extent(self.velocity, self.max_speed, self.horizon, self.position)
        own_travel = self.pose[:3, :3].T @ travel
        return [sweeping.swept(solid, own_travel, growth) for solid in self._decompose()]

    @cached_property
    def pose(self) -> Array:
        """Base frame from shape frame, (4, 4)."""
        return pose_matrix(self.position, self.orientation)


@dataclass(frozen=True)
class Sphere(Shape):
    """A ball."""

    radius: float

    def _check_size(self) -> None:
        self._set("radius", positive(self.radius, "radius"))

    def _decompose(self) -> list[Solid]:
        return [Solid(np.zeros((1, 3)), radius=self.radius)]


@dataclass(frozen=True)
class Box(Shape):
    """A box with full edge lengths ``size``, (3,)."""

    size: Sequence[float]

    def _check_size(self) -> None:
        edges = finite_array(self.size, (3,), "size").tolist()
        self._set("size", tuple(positive(edge, "size") for edge in edges))

    def _decompose(self) -> list[Solid]:
        return [box_solid(self.size)]


@dataclass(frozen=True)
class Cylinder(Shape):
    """A cylinder along its own z axis."""

    radius: float
    height: float

    def _check_size(self) -> None:
        self._set("radius", positive(self.radius, "radius"))
        self._set("height", positive(self.height, "height"))

    def _decompose(self) -> list[Solid]:
        return [cylinder_solid(self.radius, self.height)]


@dataclass(frozen=True)
class Mesh(Shape):
    """Triangles ``faces`` (F, 3) over ``vertices`` (V, 3). May be concave, open or of several parts."""

    vertices: Array
    faces: Array

    def _check_size(self) -> None:
        self._set("vertices", finite_array(self.vertices, (None, 3), "vertices"))
        faces = finite_array(self.faces, (None, 3), "faces")
        check_face_count(len(faces))
        if not len(faces) or faces.min() < 0 or faces.max() >= len(self.vertices) or (faces % 1).any():
            raise InputError("faces must be one or more triples of indices into vertices")
        self._set("faces", faces.astype(np.int64))
        self.faces.setflags(write=False)

    def _reach(self) -> float:
        # Without the solids, which are slow to make and which a stored plan may never need.
        return float(np.linalg.norm(self.vertices, axis=1)[self.faces].max())

    def _decompose(self) -> list[Solid]:
        return mesh_solids(self.vertices, self.faces)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Mesh)
            and all(getattr(self, key) == getattr(other, key) for key in Shape.__dataclass_fields__)
            and np.array_equal(self.vertices, other.vertices)
            and np.array_equal(self.faces, other.faces)
        )

    def __hash__(self) -> int:
        return hash((self.position, self.name))
