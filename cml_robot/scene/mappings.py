"""Scenes as plain mappings: the form in task files, on topics and inside plans."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import MISSING, fields
from pathlib import Path
from typing import Any

import numpy as np

from cml_robot.errors import InputError
from cml_robot.geometry.cloud_files import read_cloud
from cml_robot.geometry.limits import check_face_count, check_obstacle_count
from cml_robot.geometry.meshes import read_mesh
from cml_robot.geometry.point_cloud import PointCloud
from cml_robot.geometry.shapes import Box, Cylinder, Mesh, Shape, Sphere
from cml_robot.scene.moveit import read_moveit_scene
from cml_robot.scene.objects import SceneObject, check_object_count, checked_objects
from cml_robot.scene.scene import DEFAULT_CLEARANCE, DEFAULT_RISK, Region, Scene
from cml_robot.util.arrays import finite_array, positive
from cml_robot.util.fields import Fields, located, suggest

SCENE_KEYS = ("obstacles", "clearance", "risk", "regions", "moveit_scene", "objects")
_POSE_KEYS = ("name", "position", "orientation")
_OBJECT_KEYS = ("symmetry", "mass")
_SHAPES: dict[str, type[Shape]] = {
    "sphere": Sphere,
    "box": Box,
    "cylinder": Cylinder,
    "mesh": Mesh,
    "point_cloud": PointCloud,
}


def scene_from_dict(mapping: Any, where: str, folder: Path | None = None) -> Scene:
    """Read a scene; ``where`` names the source in errors. Files may be named only if ``folder`` is given."""
    given = Fields(mapping, where, SCENE_KEYS)
    items = given.sequence("obstacles")
    with located(where):
        check_obstacle_count(len(items))
    obstacles = []
    face_count = 0
    for index, item in enumerate(items):
        shape = shape_from_dict(item, f"{where}: obstacles[{index}]", folder)
        obstacles.append(shape)
        if isinstance(shape, Mesh):  # checked as it grows, since each line may name a large file
            face_count += len(shape.faces)
            with located(f"{where}: obstacles[0] to obstacles[{index}]"):
                check_face_count(face_count)
    if "moveit_scene" in given:
        obstacles += _moveit_shapes(given["moveit_scene"], f"{where}: moveit_scene", folder)
    regions = [
        _region(item, f"{where}: regions[{index}]", folder)
        for index, item in enumerate(given.sequence("regions"))
    ]
    clearance = given.get("clearance", DEFAULT_CLEARANCE)
    risk = given.get("risk", DEFAULT_RISK)
    objects = as_objects(given.sequence("objects"), f"{where}: objects", folder)
    with located(where):
        return Scene(obstacles, clearance, regions, risk, objects)


def scene_to_dict(scene: Scene) -> dict[str, Any]:
    """The inverse of ``scene_from_dict``, with meshes written out."""
    mapping = {
        "obstacles": [shape_to_dict(shape) for shape in scene.fixed_obstacles],
        "clearance": scene.clearance,
    }
    if scene.is_uncertain or scene.risk != DEFAULT_RISK:
        mapping["risk"] = scene.risk
    if scene.regions:  # a reader that knows no regions then refuses only the scenes that have some
        mapping["regions"] = [
            {**shape_to_dict(region.shape), "applies_to": region.applies_to} for region in scene.regions
        ]
    if scene.objects:
        mapping["objects"] = [object_to_dict(thing) for thing in scene.objects]
    return mapping


def as_objects(given: Iterable[Any], where: str, folder: Path | None = None) -> tuple[SceneObject, ...]:
    """Objects with distinct names, from objects, named shapes, or mappings as in a task file.

    Args:
        where: Names the list in errors.
        folder: From which a mesh's file is found. Without one, no file may be named.
    """
    if isinstance(given, (str, bytes, Mapping)) or not isinstance(given, Iterable):
        raise InputError(f"{where} must be a list of objects, not {given!r:.60}")
    items = list(given)
    check_object_count(len(items), where)
    return checked_objects(
        [_as_object(item, f"{where}[{index}]", folder) for index, item in enumerate(items)], where
    )


def object_to_dict(thing: SceneObject) -> dict[str, Any]:
    """The mapping from which ``as_objects`` reads it back."""
    if thing.shape is not None:
        mapping = shape_to_dict(thing.shape)
    else:
        mapping = {
            "name": thing.name,
            "position": list(thing.position),
            "orientation": list(thing.orientation),
        }
    return mapping | {key: getattr(thing, key) for key in _OBJECT_KEYS if getattr(thing, key) is not None}


def shape_from_dict(mapping: Any, where: str, folder: Path | None = None) -> Shape:
    """Read one shape."""
    every_key = dict.fromkeys(field.name for kind in _SHAPES.values() for field in fields(kind))
    label = str(Fields(mapping, where, ["shape", *every_key, "file", "scale"])["shape"]).lower()
    if label not in _SHAPES:
        raise InputError(f"{where}: unknown shape '{label}'; {suggest(label, _SHAPES)}")
    if label == "mesh" and "file" in mapping:
        mapping = _with_triangles(mapping, where, folder)
    if label == "point_cloud" and "file" in mapping:
        mapping = _with_points(mapping, where, folder)
    keys = fields(_SHAPES[label])
    given = Fields(
        mapping, f"{where} ({mapping.get('name') or label})", ["shape", *(key.name for key in keys)]
    )
    values = {key.name: given[key.name] for key in keys if key.name in given or key.default is MISSING}
    with located(given.where):
        return _SHAPES[label](**values)


def shape_to_dict(shape: Shape) -> dict[str, Any]:
    """The inverse of ``shape_from_dict``."""
    label = next(label for label, kind in _SHAPES.items() if isinstance(shape, kind))
    values = {field.name: getattr(shape, field.name) for field in fields(shape)}
    given = {key: value for key, value in values.items() if value is not None}
    # A cloud's points stay an array, which an archive stores as one.
    return {"shape": label} | {
        key: value if key == "points" else np.asarray(value).tolist() for key, value in given.items()
    }


def split_shape(mapping: Any, key: str, where: str, folder: Path | None) -> tuple[Shape, Any]:
    """Read a shape whose mapping may have one more key. Returns that key's value too, or None."""
    if not isinstance(mapping, Mapping) or key not in mapping:
        return shape_from_dict(mapping, where, folder), None
    rest = {name: value for name, value in mapping.items() if name != key}
    return shape_from_dict(rest, where, folder), Fields(mapping, where, mapping)[key]


def _as_object(item: Any, where: str, folder: Path | None) -> SceneObject:
    if isinstance(item, SceneObject):
        return item
    if isinstance(item, Shape):
        with located(where):
            return SceneObject(item.name, item.position, item.orientation, shape=item)
    if isinstance(item, Mapping) and "shape" in item:
        given = Fields(item, where, [*item, *_POSE_KEYS])
        shape = shape_from_dict({key: item[key] for key in item if key not in _OBJECT_KEYS}, where, folder)
    else:
        given = Fields(item, where, (*_POSE_KEYS, *_OBJECT_KEYS, "shape"))
        shape = None
    name = given["name"]
    position = given["position"]
    optional = {key: given[key] for key in ("orientation", *_OBJECT_KEYS) if key in given}
    with located(f"{where} ({name})"):
        return SceneObject(name, position, shape=shape, **optional)


def _region(mapping: Any, where: str, folder: Path | None) -> Region:
    shape, applies_to = split_shape(mapping, "applies_to", where, folder)
    with located(where):
        return Region(shape, "arm" if applies_to is None else applies_to)


def _moveit_shapes(value: Any, where: str, folder: Path | None) -> list[Shape]:
    given = Fields({"file": value} if isinstance(value, str) else value, where, ("file", "offset", "frame"))
    path = _file(given, folder)
    offset = given.get("offset", (0, 0, 0))
    frame = given.get("frame")
    with located(where):
        return read_moveit_scene(path, offset, None if frame is None else str(frame))


def _with_triangles(mapping: Any, where: str, folder: Path | None) -> dict[str, Any]:
    """A mesh's mapping with ``vertices`` and ``faces`` in place of ``file`` and ``scale``."""
    given = Fields(mapping, where, ["shape", "file", "scale", *(field.name for field in fields(Shape))])
    path = _file(given, folder)
    scale = given.get("scale", 1.0)
    with located(where):
        factors = finite_array(scale if isinstance(scale, (list, tuple)) else [scale] * 3, (3,), "scale")
        if not factors.all():
            raise InputError("scale must not be zero")
        objects = read_mesh(path)
    firsts = np.cumsum([0, *(len(vertices) for vertices, _ in objects[:-1])])
    return {
        "name": path.stem,
        **{key: value for key, value in mapping.items() if key not in ("file", "scale")},
        "vertices": np.concatenate([vertices for vertices, _ in objects]) * factors,
        "faces": np.concatenate([faces + first for (_, faces), first in zip(objects, firsts, strict=True)]),
    }


def _with_points(mapping: Any, where: str, folder: Path | None) -> dict[str, Any]:
    """A cloud's mapping with ``points`` in place of ``file`` and ``scale``."""
    keys = [field.name for field in fields(PointCloud) if field.name != "points"]
    given = Fields(mapping, where, ["shape", "file", "scale", *keys])
    path = _file(given, folder)
    with located(where):
        points = read_cloud(path) * positive(given.get("scale", 1.0), "scale")
    return {
        "name": path.stem,
        **{key: mapping[key] for key in ("shape", *keys) if key in mapping},
        "points": points,
    }


def _file(given: Fields, folder: Path | None) -> Path:
    if folder is None:  # the sender of a message must not make its receiver open files
        raise InputError(f"{given.where}: a file cannot be named here; write the shapes out")
    return folder / Path(str(given["file"])).expanduser()
