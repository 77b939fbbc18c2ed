"""Names for the fields of the plain tuples that PyBullet returns."""

from __future__ import annotations

from operator import itemgetter
from typing import Any, NamedTuple

BASE_LINK = -1  # any other link has the index of the joint that leads to it
_CONTACT_FIELDS = itemgetter(2, 3, 8, 9, 7)  # in the order of ContactPoint


class JointInfo(NamedTuple):
    """From ``getJointInfo``. A joint without limits has ``lower`` > ``upper``."""

    link: int
    name: str
    lower: float  # rad or m
    upper: float
    effort: float  # N m or N
    link_name: str
    parent_link: int

    @classmethod
    def of(cls, record: tuple[Any, ...]) -> JointInfo:
        return cls(
            link=record[0],
            name=record[1].decode(),
            lower=record[8],
            upper=record[9],
            effort=record[10],
            link_name=record[12].decode(),
            parent_link=record[16],
        )


class JointReading(NamedTuple):
    """From ``getJointState``, in rad or m and seconds."""

    position: float
    velocity: float

    @classmethod
    def of(cls, record: tuple[Any, ...]) -> JointReading:
        return cls._make(record[:2])


class ContactPoint(NamedTuple):
    """From ``getClosestPoints`` or ``getContactPoints``: between a link of the first body and ``other_body``."""

    other_body: int
    link: int
    distance: float  # m, negative in penetration
    normal_force: float  # N
    normal: tuple[float, float, float]  # from the other body to the first

    @classmethod
    def of(cls, record: tuple[Any, ...]) -> ContactPoint:
        return tuple.__new__(cls, _CONTACT_FIELDS(record))  # the quickest way; a run makes 50,000


class Pose(NamedTuple):
    """In the robot's base frame: a position in m, and a quaternion [x, y, z, w]."""

    position: tuple[float, float, float]
    orientation: tuple[float, float, float, float]
