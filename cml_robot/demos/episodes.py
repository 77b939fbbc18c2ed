"""Finding the takes in a table that holds several, one after another."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from cml_robot.demos.clock import stamps_of
from cml_robot.demos.demonstration import Demonstration
from cml_robot.demos.holes import Damage
from cml_robot.demos.repair import breaks
from cml_robot.demos.selection import chosen_episodes
from cml_robot.demos.table import Table
from cml_robot.errors import InputError
from cml_robot.util.arrays import Array

_NOUNS = ("episode", "demo", "demonstration", "take", "trial", "trajectory", "traj")
EPISODE_COLUMNS = tuple(noun + end for noun in _NOUNS for end in ("_index", "_idx", "_id", "_number", ""))
FRAME_COLUMNS = ("frame_index", "frame_idx", "frame", "step_index", "step", "timestep", "sample", "index")
_FEWEST = 10  # samples in an episode that no column names
_NEAR = 0.25  # share of the motion's extent within which episodes begin, and end


def marked_episodes(table: Table, motion: Array) -> list[Table]:
    """Split by an episode column, and where a frame index or the time starts again.

    Args:
        motion: The columns (N, D) that hold the arm's position, in any unit.
    """
    groups = _labelled(table)
    episodes = []
    notes = []
    for rows in groups:
        cuts, cause = _restarts(replace(table, values=table.values[rows]), motion[rows])
        episodes += np.split(rows, cuts)
        if cuts:
            notes = [f"{cause} starts again at sample {rows[cuts[0]] + 1}"]
    return parts(table, episodes, notes) if len(episodes) > 1 else [table]


def labelled_episodes(path: Path, tables: Sequence[Table], wanted: Sequence[int]) -> list[Table]:
    """The rows that have these numbers in the episode column of a file's one table."""
    table = tables[0]
    column = next((name for name in EPISODE_COLUMNS if table.has([name])), None)
    if column is None or len(tables) > 1:
        raise InputError(
            f"{path}: is no dataset and no table with a column named episode, so the option 'episodes' cannot choose"
        )
    labels = _labels(table, column)
    present = {int(label) for label in np.unique(labels[np.isfinite(labels)])}
    return [
        replace(table, name=f"{table.name}, episode {number}", values=table.values[labels == number])
        for number in chosen_episodes(path, present, wanted)
    ]


def unmarked_cuts(take: Demonstration) -> Array:
    """The first samples of all episodes but the first, if the arm only ever jumps from a goal back to a start."""
    found = breaks(take) + 1
    paths = np.split(take.positions, found)
    if not len(found) or min(map(len, paths)) < _FEWEST:
        return found[:0]
    extent = min(float(np.linalg.norm(np.ptp(path, axis=0))) for path in paths)
    ends = np.array([path[[0, -1]] for path in paths])
    alike = np.linalg.norm(ends - np.median(ends, axis=0), axis=2).max() < _NEAR * extent
    returns = np.linalg.norm(ends[1:, 0] - ends[:-1, 1], axis=1).min() > 2 * _NEAR * extent
    at_rest = all(_rests(path[::-1]) for path in paths[:-1]) and all(map(_rests, paths[1:]))
    return found if alike and returns and at_rest else found[:0]


def parts(table: Table, episodes: list[Array], causes: list[str]) -> list[Table]:
    """A table for each list of rows. The first says why the file was split, if that was inferred."""
    notes = (*table.notes, *(f"{cause}, so the file is read as {len(episodes)} takes" for cause in causes))
    return [
        replace(
            table,
            name=f"{table.name}, take {index + 1}",
            values=table.values[rows],
            notes=table.notes if index else notes,
        )
        for index, rows in enumerate(episodes)
    ]


def _labelled(table: Table) -> list[Array]:
    """The rows of each value in an episode column, in order of appearance."""
    rows = np.arange(len(table.values))
    for name in (name for name in EPISODE_COLUMNS if table.has([name])):
        labels = _labels(table, name)
        _, firsts, groups = np.unique(np.nan_to_num(labels, nan=-1), return_index=True, return_inverse=True)
        if 1 < len(firsts) <= len(rows) // 2:
            order = np.argsort(firsts[groups], kind="stable")
            return np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)
    return [rows]


def _labels(table: Table, column: str) -> Array:
    """(N,): an episode column, in which an empty cell continues the last."""
    labels = table.select([column], finite=False)[:, 0]
    return labels[np.maximum.accumulate(np.where(np.isfinite(labels), np.arange(len(labels)), 0))]


def _restarts(table: Table, motion: Array) -> tuple[list[int], str]:
    """The samples at which a new episode begins, and the counter that says so."""
    counters = {n: table.select([n], finite=False)[:, 0] for n in FRAME_COLUMNS if table.has([n])}
    if (stamps := stamps_of(table)) is not None:
        counters["the time"] = stamps
    for name, counter in counters.items():
        drops = np.flatnonzero(np.diff(counter) < 0) + 1
        edges = np.r_[0, drops, len(counter)]
        cuts = []
        for first, cut, last in zip(edges, edges[1:], edges[2:]):
            if min(cut - first, last - cut) < _FEWEST or not _starts_again(counter[first:last], cut - first):
                continue
            earlier = motion[first:cut]
            later = motion[cut:last]
            extent = np.linalg.norm(np.nan_to_num(np.ptp(motion[first:last], axis=0)))
            step = np.linalg.norm(np.diff(motion[cut - 3 : cut + 3], axis=0), axis=1)
            goes_on = step[2] <= 3 * np.delete(step, 2).max() + 0.01 * extent
            if goes_on and not (_rests(earlier[::-1]) and _rests(later)):
                continue  # a counter that overflows, or a clock that is reset, in mid-motion
            same_start = np.linalg.norm(later[0] - earlier[0]) <= _NEAR * extent
            if goes_on and not same_start and counter is stamps:
                raise Damage(
                    f"{table.name}: time does not increase at sample {cut + 1}: the stamps start again while "
                    "the arm rests. If a new take begins there, number the takes in a column named episode"
                )
            cuts.append(int(cut))
        if cuts:
            return cuts, name
    return [], ""


def _starts_again(counter: Array, cut: int) -> bool:
    """Whether a counter falls back to about where it began, and counts on from there."""
    span = counter[cut - 1] - counter[0]
    step = np.median(np.diff(counter))
    return bool(
        abs(counter[cut] - counter[0]) < span / 4 and counter[cut + 1] - counter[cut] <= span / 4 + step
    )


def _rests(path: Array) -> bool:
    """Whether a path (N, D) sets off from rest."""
    lag = max(len(path) // 50, 1)
    speeds = np.nan_to_num(np.linalg.norm(path[lag:] - path[:-lag], axis=1))
    return bool(speeds[0] <= 0.4 * np.quantile(speeds, 0.95))
