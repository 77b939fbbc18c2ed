"""What a controller manager's list says of one controller, and how to activate it. Needs no ROS."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cml_robot.ros.drivers.doctor import Finding

DEFAULT_MANAGER = "/controller_manager"


@dataclass(frozen=True)
class Manager:
    """A controller manager.

    Attributes:
        name: Its node's full name.
        controllers: The ``ControllerState`` of each controller that it has loaded.
    """

    name: str
    controllers: Sequence[Any]

    def state_of(self, controller: str) -> Any:
        """That of the controller with this full name, or None if it is not loaded here."""
        return next((state for state in self.controllers if self._full_name(state) == controller), None)

    def not_active(self, subject: str, setting: str, controller: str) -> Finding | None:
        """The fault of a controller that is loaded here but not active. ``setting`` is the one that names it."""
        state = self.state_of(controller)
        if state is None or state.state == "active":
            return None
        return Finding(subject, f"{controller} is {state.state}.", self._activation(setting, state))

    def _full_name(self, state: Any) -> str:
        return f"{self.name.rpartition('/')[0]}/{state.name}"

    def _activation(self, setting: str, state: Any) -> str:
        if state.state == "unconfigured":
            configure = self._command(f"set_controller_state {state.name} inactive")
            return f"If its parameters are right, run this and then the doctor again: {configure}"
        if state.state != "inactive":
            return f"Read the log of {self.name} for the cause, and restart the driver."
        rivals = self._rivals(state)
        if not rivals:
            return f"Run: {self._command(f'set_controller_state {state.name} active')}"
        names = " ".join(rival.name for rival in rivals)
        switch = self._command(f"switch_controllers --deactivate {names} --activate {state.name}")
        for rival in rivals:
            if _class_of(rival).endswith(_class_of(state)) or _class_of(state).endswith(_class_of(rival)):
                return f"Set {setting} to {rival.name}, which is active on its joints, or run: {switch}"
        return f"Run: {switch}"

    def _rivals(self, state: Any) -> list[Any]:
        """The active controllers that command any of its joints, by whichever interface."""
        wanted = _joints(state.required_command_interfaces)
        active = (other for other in self.controllers if other.state == "active")
        return [other for other in active if wanted & _joints(other.claimed_interfaces)]

    def _command(self, words: str) -> str:
        elsewhere = "" if self.name == DEFAULT_MANAGER else f" -c {self.name}"
        return f"ros2 control {words}{elsewhere}"


def _class_of(state: Any) -> str:
    """Such as ``ScaledJointTrajectoryController``, which ends in the name of its base class."""
    return str(state.type.rpartition("/")[2])


def _joints(interfaces: Sequence[str]) -> set[str]:
    return {interface.rpartition("/")[0] for interface in interfaces}
