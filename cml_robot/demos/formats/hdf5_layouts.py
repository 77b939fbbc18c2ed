"""Where robomimic, Isaac Lab and ALOHA keep an episode's joint positions. None of them names the joints."""

from __future__ import annotations

from typing import Any

import numpy as np

from cml_robot.demos.formats.request import Request
from cml_robot.demos.limits import check_bytes, check_counts
from cml_robot.demos.table import Table
from cml_robot.errors import InputError
from cml_robot.util.arrays import Array

ALOHA_RATE = 50.0
_ALOHA = "observations/qpos"
_ALOHA_ARM = 7  # six joints, and a gripper from 0 when closed to 1 when open
_ISAAC = "states/articulation"
_OBSERVED = "obs/joint_pos"
_WIDEST_FINGER = 0.1  # m
_NEAR_DEFAULT = 0.1  # rad; Isaac Lab's resets scatter the joints by less

_Columns = tuple[list[str], Array]  # a joint has an empty name


def is_aloha(group: Any) -> bool:
    return _is_numbers(group, _ALOHA)


def sample_count(group: Any) -> int:
    """Of an episode, without reading it."""
    keys = (_ALOHA, "actions", _OBSERVED, "obs/robot0_joint_pos")
    key = next((key for key in keys if _is_numbers(group, key)), None) or next(iter(_arrays(group)), None)
    return len(group[key]) if key else 0


def read_episode(label: str, group: Any, rate: float | None, request: Request) -> Table:
    """The arm's joints in order, and its gripper's opening where that is known."""
    notes = []
    if not np.all(group.attrs.get("success", True)):
        notes.append("the dataset marks it as failed")
    if request.options.feature:
        arrays = [_read(label, group, key) for key in request.options.feature]
        names, values = _with_fingers(_side_by_side(label, arrays), request)
    elif is_aloha(group):
        names, values = _aloha(label, _read(label, group, _ALOHA), request)
    else:
        names, values = _simulated(label, group, request, notes)
    if request.options.columns and len(request.options.columns) == len(names):
        names = [""] * len(names)  # the user names them all
    return Table(label, tuple(names), values, rate=rate, notes=tuple(notes), is_episode=True)


def _aloha(label: str, values: Array, request: Request) -> _Columns:
    if values.shape[1] == 2 * _ALOHA_ARM:
        arms = dict(zip(("left", "right"), np.hsplit(values, 2)))
        values = arms[_chosen_arm(label, list(arms), request)]
    elif values.shape[1] != _ALOHA_ARM or len(request.joints) == _ALOHA_ARM:
        return [""] * values.shape[1], values  # another arm's recorder, whose gripper may be anything
    return [""] * (_ALOHA_ARM - 1) + ["gripper_open"], values


def _simulated(label: str, group: Any, request: Request, notes: list[str]) -> _Columns:
    assets = list(group[_ISAAC]) if hasattr(group.get(_ISAAC), "keys") else []
    if assets:  # doors and drawers are articulations too
        asset = (
            "robot" if "robot" in assets and not request.options.arm else _chosen_arm(label, assets, request)
        )
        return _with_fingers(_read(label, group, f"{_ISAAC}/{asset}/joint_position"), request)
    robots = [name for name in ("robot0", "robot1") if _is_numbers(group, f"obs/{name}_joint_pos")]
    if robots:
        robot = _chosen_arm(label, robots, request)
        return _robosuite(label, group, f"obs/{robot}_joint_pos", f"obs/{robot}_gripper_qpos", notes)
    if _is_numbers(group, "obs/joint_states"):  # as LIBERO renames them
        return _robosuite(label, group, "obs/joint_states", "obs/gripper_states", notes)
    if _is_numbers(group, _OBSERVED):
        return _with_fingers(_absolute(label, group), request)
    if _is_numbers(group, "states") and "obs" not in group:
        raise InputError(
            f"{label}: holds simulator states and no observations; "
            "extract them with robomimic's dataset_states_to_obs.py"
        )
    raise InputError(
        f"{label}: has no joint positions where robomimic, Isaac Lab or ALOHA keep them; "
        f"set the option 'feature' to one of its arrays: {', '.join(_arrays(group)) or 'it has none':.400}"
    )


def _robosuite(label: str, group: Any, arm: str, gripper: str, notes: list[str]) -> _Columns:
    joints = _read(label, group, arm)
    names = [""] * joints.shape[1]
    if not _is_numbers(group, gripper):
        return names, joints
    fingers = _read(label, group, gripper)
    if fingers.shape[1] != 2:
        notes.append(f"{gripper} is not of two parallel fingers, so the gripper's events are left out")
        return names, joints
    width = fingers[:, :1] - fingers[:, 1:]  # the second finger counts backwards
    return [*names, "gripper_width"], _side_by_side(label, [joints, width])


def _absolute(label: str, group: Any) -> Array:
    """Most of Isaac Lab's tasks observe ``joint_pos`` as the offset from a default posture."""
    observed = _read(label, group, _OBSERVED)
    initial = "initial_state/articulation/robot/joint_position"
    if _is_numbers(group, initial) and len(observed):
        first = _read(label, group, initial).reshape(1, -1)
        if first.shape[1] == observed.shape[1]:
            return observed - observed[0] + first
    if len(observed) and np.abs(observed[0]).max() < _NEAR_DEFAULT:
        raise InputError(
            f"{label}: {_OBSERVED} starts near zero, so it may be relative to a default posture that the file "
            f"does not give. If it is absolute, set the option 'feature' to {_OBSERVED}"
        )
    return observed


def _with_fingers(values: Array, request: Request) -> _Columns:
    """A simulator lists a serial arm's joints from the base, and then those of its gripper."""
    count = values.shape[1]
    arm = len(request.joints)
    if count > 2 and arm in (0, count - 2) and (np.abs(values[:, -2:]) < _WIDEST_FINGER).all():
        width = np.abs(values[:, -2:]).sum(axis=1)
        if arm or count > 7:  # without a robot, two joints of a shorter list may just stand near zero
            return [""] * (count - 2) + ["gripper_width"], np.column_stack([values[:, :-2], width])
    if arm and count == arm + 1 and len(request.fingers) == 1:
        return [""] * arm + list(request.fingers), values
    return [""] * count, values


def _chosen_arm(label: str, arms: list[str], request: Request) -> str:
    wanted = request.options.arm or (arms[0] if len(arms) == 1 else None)
    if wanted not in arms:
        raise InputError(
            f"{label}: holds {len(arms)} arm(s); set the option 'arm' to {' or '.join(arms):.200}"
        )
    return wanted


def _is_numbers(group: Any, key: str) -> bool:
    item: Any = group.get(key) if hasattr(group, "keys") else None
    return hasattr(item, "dtype") and item.dtype.kind in "fiub" and getattr(item, "ndim", 0) in (1, 2)


def _arrays(group: Any) -> list[str]:
    keys: list[str] = []
    if hasattr(group, "visit"):
        group.visit(keys.append)
    return [key for key in keys if _is_numbers(group, key)]


def _read(label: str, group: Any, key: str) -> Array:
    """(N, width)."""
    if not _is_numbers(group, key):
        raise InputError(f"{label}: has no array {key}; it has {', '.join(_arrays(group)):.400}")
    item = group[key]
    if item.external or item.is_virtual:
        raise InputError(f"{label}: {key} is stored in other files, which are not followed")
    check_counts(label, len(item))
    check_bytes(label, 8 * item.size)
    values = np.asarray(item, dtype=float)
    return values if values.ndim == 2 else values[:, None]


def _side_by_side(label: str, arrays: list[Array]) -> Array:
    lengths = sorted({len(array) for array in arrays})
    if len(lengths) > 1:
        raise InputError(
            f"{label}: its arrays have different lengths, {lengths[0]} and {lengths[-1]} samples"
        )
    return np.hstack(arrays)
