"""Radians from what LeRobot records of an SO-100 or SO-101: degrees, or −100 to 100 over a calibrated range.

A dataset says neither which it holds nor how the arm was calibrated. But both are whole encoder counts times a
constant, so the spacing of the values shows the unit and each joint's range. Zero is the middle of that range, as in
the maker's so101_new_calib.urdf.
"""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from cml_robot.demos.options import ANGLES, NORMALISED, ReadOptions
from cml_robot.demos.table import Table
from cml_robot.errors import InputError
from cml_robot.util.arrays import Array
from cml_robot.util.fields import read_bytes
from cml_robot.util.text import decoded

JOINTS = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll")
_TURN = 4095  # counts, as LeRobot reckons
_RANGES = np.arange(1024, _TURN + 1)  # counts; every joint travels more than a quarter turn
_ROUNDING = 5e-4  # counts by which a 32-bit value may miss a whole one
_CONVINCING = 8  # distinct values
_LARGEST_ANGLE = 3.5  # rad


def is_servo_table(table: Table) -> bool:
    """Whether it has these joints, with nothing that states their unit."""
    return not table.si and table.has(JOINTS) and not any(map(table.unit, JOINTS))


def in_radians(tables: Sequence[Table], options: ReadOptions) -> list[Table]:
    """The tables of one recording. All are judged together, since a joint may stand still in some."""
    if not all(map(is_servo_table, tables)):
        if NORMALISED in (options.units or ()):
            raise InputError(f"{tables[0].name}: normalised units need the columns {', '.join(JOINTS)}")
        return list(tables)
    values = np.vstack([table.select(JOINTS, finite=False) for table in tables])
    distinct = [np.unique(column[np.isfinite(column)]) for column in values.T]
    scales, notes = _scales(tables[0].name, distinct, options)
    converted = [_scaled(table, scales) for table in tables]
    converted[0] = replace(converted[0], notes=(*converted[0].notes, *notes))
    return converted


def _scaled(table: Table, scales: Array) -> Table:
    names = list(table.columns)
    values = table.values.copy()
    for joint, scale in zip(JOINTS, scales):
        column = table.index(joint)
        names[column] = f"{joint} (rad)"
        values[:, column] *= scale
    return replace(table, columns=tuple(names), values=values)


def _scales(label: str, distinct: list[Array], options: ReadOptions) -> tuple[Array, list[str]]:
    """Radians for each unit of the five joints, from the ``distinct`` values of each; and notes."""
    ranges = [_fitting_ranges(values) for values in distinct]
    shown = _shown_unit(distinct, ranges)
    stated = next((unit for unit in options.units or () if unit in (*ANGLES, NORMALISED)), None)
    if stated and shown and stated != shown:
        raise InputError(
            f"{label}: the option 'units' says {stated}, but its values step by whole encoder counts only if they "
            f"are {shown}; leave the option out"
        )
    largest = max(np.abs(values).max(initial=0) for values in distinct)
    unit = stated or shown or _likely_unit(label, largest, options)
    if unit != NORMALISED:
        notes = ["its values are read as LeRobot's degrees"] if unit == "deg" and not stated else []
        return np.full(len(JOINTS), ANGLES[unit]), notes
    if largest > 100.001:
        raise InputError(
            f"{label}: reaches {largest:.4g}, so it is not normalised to ±100; it may be degrees"
        )
    if options.calibration:
        spans = _calibrated_spans(Path(options.calibration).expanduser())
        for joint, span, fitting in zip(JOINTS, spans, ranges):
            if shown and abs(span) not in fitting:
                raise InputError(
                    f"{label}: was not recorded with {options.calibration}, whose range for {joint} does not fit "
                    "its values; give the follower arm's file of that day, or leave the option 'calibration' out"
                )
        return spans * math.tau / _TURN / 200, []
    spans = np.array([_only_range(label, *joint) for joint in zip(JOINTS, distinct, ranges)])
    degrees = ", ".join(f"±{span * 180 / _TURN:.1f}°" for span in spans)
    note = (
        f"its values are normalised to ±100; their spacing shows that the joints were calibrated to {degrees}"
    )
    return spans * math.tau / _TURN / 200, [note]


def _shown_unit(distinct: list[Array], ranges: list[Array]) -> str | None:
    """The unit in which the values are whole counts, if there are enough of them to tell."""
    values = np.concatenate(distinct)
    if max(map(len, distinct)) < _CONVINCING or _are_whole(values * 100, 2e-3):  # typed or rounded by hand
        return None
    if _are_whole(2 * values * _TURN / 360):  # the middle of a range may be half a count
        return "deg"
    return NORMALISED if all(map(len, ranges)) else None


def _likely_unit(label: str, largest: float, options: ReadOptions) -> str:
    if largest <= _LARGEST_ANGLE:
        return "rad"
    if 100.001 < largest <= 180:
        return "deg"
    if options.calibration and largest <= 180:
        return NORMALISED
    raise InputError(
        f"{label}: reaches {largest:.4g}, which may be degrees or LeRobot's values from −100 to 100; set the option "
        "'units' to deg, or 'calibration' to the arm's calibration file"
    )


def _are_whole(counts: Array, tolerance: float = 2 * _ROUNDING) -> bool:
    return bool((np.abs(counts - np.round(counts)) <= tolerance).all())


def _fitting_ranges(values: Array) -> Array:
    """The calibrated ranges, in counts, of which all these normalised values (N,) could have come."""
    if len(values) > _TURN + 1 or np.abs(values).max(initial=0) > 100.001:
        return _RANGES[:0]
    fitting = _RANGES
    for value in values.tolist():
        counts = (value + 100) / 200 * fitting
        fitting = fitting[np.abs(counts - np.round(counts)) <= _ROUNDING]
    return fitting


def _only_range(label: str, joint: str, values: Array, fitting: Array) -> int:
    # Twice a range fits whatever it does, but then no value would be an odd count.
    if len(fitting) == 1 or (
        len(fitting) and len(values) >= _CONVINCING and not (fitting % fitting[0]).any()
    ):
        return int(fitting[0])
    cause = (
        f"{joint} moves too little to show its range"
        if len(fitting)
        else "their spacing does not show the joints' ranges"
    )
    raise InputError(
        f"{label}: its values are normalised, and {cause}; set the option 'calibration' to the follower arm's file, "
        "which LeRobot keeps under ~/.cache/huggingface/lerobot/calibration/robots"
    )


def _calibrated_spans(path: Path) -> Array:
    """(5,): each joint's range in counts, negative if LeRobot reversed its values."""
    text = decoded(read_bytes(path))
    try:
        motors = json.loads(text)
        spans = np.array([motors[joint]["range_max"] - motors[joint]["range_min"] for joint in JOINTS], float)
        signs = np.array([{0: 1, 1: -1}[motors[joint].get("drive_mode", 0)] for joint in JOINTS])
    except (ValueError, LookupError, TypeError, RecursionError, OverflowError):
        raise InputError(
            f"{path}: is no calibration of LeRobot's: it must be JSON with range_min, range_max and a drive_mode "
            f"of 0 or 1 for each of {', '.join(JOINTS)}"
        ) from None
    for joint, span in zip(JOINTS, spans):
        if not 0 < span <= _TURN:
            raise InputError(f"{path}: {joint} has a range of {span:g} counts, and a turn has {_TURN}")
    return spans * signs
