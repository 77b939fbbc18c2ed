"""``PointCloud2`` messages and their points."""

from __future__ import annotations

import array
import struct

import numpy as np
from sensor_msgs.msg import PointCloud2, PointField

from cml_robot.errors import InputError
from cml_robot.geometry.limits import check_point_count
from cml_robot.util.arrays import Array

_FLOATS = {PointField.FLOAT32: "f4", PointField.FLOAT64: "f8"}
_FRAME_AT = 12  # bytes into a serialised message: after the encapsulation and the stamp
_LONGEST_FRAME = 256


def frame_of(serialised: bytes) -> str:
    """The ``frame_id`` of a message that begins with a header, without reading the rest."""
    try:
        (length,) = struct.unpack_from("<I" if serialised[1] & 1 else ">I", serialised, _FRAME_AT)
    except (IndexError, struct.error):
        return ""
    first = _FRAME_AT + 4
    text = serialised[first : first + min(length, _LONGEST_FRAME)]
    return text.rstrip(b"\0").decode(errors="replace").lstrip("/")


def points_from_message(message: PointCloud2) -> Array:
    """(N, 3) in the message's frame, with those that are not finite."""
    check_point_count(message.width * message.height)
    fields = {field.name: field for field in message.fields}
    if missing := [axis for axis in "xyz" if axis not in fields or fields[axis].datatype not in _FLOATS]:
        raise InputError(f"it has no field {', '.join(missing)} of floats")
    row_bytes = message.width * message.point_step
    if message.row_step < row_bytes or len(message.data) != message.height * message.row_step:
        raise InputError(
            f"its {len(message.data):,} bytes are not {message.height} row(s) of {message.width} points, "
            f"with a point_step of {message.point_step} and a row_step of {message.row_step}"
        )
    points = np.empty((message.height, message.width, 3))
    for column, axis in enumerate("xyz" if points.size else ""):
        kind = np.dtype((">" if message.is_bigendian else "<") + _FLOATS[fields[axis].datatype])
        if fields[axis].offset + kind.itemsize > message.point_step:
            raise InputError(f"its field {axis} lies beyond its point_step of {message.point_step}")
        strides = (message.row_step, message.point_step)
        points[..., column] = np.ndarray(points.shape[:2], kind, message.data, fields[axis].offset, strides)
    return points.reshape(-1, 3)


def points_to_message(image: Array, frame: str) -> PointCloud2:
    """An organised cloud of points (H, W, 3), without a stamp."""
    height, width, _ = image.shape
    fields = [
        PointField(name=axis, offset=4 * column, datatype=PointField.FLOAT32, count=1)
        for column, axis in enumerate("xyz")
    ]
    message = PointCloud2(height=height, width=width, fields=fields, point_step=12, row_step=12 * width)
    message.header.frame_id = frame
    message.data = array.array("B", image.astype("<f4").tobytes())
    return message
