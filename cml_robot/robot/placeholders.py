"""Telling a frame with an empty mesh, as CAD exporters write one, from a part whose export failed."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from urdf_parser_py import urdf

from cml_robot.errors import InputError
from cml_robot.geometry.mesh_formats.reading import parse_mesh
from cml_robot.robot.urdf import Description
from cml_robot.util.fields import read_bytes

_TOKEN_MASS = 0.001  # kg
_LARGEST_PLACEHOLDER = 1 << 16  # bytes; a larger file is not read to see whether it is one
_FRAME_NAME = re.compile(r"(^|[_/])(tool0|tcp|flange|frame|ee|eef|end_?effector)(_link)?$", re.IGNORECASE)


def placeholder_frames(description: Description) -> list[str]:
    """The fixed links of which every mesh is empty, and which weigh nothing or else are named as frames are."""
    frames = []
    for link, joint in zip(description.links[1:], description.joints[1:], strict=True):
        if joint.type != "fixed" or not link.collisions or link.name in description.lost_pictures:
            continue
        if link.inertial is not None and link.inertial.mass is not None:
            seems_a_frame = link.inertial.mass <= _TOKEN_MASS
        else:
            seems_a_frame = bool(_FRAME_NAME.search(link.name))
        if seems_a_frame and all(_is_empty(part.geometry) for part in (*link.collisions, *link.visuals)):
            frames.append(link.name)
    return frames


def _is_empty(geometry: Any) -> bool:
    if not isinstance(geometry, urdf.Mesh):
        return False
    path = Path(geometry.filename)
    try:
        return not parse_mesh(read_bytes(path, _LARGEST_PLACEHOLDER), path)
    except InputError:
        return False
