"""Giving a table its meaning: times, and joint positions or tool poses, in SI units."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.ndimage import median_filter
from scipy.spatial.transform import Rotation

from cml_robot.demos.arms import sides
from cml_robot.demos.clock import SPLIT_STAMPS, TIME_COLUMNS, sample_times
from cml_robot.demos.demonstration import Demonstration
from cml_robot.demos.episodes import EPISODE_COLUMNS, FRAME_COLUMNS, marked_episodes, parts, unmarked_cuts
from cml_robot.demos.gripper_columns import FLAGS, gripper_events, jaw_column
from cml_robot.demos.holes import WAYPOINTS, Damage, filled
from cml_robot.demos.limits import check_counts
from cml_robot.demos.options import ANGLES, LENGTHS, ReadOptions
from cml_robot.demos.pose_take import PoseTake
from cml_robot.demos.repair import without_spikes
from cml_robot.demos.table import POSE, Table, split_unit
from cml_robot.demos.turns import angular
from cml_robot.errors import InputError
from cml_robot.geometry.poses import transform
from cml_robot.robot.chain import ancestors
from cml_robot.robot.kinematics_kernels import PRISMATIC
from cml_robot.robot.robot import Robot
from cml_robot.util.arrays import Array

_NO_JOINTS = {*TIME_COLUMNS, *FLAGS, *(name for pair in SPLIT_STAMPS for name in pair), "", "seq"}
_NO_JOINTS |= {*EPISODE_COLUMNS, *FRAME_COLUMNS, "task_index"}
_DERIVED = re.compile(r"(.*[_/.])?(vel|velocity|acc|acceleration|effort|torque)([_/.\d].*)?|unnamed.*")


def interpret(table: Table, robot: Robot | None, options: ReadOptions) -> list[Demonstration | PoseTake]:
    """The takes in a table. Joints are preferred where it has poses too."""
    try:
        return _takes(table, robot, options)
    except InputError as error:
        if table.unread:
            raise InputError(f"{error}. Note that {table.unread}") from None
        raise


def _takes(table: Table, robot: Robot | None, options: ReadOptions) -> list[Demonstration | PoseTake]:
    _require_samples(table)
    is_unnamed = not any(name and name != "time" for name in table.columns)
    if is_unnamed or (table.is_episode and "" in table.columns):
        table, options = _named(table, robot, options), replace(options, columns=None)
    has_joints = options.columns or (robot is not None and table.has(robot.joint_names))
    has_poses = not has_joints and any(table.has([name]) for name in POSE[3:])
    columns = POSE[:3] if has_poses else _joint_columns(table, robot, options)
    episodes = [table] if table.is_episode else marked_episodes(table, table.select(columns, finite=False))
    check_counts(Path(table.name), len(table.values), len(episodes))
    for episode in episodes:
        _require_samples(episode)
    if has_poses:
        return [_among_objects(_poses(episode, robot, options), table) for episode in episodes]
    takes = [take for episode in episodes for take in _joint_takes(episode, robot, options)]
    return [_among_objects(take, table) for take in takes]


def _among_objects(take: Demonstration | PoseTake, table: Table) -> Demonstration | PoseTake:
    if table.objects is None:
        return take
    objects, notes = table.objects(float(take.times[0]))
    return replace(take, objects=objects, notes=(*take.notes, *notes))


def _require_samples(table: Table) -> None:
    if len(table.values) < 2:
        raise InputError(f"{table.name}: needs at least two samples, and has {len(table.values)}")


def _joint_takes(table: Table, robot: Robot | None, options: ReadOptions) -> list[Demonstration]:
    """One take, or several if the arm jumps back to its start."""
    take, rows = _joint_take(table, robot, options)
    if table.is_episode:
        return [take]
    try:
        steady = without_spikes(take)
    except Damage:  # refused later, when it is known which joints are continuous
        return [take]
    cuts = unmarked_cuts(steady)
    if not len(cuts):
        return [take]
    cause = f"the arm jumps back to its start at {steady.times[cuts[0]] - take.times[0]:.2f} s"
    episodes = np.split(rows, np.searchsorted(take.times, steady.times[cuts]))
    split = parts(replace(table, notes=tuple(take.notes)), episodes, [cause])
    return [joint_take(episode, robot, options) for episode in split]


def _named(table: Table, robot: Robot | None, options: ReadOptions) -> Table:
    """Names for columns that have none."""
    given = table.columns or ("",) * table.values.shape[1]
    values = table.values[:, [not name for name in given]]
    count = values.shape[1]
    if options.columns:
        names = tuple(options.columns)
    elif options.quaternion:
        names = (*POSE[:3], *(f"q{part}" for part in options.quaternion))
    elif count in (7, 8) and np.median(np.abs(np.linalg.norm(values[:, -4:], axis=1) - 1)) < 0.05:
        raise InputError(
            f"{table.name}: does not say where a quaternion's w is; set the option 'quaternion' to xyzw or "
            "wxyz, or 'columns' if these are not tool poses"
        )
    else:
        names = robot.joint_names if robot else tuple(f"q{index}" for index in range(count))
    if len(names) != count:
        raise InputError(
            f"{table.name}: has {count} columns without names, where {', '.join(names)} are expected; "
            "set the option 'columns' to a name for each, such as time"
        )
    new = iter(names)
    return replace(table, columns=tuple(name or next(new) for name in given))


def _joint_columns(table: Table, robot: Robot | None, options: ReadOptions) -> list[str]:
    if options.columns:
        if robot and len(options.columns) != len(robot.joint_names):
            raise InputError(
                f"{table.name}: the option 'columns' needs one for each of {', '.join(robot.joint_names)}"
            )
        return list(options.columns)
    if robot and table.has(robot.joint_names):
        return list(robot.joint_names)
    rtde = [f"actual_q_{index}" for index in range(6)]  # Universal Robots' order, from the base
    if table.has(rtde) and (robot is None or len(robot.joint_names) == len(rtde)):
        return rtde
    if robot:
        missing = ", ".join(name for name in robot.joint_names if not table.has([name]))
        advice = "The option 'columns' says which hold the joints"
        if len(sides(table)) > 1:
            advice = "The option 'arm' chooses left or right, and 'columns' says which hold the joints"
        if table.has(["main_shoulder_pan"]):
            advice = (
                "Before June 2025 LeRobot named them so, and measured from another zero than the URDF's; "
                "convert them, and name the result with the option 'columns'"
            )
        raise InputError(
            f"{table.name}: lacks {missing}; its columns are {', '.join(table.columns):.400}. {advice}"
        )
    plain = [split_unit(name)[0] for name in table.columns]
    others = _NO_JOINTS | {jaw_column(table)}
    return [
        name
        for name, word, used in zip(table.columns, plain, np.isfinite(table.values).any(axis=0))
        if used and word not in others and not _DERIVED.fullmatch(word)
    ]


def joint_take(table: Table, robot: Robot | None, options: ReadOptions) -> Demonstration:
    """The joint positions in a table with named columns."""
    _require_samples(table)
    return _joint_take(table, robot, options)[0]


def _joint_take(table: Table, robot: Robot | None, options: ReadOptions) -> tuple[Demonstration, Array]:
    """The take, and the row of the table (K,) that each sample came from."""
    columns = _joint_columns(table, robot, options)
    values = table.select(columns, finite=False)
    values[~np.isfinite(values)] = np.nan
    if options.offset is not None:
        raise InputError(
            f"{table.name}: holds joint positions, and the option 'offset' moves only tool poses"
        )
    if robot is None:
        turning = np.array([split_unit(name)[0] not in POSE[:3] for name in columns], dtype=bool)
        plausible = np.full(len(columns), 4 * np.pi)
    else:
        turning = angular(robot)
        widest = np.maximum(np.abs(robot.limits.lower), np.abs(robot.limits.upper))
        plausible = np.where(np.isfinite(widest), np.maximum(widest, 2 * np.pi) + 0.5, 4 * np.pi)
    for joint, column in enumerate(columns):
        kind = ANGLES if turning[joint] else LENGTHS
        largest = _largest(values[:, joint], plausible[joint])
        scale = {**ANGLES, **LENGTHS}.get(table.unit(column)) or options.scale(kind)
        # A driver's continuous joint may count many turns.
        trusted = table.si and (robot is None or np.isinf(robot.limits.upper[joint]))
        if scale is None and turning[joint] and largest > plausible[joint] and not trusted:
            raise InputError(
                f"{table.name}: {column} reaches {largest:.4g}, which may be degrees; set the option "
                "'units' to deg or rad" + ("" if robot else ", or 'columns' if it is no joint")
            )
        values[:, joint] *= scale or 1.0
    names = robot.joint_names if robot else [_joint_name(table, column) for column in columns]
    rows, times, clock_notes = sample_times(table, options, values)
    values, known, hole_notes = filled(table.name, columns, times, values[rows], turning)
    in_order = replace(table, values=table.values[rows])
    events, gripper_notes = gripper_events(in_order, times, robot, options.gripper)
    notes = (*table.notes, *clock_notes, *hole_notes, *gripper_notes)
    return Demonstration(names, times[known], values[known], table.name, events, notes), rows[known]


def _joint_name(table: Table, column: str) -> str:
    return split_unit(column)[0] if table.unit(column) else column.removesuffix(".pos")


def _largest(track: Array, plausible: float) -> float:
    """A column's (N,) largest magnitude. An implausible spike says nothing of its unit, and is passed over."""
    sizes = np.nan_to_num(np.abs(track))
    if sizes.max() > plausible and len(sizes) > WAYPOINTS:
        steady = median_filter(sizes, 11, mode="mirror")
        sizes = np.where(sizes > 2 * steady + 1, steady, sizes)
    return float(sizes.max())


def _poses(table: Table, robot: Robot | None, options: ReadOptions) -> PoseTake:
    values = table.select(POSE)
    if robot is None:
        raise InputError(f"{table.name}: holds tool poses, which need a robot to become joint positions")
    lengths = np.linalg.norm(values[:, 3:], axis=1)
    for sample in np.flatnonzero(np.abs(lengths - 1) > 0.05):
        raise InputError(
            f"{table.name}: sample {sample + 1} is no tool pose; its quaternion has length {lengths[sample]:.3g}"
        )
    scale, offset = LENGTHS.get(table.unit("x")) or options.scale(LENGTHS), options.base_from_recording
    positions = transform(offset, values[:, :3] * (scale or 1.0))
    distances, reach = np.linalg.norm(positions, axis=1), _reach(robot)
    if scale is None and np.median(distances) > reach:
        raise InputError(
            f"{table.name}: in metres its positions would be {np.median(distances):.3g} m from the base of "
            f"{robot.name}; set the option 'units' to m, cm or mm, and 'offset' if they are in another frame"
        )
    for sample in np.flatnonzero(distances > reach):
        raise InputError(
            f"{table.name}: sample {sample + 1} is out of reach of {robot.name}, {distances[sample]:.3g} m "
            "from its base; check the options 'units' and 'offset'"
        )
    rotations = offset[:3, :3] @ Rotation.from_quat(values[:, 3:]).as_matrix()
    rows, times, clock_notes = sample_times(table, options, positions)
    in_order = replace(table, values=table.values[rows])
    events, gripper_notes = gripper_events(in_order, times, robot, options.gripper)
    notes = (*table.notes, *clock_notes, *gripper_notes)
    return PoseTake(times, positions[rows], rotations[rows], table.name, events, notes)


def _reach(robot: Robot) -> float:
    """An upper bound on the tool's distance from the base, m."""
    reach = 0.0
    for link in ancestors(robot.tree, robot.link_names.index(robot.tool_link)):
        reach += float(np.linalg.norm(robot.tree.origin[link, :3, 3]))
        if robot.tree.kind[link] == PRISMATIC:
            gain, joint = robot.tree.gain[link], robot.tree.driver[link]
            travel = max(abs(robot.limits.lower[joint]), abs(robot.limits.upper[joint])) if gain else 0.0
            reach += abs(gain) * travel + abs(robot.tree.offset[link])
    return reach
