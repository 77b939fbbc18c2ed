"""MATLAB files as PbDlib and robInfLib write them."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from cml_robot.demos.limits import check_counts
from cml_robot.demos.table import Table
from cml_robot.errors import InputError

_PBDLIB_RATE = 100.0


def read_mat(path: Path) -> list[Table]:
    """Takes from ``demos{i}.pos`` (D, N), or one from ``refTraj(i).t`` and ``.mu`` (positions, velocities)."""
    from scipy.io import loadmat

    try:
        content = loadmat(path, simplify_cells=True, variable_names=["demos", "refTraj"])
    except Exception as error:  # SciPy raises many kinds for a damaged file
        raise InputError(f"{path}: is not a complete MATLAB file of version 7 or older: {error}") from None
    try:
        if "demos" not in content:
            means = np.array([point["mu"] for point in content["refTraj"]], dtype=float)
            times = [point["t"] for point in content["refTraj"]]
            return [_table(str(path), np.hsplit(means, 2)[0], times)]
        demos = [content["demos"]] if isinstance(content["demos"], dict) else list(content["demos"])
        tables = [
            _table(f"{path}, take {number}", np.atleast_2d(demo["pos"]).T, demo.get("t"))
            for number, demo in enumerate(demos, 1)
        ]
    except (KeyError, TypeError, ValueError, IndexError):
        tables = []
    if not tables:
        raise InputError(f"{path}: needs demos{{i}}.pos as coordinates x samples, or refTraj with t and mu")
    check_counts(path, sum(len(table.values) for table in tables), len(tables))
    return tables


def _table(name: str, positions: Any, times: Any) -> Table:
    values = np.asarray(positions, dtype=float)
    count = values.shape[1]
    names = tuple("xyz"[:count]) if count <= 3 else tuple(f"q{index}" for index in range(count))
    if times is None:
        return Table(name, names, values, rate=_PBDLIB_RATE)
    return Table(name, ("time", *names), np.column_stack([np.asarray(times, dtype=float), values]))
