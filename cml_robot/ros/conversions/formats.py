"""Scenes and measured runs as the bytes that pass between nodes."""

from __future__ import annotations

from cml_robot.scene.mappings import scene_from_dict, scene_to_dict
from cml_robot.scene.scene import Scene
from cml_robot.simulation.simulator import Execution
from cml_robot.util import archive

_VERSION = 1


def scene_to_bytes(scene: Scene) -> bytes:
    return archive.pack("scene", _VERSION, scene_to_dict(scene), {})


def scene_from_bytes(data: bytes) -> Scene:
    return scene_from_dict(archive.unpack(data, "scene", _VERSION)[0], "the scene")


def execution_to_bytes(execution: Execution) -> bytes:
    meta = {"min_clearance": execution.min_clearance, "collisions": execution.collisions}
    arrays = {"times": execution.times, "positions": execution.positions}
    if execution.clearances is not None:
        arrays["clearances"] = execution.clearances
    return archive.pack("execution", _VERSION, meta, arrays)


def execution_from_bytes(data: bytes) -> Execution:
    meta, arrays = archive.unpack(data, "execution", _VERSION)
    with archive.reading("execution"):
        times = arrays["times"]
        positions = arrays["positions"]
        clearances = arrays.get("clearances")
        return Execution(meta["min_clearance"], meta["collisions"], times, positions, clearances)
