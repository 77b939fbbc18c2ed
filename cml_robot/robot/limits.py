"""Joint limits, from a URDF and MoveIt's ``joint_limits``."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cml_robot.errors import InputError
from cml_robot.motion.limits import RATES, Limits
from cml_robot.robot.chain import follow_mimic
from cml_robot.robot.envelope import TOLERANCE, JointEnvelope, arm_envelope, joint_envelopes
from cml_robot.robot.urdf import Description
from cml_robot.robot.urdf_schema import ENVELOPE_TAG
from cml_robot.util.arrays import Array, finite_array, positive
from cml_robot.util.fields import Fields, suggest

# Below what the common collaborative arms allow. In rad and s; a prismatic joint gets a fifth, in m.
DEFAULT_RATES = {"velocity": 0.5, "acceleration": 2.0, "jerk": 100.0}
_KEYS = [
    *(f"has_{name}_limits" for name in ("position", *RATES, "deceleration", "effort", "soft")),
    *(f"max_{name}" for name in ("position", *RATES, "deceleration", "effort")),
    *("min_position", "angle_wraparound", "k_position", "k_velocity", "soft_lower_limit", "soft_upper_limit"),
    ENVELOPE_TAG,
]


def read_limits(
    description: Description, names: Sequence[str], overrides: Mapping[str, Any]
) -> tuple[Limits, list[str]]:
    """Limits of the joints ``names``, the tightest that any source gives, and notes on the defaults used."""
    joints = {joint.name: joint for joint in description.joints[1:]}
    for name in overrides:
        if name not in joints:
            raise InputError(f"joint_limits: there is no joint '{name}'; {suggest(name, joints)}")
    table = np.tile([-np.inf, np.inf, np.inf, np.inf, np.inf], (len(names), 1))
    envelopes: list[tuple[int, JointEnvelope]] = []
    for joint in joints.values():
        source, gain, offset = follow_mimic(description, joint) if joint.type != "fixed" else ("", 0.0, 0.0)
        if source in names and gain:
            given = Fields(overrides.get(joint.name, {}), f"joint_limits: {joint.name}", _KEYS)
            in_urdf = description.envelopes.get(joint.name)
            own_envelopes = joint_envelopes(joint.name, hard_stops(joint), in_urdf, given)
            envelopes += [(names.index(source), each.on_source(gain, offset)) for each in own_envelopes]
            own = _own_limits(joint, given, TOLERANCE if own_envelopes else 0.0)
            stated = description.rates.get(joint.name, {})
            own[2:] = np.minimum(own[2:], [stated.get(rate, np.inf) for rate in RATES])
            lower, upper = np.sort((own[:2] - offset) / gain)
            row = table[names.index(source)]
            row[0], row[1:] = max(row[0], lower), np.minimum(row[1:], [upper, *own[2:] / abs(gain)])
    for name, row in zip(names, table, strict=True):
        if row[0] > row[1]:
            raise InputError(f"joint {name} has a lower limit above its upper limit")
    notes = []
    for column, (rate, default) in enumerate(DEFAULT_RATES.items(), start=2):
        lacking = np.flatnonzero(np.isinf(table[:, column])).tolist()
        table[lacking, column] = [
            default / (5 if joints[names[i]].type == "prismatic" else 1) for i in lacking
        ]
        if len(lacking):
            used = ", ".join(f"{names[i]} {table[i, column]:g}" for i in lacking)
            notes.append(f"No {rate} limit is given, so cautious defaults apply: {used}.")
    lower, upper, velocity, acceleration, jerk = np.ascontiguousarray(table.T)
    return Limits(lower, upper, velocity, acceleration, jerk, arm_envelope(envelopes)), notes


def full_travel(description: Description, names: Sequence[str]) -> tuple[Array, Array]:
    """Lower and upper ends (G,) of all that joints driven by others, such as a gripper's, can reach.

    Here the widest range is the cautious one, so soft limits and those of mimics do not narrow it.
    """
    moving = {joint.name: joint for joint in description.joints[1:] if joint.type != "fixed"}
    ends = np.array([hard_stops(moving[name]) for name in names])
    for joint in moving.values():
        source, gain, _ = follow_mimic(description, joint)
        if (
            source in names
            and moving[source].type == "continuous"
            and (gain % 1 or joint.type == "prismatic")
        ):
            raise InputError(
                f"one turn of {source} does not cover the travel of {joint.name}; "
                f"give {source} limits, or a value under held_joints in a robot profile"
            )
    lower, upper = np.nan_to_num(ends, neginf=-np.pi, posinf=np.pi).T
    return lower, upper


def hard_stops(joint: Any) -> Array:
    """The lower and upper end (2,) of a moving joint's range in the URDF."""
    if joint.type == "continuous":
        return np.array([-np.inf, np.inf])
    if joint.limit is None:
        raise InputError(f"joint {joint.name} is {joint.type} but has no <limit>")
    ends = finite_array([joint.limit.lower or 0, joint.limit.upper or 0], (2,), f"the limit of {joint.name}")
    if ends[0] > ends[1]:
        raise InputError(f"joint {joint.name} has a lower limit above its upper limit")
    return ends


def _own_limits(joint: Any, given: Fields, tolerance: float) -> Array:
    """(lower, upper, velocity, acceleration, jerk); infinite where nothing is given.

    Args:
        tolerance: Taken off the URDF's velocity limit, per s.
    """
    lower, upper = ([end] for end in hard_stops(joint))
    rates = {rate: [np.inf] for rate in RATES}
    if joint.type != "continuous":
        soft = joint.safety_controller
        if soft is not None and (soft.soft_lower_limit or 0) < (soft.soft_upper_limit or 0):
            lower.append(soft.soft_lower_limit or 0)
            upper.append(soft.soft_upper_limit or 0)
    if joint.limit is not None and (joint.limit.velocity or 0) > 0:
        rates["velocity"].append(max(joint.limit.velocity - tolerance, joint.limit.velocity / 2))
    for switch, key, ends in (
        ("has_position_limits", "min_position", lower),
        ("has_position_limits", "max_position", upper),
        ("has_soft_limits", "soft_lower_limit", lower),
        ("has_soft_limits", "soft_upper_limit", upper),
    ):
        if key in given and given.get(switch, True):
            ends.append(float(finite_array(given[key], (), f"{given.where}: {key}")))
    for rate in RATES:
        if given.get(f"has_{rate}_limits", f"max_{rate}" in given):
            rates[rate].append(positive(given[f"max_{rate}"], f"{given.where}: max_{rate}"))
    if given.get("has_deceleration_limits", "max_deceleration" in given):
        braking = abs(float(finite_array(given["max_deceleration"], (), f"{given.where}: max_deceleration")))
        rates["acceleration"].append(positive(braking, f"{given.where}: max_deceleration"))
    return np.array([max(lower), min(upper), *(min(rates[rate]) for rate in RATES)])
