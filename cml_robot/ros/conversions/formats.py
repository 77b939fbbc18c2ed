"""Scenes and measured runs as the bytes that pass between nodes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from cml_robot.geometry.shapes import Shape
from cml_robot.scene.mappings import (
    as_objects,
    object_to_dict,
    scene_from_dict,
    scene_to_dict,
    shape_from_dict,
    shape_to_dict,
)
from cml_robot.scene.objects import SceneObject
from cml_robot.scene.scene import Scene
from cml_robot.simulation.bullet_records import Pose
from cml_robot.simulation.simulator import Execution
from cml_robot.util import archive

_VERSION = 1


@dataclass(frozen=True)
class Setup:
    """All that the scene's topics say.

    Attributes:
        holding: What is fixed to the tool, posed in its frame.
        options: A task file's options for the motion, as YAML; empty if there are none.
    """

    scene: Scene
    holding: tuple[Shape, ...] = ()
    options: str = ""

    def to_bytes(self) -> bytes:
        # A node that knows neither of the two further keys refuses only the scenes that have them.
        meta = scene_to_dict(self.scene)
        if self.holding:
            meta["holding"] = [shape_to_dict(shape) for shape in self.holding]
        if self.options:
            meta["options"] = self.options
        return archive.pack("scene", _VERSION, meta, {})

    @classmethod
    def from_bytes(cls, data: bytes) -> Setup:
        meta, _ = archive.unpack(data, "scene", _VERSION)
        with archive.reading("scene"):
            holding = tuple(shape_from_dict(item, "the scene: holding") for item in meta.pop("holding", ()))
            options = str(meta.pop("options", ""))
        return cls(scene_from_dict(meta, "the scene"), holding, options)


def scene_to_bytes(scene: Scene) -> bytes:
    return Setup(scene).to_bytes()


def scene_from_bytes(data: bytes) -> Scene:
    return Setup.from_bytes(data).scene


def objects_to_bytes(objects: Sequence[SceneObject]) -> bytes:
    return archive.pack("objects", _VERSION, {"objects": [object_to_dict(thing) for thing in objects]}, {})


def objects_from_bytes(data: bytes) -> tuple[SceneObject, ...]:
    meta, _ = archive.unpack(data, "objects", _VERSION)
    with archive.reading("objects"):
        return as_objects(meta["objects"], "the objects")


def execution_to_bytes(execution: Execution) -> bytes:
    meta = {
        "min_clearance": execution.min_clearance,
        "collisions": execution.collisions,
        "objects": dict(execution.objects),
        "failure": execution.failure,
        "notes": execution.notes,
    }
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
        objects = {name: Pose(*map(tuple, pose)) for name, pose in meta.get("objects", {}).items()}
        return Execution(
            meta["min_clearance"],
            meta["collisions"],
            times,
            positions,
            clearances,
            objects,
            meta.get("failure"),
            tuple(meta.get("notes", ())),
        )
