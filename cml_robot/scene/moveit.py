"""MoveIt planning scenes in files. Geometry that cannot be enclosed is refused, never dropped."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cml_robot.errors import InputError
from cml_robot.geometry.limits import MAX_MESH_BYTES
from cml_robot.geometry.shapes import Mesh, Shape
from cml_robot.scene.collision_objects import (
    NO_OCTOMAP,
    NO_PLANES,
    ORIGIN,
    moveit_pose,
    object_shapes,
    posed_parts,
    primitive_shape,
)
from cml_robot.scene.moveit_echo import scene_among
from cml_robot.scene.moveit_text import read_scene_text
from cml_robot.util.arrays import Array, finite_array
from cml_robot.util.fields import Fields, load_yaml_documents, located, read_bytes
from cml_robot.util.text import decoded

_SCENE_KEYS = (
    *("world", "name", "robot_state", "robot_model_name", "fixed_frame_transforms", "is_diff"),
    *("allowed_collision_matrix", "link_padding", "link_scale", "object_colors"),
)
_STATE_KEYS = ("joint_state", "multi_dof_joint_state", "attached_collision_objects", "is_diff")
_OBJECT_KEYS = (
    *("id", "header", "pose", "type", "operation", "primitives", "primitive_poses", "meshes", "mesh_poses"),
    *("planes", "plane_poses", "subframe_names", "subframe_poses"),
)
_BASE_FRAME = re.compile(r"|world|(.*_)?(base|base_link|link_?0)")


def read_moveit_scene(
    path: str | Path, offset: Sequence[float] = ORIGIN, frame: str | None = None
) -> list[Shape]:
    """The objects of a ``moveit_msgs/PlanningScene`` as YAML, or of a ``.scene`` file, in the robot's base frame.

    Args:
        offset: (3,), m: where the origin of the objects' frame is. Its axes are the base frame's.
        frame: The frame that all objects are in. It must be given unless its name is that of a base or world.
    """
    where = str(path)
    shift = np.eye(4)
    shift[:3, 3] = finite_array(offset, (3,), f"{where}: offset")
    if Path(path).suffix.lower() == ".scene":
        return read_scene_text(decoded(read_bytes(Path(path), MAX_MESH_BYTES)), shift, where)
    documents = load_yaml_documents(read_bytes(Path(path)), where)
    scene = Fields(scene_among(documents, where), where, _SCENE_KEYS)
    world = Fields(scene["world"], f"{where}: world", ("collision_objects", "octomap"))
    _refuse_the_unsupported(scene, world)
    shapes: list[Shape] = []
    expected = None if frame is None else frame.lstrip("/")
    for index, item in enumerate(world.sequence("collision_objects")):
        name = str(Fields(item, f"{where}: object {index}", _OBJECT_KEYS).get("id", "")) or f"object_{index}"
        given = Fields(item, f"{where}: {name}", _OBJECT_KEYS)
        header = Fields(given.get("header", {}), f"{given.where}: header", ("frame_id", "stamp", "seq"))
        own = str(header.get("frame_id", "")).lstrip("/")
        if expected is None and not _BASE_FRAME.fullmatch(own):
            raise InputError(
                f"{given.where} is in frame '{own}', which does not seem to be the robot's base; "
                "if it has the base's axes, name it as 'frame' and give its origin as 'offset'"
            )
        expected = own if expected is None else expected
        if own != expected:
            raise InputError(f"{given.where} is in frame '{own}', not '{expected}'; put all in one frame")
        shapes += _object(given, name, shift)
    return shapes


def _refuse_the_unsupported(scene: Fields, world: Fields) -> None:
    outer = Fields(world.get("octomap", {}), f"{world.where}: octomap", ("header", "origin", "octomap"))
    if outer.mapping("octomap").get("data"):
        raise InputError(f"{world.where}: {NO_OCTOMAP}")
    state = Fields(scene.get("robot_state", {}), f"{scene.where}: robot_state", _STATE_KEYS)
    if state.sequence("attached_collision_objects"):
        raise InputError(
            f"{state.where}: attached_collision_objects are not read from a scene; "
            "move them to 'attached' in a robot profile"
        )
    for base in Fields(
        state.get("multi_dof_joint_state", {}),
        f"{state.where}: multi_dof_joint_state",
        ("header", "joint_names", "transforms", "twist", "wrench"),
    ).sequence("transforms"):
        where = f"{state.where}: multi_dof_joint_state"
        if not np.allclose(_pose(base, where, ("translation", "rotation")), np.eye(4)):
            raise InputError(f"{where} moves the robot's base; remove it, and use 'offset'")
    for key, field, neutral in (("link_padding", "padding", 0), ("link_scale", "scale", 1)):
        for entry in scene.sequence(key):
            if Fields(entry, f"{scene.where}: {key}", ("link_name", field))[field] != neutral:
                raise InputError(f"{scene.where}: {key} is not supported; remove it, and raise 'clearance'")


def _object(given: Fields, name: str, shift: Array) -> list[Shape]:
    if str(given.get("operation", 0)).lower() not in ("0", "\0", "add"):
        raise InputError(f"{given.where}: only the operation ADD is supported, not {given['operation']!r}")
    if given.sequence("planes"):
        raise InputError(f"{given.where}: {NO_PLANES}")
    origin = shift @ _pose(given["pose"], f"{given.where}: pose") if "pose" in given else shift
    parts = []
    for key, poses_key, read in (
        ("primitives", "primitive_poses", _primitive),
        ("meshes", "mesh_poses", _mesh),
    ):
        items = given.sequence(key)
        poses = [_pose(pose, f"{given.where}: {poses_key}") for pose in given.sequence(poses_key)]
        with located(given.where):
            if items and not poses and "pose" not in given:
                raise InputError(f"has {len(items)} {key} but 0 {poses_key}")
            parts += posed_parts([read(item) for item in items], poses, (key, poses_key))
    with located(given.where):
        return object_shapes(name, origin, parts)


def _primitive(item: Any) -> Shape:
    given = Fields(item, "primitives", ("type", "dimensions", "polygon"))
    return primitive_shape(given["type"], given["dimensions"])


def _mesh(item: Any) -> Shape:
    given = Fields(item, "meshes", ("vertices", "triangles"))
    vertices = [_vector(vertex, "xyz", "a mesh's vertex") for vertex in given.sequence("vertices")]
    faces: Any = [
        Fields(face, "triangles", ("vertex_indices",))["vertex_indices"]
        if isinstance(face, Mapping)
        else face
        for face in given.sequence("triangles")
    ]
    return Mesh(ORIGIN, np.array(vertices), faces)


def _pose(item: Any, where: str, keys: tuple[str, str] = ("position", "orientation")) -> Array:
    given = Fields(item, where, keys)
    quaternion = _vector(given.get(keys[1], [0, 0, 0, 1]), "xyzw", f"{where}: {keys[1]}")
    position = _vector(given[keys[0]], "xyz", f"{where}: {keys[0]}")
    return moveit_pose(position, quaternion, f"{where}: {keys[1]}")


def _vector(item: Any, axes: str, where: str) -> Array:
    if isinstance(item, Mapping):
        given = Fields(item, where, axes)
        item = [given.get(axis, 0.0) for axis in axes]
    return finite_array(item, (len(axes),), where)
