"""What must hold before a plan is sent to an arm. Each check raises ``ExecutionError`` with the cause."""

from __future__ import annotations

import numpy as np

from cml_robot.errors import ExecutionError, PlanningError
from cml_robot.execution.arm_state import ArmState
from cml_robot.robot.robot import Robot
from cml_robot.safety.plan import Plan
from cml_robot.safety.stages import Stage, certify_stages

# The controller jumps to the first point. This admits a start that was moved onto a joint limit, and noise.
START_TOLERANCE = 2e-3  # rad or m
RESTING_SPEED = 0.02  # rad/s or m/s


def check_plan(robot: Robot, plan: Plan, proves: bool = True) -> list[Stage]:
    """Prove the plan again for this robot, and return its stages. A certificate that came as bytes is only a claim.

    Args:
        proves: False if the caller proves the stages itself.
    """
    if tuple(plan.trajectory.joint_names) != tuple(robot.joint_names):
        raise ExecutionError(
            f"the plan moves other joints than this {robot.name}'s: "
            f"{', '.join(plan.trajectory.joint_names)}; plan again"
        )
    body = robot.with_moving_gripper() if plan.gripper and not plan.is_job else robot
    if body.fingerprint != plan.certificate.robot:
        raise _another_robot(robot)
    try:
        stages = plan.stages(robot)
        if proves:
            certify_stages(robot, stages, plan.trajectory, plan.first_knot)
    except PlanningError as error:
        raise ExecutionError(f"the plan fails its certificate: {error}") from error
    return stages


def check_simulated_model(robot: Robot, plan: Plan) -> None:
    """The plan must be for this model. A simulation may add held objects, as it may add obstacles."""
    if not robot._extends(plan.certificate.robot):
        raise _another_robot(robot)


def _another_robot(robot: Robot) -> ExecutionError:
    return ExecutionError(
        f"the plan was certified for another robot than this {robot.name}, or for an earlier model of it: "
        "its body, kinematics, limits, tool, what it holds or checked pairs of links differ; plan again"
    )


def check_start(plan: Plan, arm: ArmState, now: float, tolerance: float = START_TOLERANCE) -> None:
    """The arm must be known to rest at the plan's start, within ``tolerance`` rad or m."""
    arm.check_fresh(now)
    offsets = np.abs(arm.positions - plan.trajectory.positions[plan.first_knot])
    if plan.trajectory.velocities[plan.first_knot].any() and plan.first_knot:
        raise ExecutionError("the plan takes over from a motion, so it cannot start from rest; plan again")
    if offsets.max() > tolerance:
        joint = arm.joint_names[offsets.argmax()]
        raise ExecutionError(
            f"the arm is not at the plan's start: {joint} is off by {offsets.max():.3f}; plan again"
        )
    speeds = np.abs(arm.velocities)
    if speeds.max() > RESTING_SPEED:
        raise ExecutionError(
            f"the arm is moving: {arm.joint_names[speeds.argmax()]} at {speeds.max():.3f} a second"
        )
