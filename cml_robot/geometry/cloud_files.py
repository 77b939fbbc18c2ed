"""From a point cloud's file to its points."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import numpy as np

from cml_robot.errors import InputError
from cml_robot.geometry.cloud_formats.npy import read_npy
from cml_robot.geometry.cloud_formats.pcd import read_pcd
from cml_robot.geometry.cloud_formats.ply import read_ply
from cml_robot.util.arrays import Array
from cml_robot.util.fields import located, read_bytes

_READERS: dict[str, Callable[[bytes], Array]] = {".pcd": read_pcd, ".ply": read_ply, ".npy": read_npy}


def read_cloud(path: Path) -> Array:
    """Every point of a PCD, PLY or NumPy file, (N, 3), in the file's order, with those that are not finite.

    A well-formed file may have none. The sensor's pose, which PCD and PLY files may state, is not applied.
    """
    suffix = path.suffix.lower()
    if suffix not in _READERS:
        raise InputError(f"{path}: '{suffix}' is not a known cloud format; known: {', '.join(_READERS)}")
    data = read_bytes(path)
    with located(str(path)), np.errstate(invalid="ignore"):  # widening a signalling NaN would warn
        if not data:
            raise InputError("is empty")
        return np.array(_READERS[suffix](data), dtype=np.float64, order="C")
