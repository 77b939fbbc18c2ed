"""Demonstrations from files: file -> tables (``formats``) -> takes (``interpretation``) -> joint positions."""

from __future__ import annotations

import glob
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from cml_robot.demos.demonstration import Demonstration
from cml_robot.demos.formats import read_tables
from cml_robot.demos.formats.bag_parts import recordings
from cml_robot.demos.holes import Damage
from cml_robot.demos.interpretation import interpret
from cml_robot.demos.options import ReadOptions
from cml_robot.demos.pose_take import PoseTake
from cml_robot.demos.repair import repaired
from cml_robot.demos.tracking import ANGLE_TOLERANCE, Preferences, follow
from cml_robot.demos.turns import unwrapped
from cml_robot.errors import InputError
from cml_robot.robot.robot import Robot
from cml_robot.util.arrays import Array, finite_array
from cml_robot.util.threads import single_threaded


def read_demonstrations(
    sources: str | Path | Sequence[str | Path], robot: Robot | None = None, **options: Any
) -> list[Demonstration]:
    """Read the takes of one task, as joint positions or tool poses, from files given by path or glob.

    Args:
        robot: Picks and orders the joints, unwraps continuous ones, and turns poses into joint positions.
        options: The fields of ``ReadOptions``, such as ``topic``, ``columns``, ``rate`` and ``units``.
    """
    return read_takes(sources, robot, ReadOptions.from_mapping(options, "reading options"))


def read_takes(
    sources: str | Path | Sequence[str | Path],
    robot: Robot | None,
    settings: ReadOptions,
    is_blocked: Callable[[Array], Array] | None = None,
) -> list[Demonstration]:
    """``read_demonstrations``, for a task that may know which postures are blocked, as in ``Preferences``."""
    arm = robot.joint_names if robot else ()
    tables = (
        table for files in recordings(_paths(sources)) for table in read_tables(files, settings.topic, arm)
    )
    takes = [take for table in tables for take in interpret(table, robot, settings)]
    joints = [take for take in takes if isinstance(take, Demonstration)]
    poses = [take for take in takes if isinstance(take, PoseTake)]
    if robot is None:
        return [_for_viewing(take) for take in joints]
    if poses and joints:
        raise InputError(
            f"{poses[0].name} holds tool poses and {joints[0].name} joint positions; give one kind for a "
            "task, or the arm's postures would not match"
        )
    if not poses:
        return unwrapped(joints, robot)
    start = None if settings.start is None else finite_array(settings.start, (len(arm),), "start")
    wanted = Preferences(start, settings.orientation_tolerance or ANGLE_TOLERANCE, is_blocked)
    with single_threaded():
        return unwrapped(follow(poses, robot, wanted), robot)


def _for_viewing(take: Demonstration) -> Demonstration:
    """Without a robot a damaged take is still read, so that it can be looked at. Fitting refuses it."""
    try:
        return repaired(take)
    except Damage as damage:
        return take.noting(str(damage).removeprefix(f"{take.label}: "))


def _paths(sources: str | Path | Sequence[str | Path]) -> list[Path]:
    paths: list[Path] = []
    for source in [sources] if isinstance(sources, (str, Path)) else sources:
        matches = [source] if Path(source).exists() else sorted(glob.glob(str(source), recursive=True))
        if not matches:
            raise InputError(f"no file matches {source}")
        paths += map(Path, matches)
    return paths
