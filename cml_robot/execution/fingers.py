"""Whether the measured fingers are where a job's certificate has them."""

from __future__ import annotations

import numpy as np

from cml_robot.errors import ExecutionError
from cml_robot.execution.arm_state import ArmState
from cml_robot.robot.gripper import ANYWHERE, Gripper
from cml_robot.safety.handling import Handling

# A gripper's driver may publish a few times a second, among a thousand messages of the arm's.
FINGER_TIMEOUT = 3.0  # s
# Shares of the fingers' travel.
_OPEN_SLACK = 0.05
_GRASP_SLACK = 0.1  # an object gives, or was measured a few mm off
_MET = 0.97  # closure beyond which nothing is between the fingers


def has_a_say(gripper: Gripper, handling: Handling | None) -> bool:
    """Whether a stage's certificate assumes anything of the fingers."""
    return bool(gripper.fingers) and handling is not None and handling.closures != ANYWHERE


def check_heard(fingers: ArmState, now: float) -> None:
    """Raise ``ExecutionError`` unless the fingers' state is fresh."""
    try:
        fingers.check_fresh(now)
    except ExecutionError:
        raise ExecutionError(
            f"a job must see the fingers, but no joint state has arrived for {', '.join(fingers.stale(now))} "
            f"in the last {fingers.timeout:g} s; set gripper_states to their topic"
        ) from None


def check_closure(gripper: Gripper, handling: Handling, fingers: ArmState) -> None:
    """Raise ``ExecutionError`` unless the fingers are open, or closed on the object, as ``handling`` says."""
    travel = gripper.closed - gripper.opened
    for joint in np.flatnonzero(travel):
        position = fingers.positions[joint]
        closure = (position - gripper.opened[joint]) / travel[joint]
        found = f"{gripper.joint_names[joint]} is at {position:.3f}"
        if handling.grasp is None:
            if abs(closure) > _OPEN_SLACK:
                raise ExecutionError(
                    f"the plan needs open fingers, but {found}, and open is {gripper.opened[joint]:.3f}"
                )
            continue
        name = handling.grasp.shape.name
        widest, narrowest = handling.grasp.closures
        if closure < widest - _GRASP_SLACK:
            raise ExecutionError(
                f"the fingers have not closed on {name}: {found}; if they are slow, raise gripper_wait"
            )
        # Round a thin object, less than the slack is left before the fingers meet.
        if narrowest < 1 and closure > min(narrowest + _GRASP_SLACK, (narrowest + 1) / 2):
            raise ExecutionError(f"the gripper closed on air, or has dropped {name}: {found}")


def check_grasped(gripper: Gripper, fingers: ArmState) -> None:
    """Raise ``ExecutionError`` if fingers that were told to close are seen to have met."""
    travel = gripper.closed - gripper.opened
    moving = np.flatnonzero(travel)
    closures = (fingers.positions - gripper.opened)[moving] / travel[moving]
    if len(closures) and (closures > _MET).all():
        joint = moving[0]
        raise ExecutionError(
            f"the gripper closed on air: {gripper.joint_names[joint]} is at {fingers.positions[joint]:.3f}; "
            "if that is meant, set require_grasp to false"
        )
