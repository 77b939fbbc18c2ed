"""Demonstrations from files: file -> tables (``formats``) -> takes (``interpretation``) -> joint positions."""

from __future__ import annotations

import glob
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cml_robot.demos.arms import one_arm
from cml_robot.demos.demonstration import Demonstration
from cml_robot.demos.folded_ends import without_folded_ends
from cml_robot.demos.formats.bag_parts import recordings
from cml_robot.demos.formats.files import read_tables
from cml_robot.demos.formats.request import Request
from cml_robot.demos.holes import Damage
from cml_robot.demos.interpretation import interpret
from cml_robot.demos.options import ReadOptions
from cml_robot.demos.pose_take import PoseTake
from cml_robot.demos.repair import repaired
from cml_robot.demos.servos import JOINTS, in_radians
from cml_robot.demos.table import Table
from cml_robot.demos.tracking import ANGLE_TOLERANCE, Preferences, follow
from cml_robot.demos.turns import unwrapped
from cml_robot.errors import InputError
from cml_robot.robot.chain import ancestors
from cml_robot.robot.robot import Robot
from cml_robot.util.arrays import Array, finite_array
from cml_robot.util.threads import single_threaded


def read_demonstrations(
    sources: str | Path | Sequence[str | Path], robot: Robot | None = None, **options: Any
) -> list[Demonstration]:
    """Read the takes of one task, as joint positions or tool poses, from files given by path or glob.

    Args:
        robot: Picks and orders the joints, unwraps continuous ones, and turns poses into joint positions.
        options: The reading options, such as ``topic``, ``columns``, ``rate`` and ``units``.
    """
    return read_takes(sources, robot, ReadOptions.from_mapping(options, "reading options"))


class Source(NamedTuple):
    """A file, a folder or a pattern, with a choice of episodes that overrides the option."""

    path: str | Path
    episodes: tuple[int, ...] | None = None


def read_takes(
    sources: str | Path | Sequence[str | Path | Source],
    robot: Robot | None,
    settings: ReadOptions,
    is_blocked: Callable[[Array], Array] | None = None,
) -> list[Demonstration]:
    """``read_demonstrations``, for a task that may know which postures are blocked, as in ``Preferences``."""
    arm = robot.joint_names if robot else ()
    takes: list[Demonstration | PoseTake] = []
    rests_folded = tuple(arm) == JOINTS
    for tables in _recordings(sources, robot, settings):
        tables = [
            one_arm(table, settings.arm) if not table.has(arm) or not arm else table for table in tables
        ]
        rests_folded |= tables[0].has(JOINTS)
        takes += [
            take for table in in_radians(tables, settings) for take in interpret(table, robot, settings)
        ]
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
        joints = unwrapped(joints, robot)
        return [without_folded_ends(take, robot) for take in joints] if rests_folded else joints
    start = None if settings.start is None else finite_array(settings.start, (len(arm),), "start")
    wanted = Preferences(start, settings.orientation_tolerance or ANGLE_TOLERANCE, is_blocked)
    with single_threaded():
        followed = unwrapped(follow(poses, robot, wanted), robot)
    return [replace(take, objects=shown.objects) for take, shown in zip(followed, poses, strict=True)]


def _recordings(
    sources: str | Path | Sequence[str | Path | Source], robot: Robot | None, settings: ReadOptions
) -> Iterator[list[Table]]:
    """The tables of each file, dataset or split bag."""
    listed = [sources] if isinstance(sources, (str, Path)) else sources
    chosen = [source if isinstance(source, Source) else Source(source) for source in listed]
    request = _request(robot, settings)
    for episodes, group in groupby(chosen, key=lambda source: source.episodes):
        options = replace(settings, episodes=episodes or settings.episodes)
        for files in recordings([path for source in group for path in _paths(source.path)]):
            yield read_tables(files, replace(request, options=options))


def _request(robot: Robot | None, options: ReadOptions) -> Request:
    if robot is None:
        return Request(options)
    poses = robot.link_poses(robot.home)
    tool = robot.link_names.index(robot.tool_link)
    hand_links = {}
    for link in ancestors(robot.tree, tool):
        hand_links[robot.link_names[link]] = np.linalg.solve(poses[link], poses[tool])
        if robot.tree.gain[link]:
            break
    return Request(options, robot.joint_names, tuple(robot.held_joints), robot.fixed_link_poses(), hand_links)


def _for_viewing(take: Demonstration) -> Demonstration:
    """Without a robot a damaged take is still read, so that it can be looked at. Fitting refuses it."""
    try:
        return repaired(take)
    except Damage as damage:
        return take.noting(str(damage).removeprefix(f"{take.label}: "))


def _paths(source: str | Path) -> list[Path]:
    matches = [source] if Path(source).exists() else sorted(glob.glob(str(source), recursive=True))
    if not matches:
        raise InputError(f"no file matches {source}")
    return [Path(match) for match in matches]
