"""Whether the rest of a running plan is clear in a new scene. It holds no state, so any process can ask."""

from __future__ import annotations

from dataclasses import dataclass

from cml_robot.collision.checker import CollisionChecker
from cml_robot.errors import ExecutionError
from cml_robot.motion.braking import remainder
from cml_robot.motion.trajectory import Trajectory
from cml_robot.robot.robot import Robot
from cml_robot.safety.certificate import certify_with
from cml_robot.safety.plan import Plan


@dataclass(frozen=True, eq=False)
class PathProof:
    """A ``plan`` as it is sent: ``trajectory`` is at the run's speed, and ``robot`` has the body that moves."""

    robot: Robot
    plan: Plan
    trajectory: Trajectory

    def check(self, checker: CollisionChecker, reached: float) -> None:
        """Raise a ``CmlError`` unless the path from ``reached`` (s) on is proved clear, and within its risk."""
        scene = checker.scene
        plan = self.plan
        # A new bound takes far longer than a stop may wait.
        for shape in scene.obstacles:
            if shape.is_uncertain and shape not in plan.scene.obstacles:
                raise ExecutionError(
                    f"{shape.name} is uncertain, and the plan's risk bound does not cover it as it is now"
                )
        if scene.is_uncertain and plan.risk is not None and plan.risk.bound > scene.risk:
            raise ExecutionError(f"the risk may now be only {scene.risk:g}, which is below the plan's bound")
        certify_with(checker, remainder(self.trajectory, reached))
