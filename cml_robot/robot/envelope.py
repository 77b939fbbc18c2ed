"""Position-based velocity limits, from a URDF and a profile's ``joint_limits``."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from cml_robot.errors import InputError
from cml_robot.motion.envelope import VelocityEnvelope
from cml_robot.robot.urdf_schema import ENVELOPE_TAG
from cml_robot.util.arrays import Array, finite_array, positive
from cml_robot.util.fields import Fields

TOLERANCE = 1e-3  # rad/s that libfranka takes off every velocity limit
_KEYS = ("velocity_offset", "deceleration_limit", "lower", "upper", "fallback")


class JointEnvelope(NamedTuple):
    """The limits towards both ends of one joint's range. The fields are those of ``VelocityEnvelope``."""

    lower: float
    upper: float
    deceleration: float
    offset: float

    def on_source(self, gain: float, shift: float) -> JointEnvelope:
        """For a joint that stands at gain · source + shift, the same limits on its source."""
        lower, upper = sorted([(self.lower - shift) / gain, (self.upper - shift) / gain])
        return JointEnvelope(lower, upper, self.deceleration / abs(gain), self.offset / abs(gain))


def joint_envelopes(
    name: str, ends: Array, in_urdf: Mapping[str, str] | None, given: Fields
) -> list[JointEnvelope]:
    """Those of one joint, all of which hold.

    Args:
        ends: Of its range in the URDF, (2,).
        in_urdf: The attributes of its ``<position_based_velocity_limits>``.
        given: Its entry under ``joint_limits``.
    """
    envelopes = []
    if in_urdf is not None:
        numbers = {key: float(in_urdf[key]) for key in ("velocity_offset", "deceleration_limit")}
        envelopes.append(_read(Fields(numbers, f"joint {name}: <{ENVELOPE_TAG}>", _KEYS), ends))
    if ENVELOPE_TAG in given:
        fields = Fields(given[ENVELOPE_TAG], f"{given.where}: {ENVELOPE_TAG}", _KEYS)
        in_profile = _read(fields, ends)
        is_fallback = fields.get("fallback", False)
        if not isinstance(is_fallback, bool):
            raise InputError(f"{fields.where}: fallback must be true or false, not {is_fallback!r:.60}")
        if not (is_fallback and envelopes):
            envelopes.append(in_profile)
    return envelopes


def arm_envelope(envelopes: list[tuple[int, JointEnvelope]]) -> VelocityEnvelope | None:
    """From envelopes with the indices of their joints. None if there are none."""
    rows = {
        (joint, direction, end, own.deceleration, own.offset)
        for joint, own in envelopes
        for direction, end in ((-1.0, own.lower), (1.0, own.upper))
    }
    return VelocityEnvelope(*map(np.array, zip(*sorted(rows)))) if rows else None


def _read(fields: Fields, ends: Array) -> JointEnvelope:
    where = fields.where
    if np.isinf(ends).any():
        raise InputError(f"{where}: a continuous joint has no ends to slow down for")
    offset = positive(fields["velocity_offset"], f"{where}: velocity_offset", allow_zero=True)
    deceleration = positive(fields["deceleration_limit"], f"{where}: deceleration_limit")
    lower = _end(fields, "lower", ends[0])
    upper = _end(fields, "upper", ends[1])
    if lower >= upper:
        raise InputError(f"{where}: the lower limit, {lower:g}, must be below the upper one, {upper:g}")
    offset += TOLERANCE
    # The two dead zones are each offset² / (2 · deceleration) wide.
    if offset * offset / deceleration >= upper - lower:
        raise InputError(
            f"{where}: with this velocity_offset and deceleration_limit, "
            f"nowhere from {lower:g} to {upper:g} may the joint move both ways"
        )
    return JointEnvelope(lower, upper, deceleration, offset)


def _end(fields: Fields, key: str, default: Any) -> float:
    return float(finite_array(fields.get(key, default), (), f"{fields.where}: {key}"))
