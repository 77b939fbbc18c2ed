"""Tasks as a client sends them: the scene and the load for the executor, the steps for the adaptation node."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import lru_cache
from typing import Any

import numpy as np

from cml_robot.errors import InputError
from cml_robot.geometry.shapes import Shape
from cml_robot.planning.task import Task, ToolGoal
from cml_robot.reference.reference import Reference
from cml_robot.robot.robot import Robot
from cml_robot.scene.mappings import object_to_dict
from cml_robot.scene.scene import Scene
from cml_robot.skills.prior import Prior
from cml_robot.trajopt.constraints.via_points import ViaPoint
from cml_robot.util.arrays import Array

_PLAIN = ("upright", "pace", "speed", "duration", "grasps", "gripper_wait", "orientation_tolerance", "name")


def bare_and_load(robot: Robot) -> tuple[Robot, tuple[Shape, ...]]:
    """The robot before ``Robot.holding``, and the shapes that this has fixed to its tool."""
    bare = robot
    while bare._before_holding is not None:
        bare = bare._before_holding
    added = robot.profile.attached[len(bare.profile.attached) :]
    for attachment in added:
        if attachment.link not in (None, bare.tool_link):
            raise InputError(
                f"the nodes can hold things only at the tool, not at {attachment.link}; "
                "list them under 'attached' in the nodes' robot profile"
            )
    return bare, tuple(attachment.shape for attachment in added)


def task_to_fields(task: Task) -> dict[str, Any]:
    """All of a task but its robot, its scene and its start."""
    if task.constraints:
        raise InputError("a task's own constraints cannot be sent to the nodes")
    goal = task.goal
    return {name: getattr(task, name) for name in _PLAIN} | {
        "reference": task.reference and task.reference.to_bytes(),
        "prior": task.prior and task.prior.to_bytes(),
        "goal": asdict(goal) if isinstance(goal, ToolGoal) else np.asarray(goal).tolist(),
        "via": [asdict(point) for point in task.via],
        "gripper_poses": [pose and asdict(pose) for pose in task.gripper_poses],
        "taught_objects": [object_to_dict(thing) for thing in task.taught_objects],
    }


def tasks_from_fields(
    steps: Sequence[Mapping[str, Any]], robot: Robot, scene: Scene, start: Array
) -> list[Task]:
    """The steps in ``scene``, the first from ``start`` (D,)."""
    return [_task(fields, robot, scene, None if index else start) for index, fields in enumerate(steps)]


def _task(fields: Mapping[str, Any], robot: Robot, scene: Scene, start: Array | None) -> Task:
    goal = fields["goal"]
    return Task(
        robot,
        fields["reference"] and Reference.from_bytes(fields["reference"]),
        scene.fixed_obstacles,
        start=start,
        goal=ToolGoal(**goal) if isinstance(goal, dict) else goal,
        clearance=scene.clearance,
        prior=fields["prior"] and _prior(fields["prior"]),
        regions=scene.regions,
        risk=scene.risk,
        objects=scene.objects,
        via=[ViaPoint(**point) for point in fields["via"]],
        gripper_poses=[pose and ToolGoal(**pose) for pose in fields["gripper_poses"]],
        taught_objects=fields["taught_objects"],
        **{name: fields[name] for name in _PLAIN},
    )


@lru_cache(maxsize=4)  # job after job sends the same one
def _prior(data: bytes) -> Prior:
    return Prior.from_bytes(data)
