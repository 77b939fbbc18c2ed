"""Setting up one run in the cell: a generated swing, or a generated pick-and-place job."""

from __future__ import annotations

import importlib.util
import json
import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from visualization_msgs.msg import Marker, MarkerArray

import cml_robot as cml
from benchmarks.cell import Cell, scene_message
from benchmarks.faults.judge import Motion
from benchmarks.results import Results
from cml_robot.demo.pick import TABLE, PickLayout, pick_demonstration
from cml_robot.geometry.shapes import Shape
from cml_robot.ros.conversions.messages import demonstration_to_message
from cml_robot.ros.runtime import names
from cml_robot.scene.mappings import object_to_dict

NODES = {"executor": {"replan": True, "replan_wait": 1.0}, "adaptation": {}, "fitter": {}, "simulator": {}}
_CAMERA = {"position": [1.2, 0.0, 0.9], "look_at": [0.4, 0.0, 0.3], "field_of_view": 1.1}
_POSTURE_SPREAD = np.array([0.15, 0.25, 0.15, 0.25, 0.2, 0.2, 0.3])  # rad


def interfaces(results: Results) -> list[str]:
    """The ways to the controller that can be measured here."""
    if importlib.util.find_spec("control_msgs"):
        return ["topic", "action"]
    results.not_measured("the runs by action need control_msgs")
    return ["topic"]


@dataclass(frozen=True)
class Staged:
    """A plan that is ready to run, and what the executor was told of its scene."""

    motion: Motion
    obstacles: Sequence[Shape] = ()
    objects: Sequence[cml.SceneObject] = ()


def pause(cell: Cell, seconds: float) -> None:
    """Go on listening for so long."""
    deadline = time.monotonic() + seconds
    cell.wait_for(lambda: time.monotonic() > deadline, seconds + 1)


def use_camera(cell: Cell, is_on: bool, **keys: float) -> None:
    cell.set("simulator", camera=json.dumps(_CAMERA | keys) if is_on else "")
    if not is_on:
        pause(cell, 0.15)  # for its last cloud
    cell.set("executor", cameras="panda_link0" if is_on else "")
    if is_on:
        pause(cell, 0.3)


def clear(cell: Cell) -> None:
    """An empty scene, an empty hand and no take."""
    cell.publish(names.OBSTACLES, MarkerArray(markers=[Marker(action=Marker.DELETEALL)]))
    cell.publish(names.UNANNOUNCED, scene_message([]))
    cell.publish(names.SCENE, scene_message([], holding=[]))
    cell.call(names.RECORD_UNDO)


def swing(cell: Cell, robot: cml.Robot, rng: np.random.Generator) -> Staged:
    """From where the arm stands to the other side, in 2.5 to 3.5 s."""
    start = cell.resting_joints()
    end = robot.home + [0.0, 0.4, 0.0, 0.3, 0.0, 0.4, 0.0] + _POSTURE_SPREAD * rng.uniform(-1, 1, 7)
    end[0] += -0.8 if start[0] > 0 else 0.8
    phases = np.linspace(0, 1, 80)
    path = start + np.outer(phases**2 * (3 - 2 * phases), end - start)
    take = cml.Demonstration(robot.joint_names, rng.uniform(2.5, 3.5) * phases, path)
    cell.publish(names.DEMONSTRATIONS, demonstration_to_message(take))
    return Staged(_planned(cell))


def job(
    cell: Cell,
    robot: cml.Robot,
    rng: np.random.Generator,
    unannounced: Sequence[Shape] = (),
    layout: PickLayout | None = None,
) -> Staged:
    """Shown in one layout, and planned in another."""
    shown = PickLayout()
    objects = (layout or PickLayout.random(rng)).objects
    cell.publish(names.DEMONSTRATIONS, demonstration_to_message(pick_demonstration(robot, shown, rng), robot))
    cell.publish(names.SCENE, scene_message([TABLE], objects, **job_options()))
    cell.publish(names.UNANNOUNCED, scene_message(unannounced))
    pause(cell, 1.0 if unannounced else 0.3)  # until the simulator has built it, and the camera has seen it
    return Staged(_planned(cell), [TABLE], objects)


def job_options() -> dict[str, object]:
    """What a job's YAML has besides the scene."""
    return {"taught_objects": [object_to_dict(thing) for thing in PickLayout().objects]}


def _planned(cell: Cell) -> Motion:
    cell.forget()
    answer = cell.call(names.PLAN)
    if not answer.success:
        raise RuntimeError(f"the first plan was refused: {answer.message}")
    cell.wait_for(lambda: cell.planned)
    return Motion.from_message(cell.planned[-1][1])
