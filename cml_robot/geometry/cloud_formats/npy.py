"""NumPy's .npy files."""

from __future__ import annotations

import io
import math
from tokenize import TokenError

import numpy as np

from cml_robot.errors import InputError
from cml_robot.geometry.limits import check_point_count
from cml_robot.geometry.mesh_formats.text import CUT_SHORT, OVERLONG
from cml_robot.util.arrays import Array


def read_npy(data: bytes) -> Array:
    """The points of an array (N, 3) or (H, W, 3). Its header is judged before anything is allocated."""
    file = io.BytesIO(data)
    shape, kind = _header(file)
    if kind.kind != "f":  # integers are more likely colours or millimetres
        raise InputError(f"must hold floating-point numbers, in metres, not {kind!s:.60}")
    if len(shape) not in (2, 3) or shape[-1] != 3 or min(shape) < 0:
        raise InputError(f"its shape must be (N, 3) or (H, W, 3), not {shape!s:.60}")
    check_point_count(math.prod(side or 1 for side in shape[:-1]))
    surplus = len(data) - file.tell() - math.prod(shape) * kind.itemsize
    if surplus:
        raise InputError(OVERLONG if surplus > 0 else CUT_SHORT)
    file.seek(0)
    return np.load(file, allow_pickle=False).reshape(-1, 3)


def _header(file: io.BytesIO) -> tuple[tuple[int, ...], np.dtype]:
    readers = {(1, 0): np.lib.format.read_array_header_1_0, (2, 0): np.lib.format.read_array_header_2_0}
    try:
        shape, _, kind = readers[np.lib.format.read_magic(file)](file)
    except (ValueError, TypeError, KeyError, SyntaxError, TokenError):
        raise InputError("is not a complete .npy file of plain numbers") from None
    return shape, kind
