"""What the supervisor needs of an arm's controller and of a gripper's, whatever carries the commands."""

from __future__ import annotations

from typing import NamedTuple, Protocol

from cml_robot.motion.trajectory import Trajectory
from cml_robot.util.arrays import Array


class Command(NamedTuple):
    """The positions (D,) that a controller commanded at ``stamp``, s on its own clock."""

    stamp: float
    positions: Array


class Controller(Protocol):
    """Follows trajectories as joint_trajectory_controller does. A new one replaces the one before."""

    @property
    def interface(self) -> str:
        """The name of the way to it, for reports."""

    @property
    def stamps_joint_states(self) -> bool:
        """Whether the joint states are known to be stamped by the controller's own clock."""

    @property
    def has_goal(self) -> bool:
        """Whether what was sent last is a goal, which can be cancelled and has a result."""

    @property
    def goal_ended(self) -> bool:
        """Whether there is a goal, and it and all before it were rejected or have their results."""

    @property
    def goal_was_refused(self) -> bool:
        """Whether the last goal was rejected, or has long been left unanswered. An earlier one then goes on."""

    @property
    def last_command(self) -> Command | None:
        """What it last said that it commands, if it says so."""

    def send(self, trajectory: Trajectory, stamp: float | None = None) -> float:
        """Send ``trajectory``, or raise a ``CmlError``.

        Args:
            stamp: The trajectory's time 0 on the controller's clock, s. None means on arrival.

        Returns:
            When it left, by the supervisor's clock, s.
        """

    def cancel(self) -> None:
        """Cancel the goal, if there is one. The controller then holds the position that it measures."""

    def finished(self) -> bool:
        """Whether the controller has nothing more to say. Raises ``ExecutionError`` if it gave up."""


class GripperController(Protocol):
    @property
    def must_grasp(self) -> bool:
        """Whether fingers that close on nothing fail the run, even where the plan knows no object."""

    def send(self, closes: bool, closure: float | None = None) -> None:
        """Close or open the fingers. ``closure``, from 0 for open to 1, is where they will meet a known object."""

    def finished(self) -> bool:
        """Whether the last command has ended. Raises ``ExecutionError`` if it failed."""
