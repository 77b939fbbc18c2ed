"""What a prior that has learned a job expects of today's layout, alone or with takes.

The results are references among the objects of some taught layout. The planner carries them to today's.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from cml_robot.errors import InputError
from cml_robot.motion import spline
from cml_robot.reference.blending import travel
from cml_robot.reference.joint_transfer import follow
from cml_robot.reference.reference import Reference
from cml_robot.reference.transfer import moved_reference
from cml_robot.robot.robot import Robot
from cml_robot.scene.objects import SceneObject
from cml_robot.skills import adaptation
from cml_robot.skills.layout import SkillLayout, poses_at
from cml_robot.skills.prior import Prior
from cml_robot.util.arrays import Array


def expected_job(robot: Robot, prior: Prior, present: Sequence[SceneObject]) -> Reference:
    """The job in the skill's own layout, in the shape that it would have among the objects ``present``."""
    job = prior.job
    assert job is not None
    typical = adaptation.past_motions(prior).mean(axis=0)
    control = adaptation.from_prior(robot, prior, typical[0], typical[-1]).control
    control = control + _residual(prior, present)
    return replace(
        adaptation.as_reference(robot, prior, control),
        gripper=job.layout.gripper,
        gripper_positions=job.gripper_positions,
        objects=job.layout.followed_among(job.layout.objects),
    )


def adapted_job(
    robot: Robot, prior: Prior, shown: Reference, present: Sequence[SceneObject]
) -> Reference | None:
    """Takes in their own layout, drawn towards the prior. None if they do another job, or are unlike the skill.

    Only the prior's correction comes back from the skill's layout, as a displacement in the tool's frame. Carrying
    the motion itself there and back would blur it. The gripper works where the takes show it.
    """
    assert prior.job is not None
    try:
        carried, own_phases = prior.job.layout.carry(robot, shown)
    except InputError:
        return None
    objective = adaptation.from_both(robot, carried, prior, *carried.positions[[0, -1]])
    if objective is None:
        return None
    control = objective.control + _residual(prior, present) - _residual(prior, shown.objects)
    adapted_poses = robot.tool_pose(spline.curve(control)(carried.phases))
    corrections = np.linalg.solve(robot.tool_pose(carried.positions), adapted_poses)

    skill_phases = np.interp(shown.phases, own_phases, carried.phases)
    targets = robot.tool_pose(shown.positions) @ poses_at(corrections, skill_phases)
    arc = travel(targets)
    path = follow(robot, shown.positions, targets, arc / arc[-1], np.zeros(len(arc), dtype=bool))
    moved = moved_reference(shown, path, np.empty((0, path.shape[1])), shown.objects)
    return replace(moved, gripper_positions=shown.gripper_positions)


def was_shown_in(robot: Robot, layout: SkillLayout, shown: Reference, present: Sequence[SceneObject]) -> bool:
    """Whether takes that remember no layout do the skill's job in its own layout, and better than in today's."""
    first_path = robot.tool_pose(layout.path)[:, :3, 3]

    def misfit(objects: Sequence[SceneObject]) -> float:
        with suppress(InputError):
            carried = layout.carry(robot, replace(shown, objects=objects)).reference
            path = robot.tool_pose(carried.positions)[:, :3, 3]
            return float(np.linalg.norm(path - first_path, axis=1).mean())
        return np.inf

    return misfit(layout.objects) < misfit(present)


def _residual(prior: Prior, objects: Sequence[SceneObject]) -> Array | float:
    """On the control points (M, D). Without objects, as when ``gripper_poses`` places the job, there is none."""
    assert prior.job is not None
    return prior.job.residual(prior.knowledge.solutions, objects) if objects else 0.0
