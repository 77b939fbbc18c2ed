"""The doctor's checks of the arm's controller and of the gripper's."""

from __future__ import annotations

import importlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from rcl_interfaces.srv import GetParameters
from rclpy.qos import DurabilityPolicy

from cml_robot.ros.bringup.settings import Settings
from cml_robot.ros.drivers.doctor import Finding, choose
from cml_robot.ros.drivers.doctor_manager import Manager
from cml_robot.ros.drivers.doctor_probe import Probe

if TYPE_CHECKING:
    from cml_robot.robot.robot import Robot

_TOPIC = "/joint_trajectory"
_COMMANDS = "/commands"
_LIST = "/list_controllers"
_ARM_ACTIONS = ("FollowJointTrajectory",)
_GRIPPER_ACTIONS = ("GripperCommand", "ParallelGripperCommand")
_MOVING_WAYS = ("action", "topic")
_SWITCHING_WAYS = ("service", "commands")


@dataclass(frozen=True)
class _Role:
    """What the executor expects of one controller.

    Attributes:
        setting: The one that names it.
        name: Its full name.
        action: The full name of its action.
        action_types: Those that the executor can send.
        start: What to do if there is no such controller at all.
        ways: Those by which the executor would command it. A switch's service has the name ``action``.
    """

    subject: str
    setting: str
    name: str
    action: str
    action_types: tuple[str, ...]
    start: str
    ways: tuple[str, ...]


class Controllers:
    """The controllers that the settings name. Neither need be from ros2_control: Franka's hand is a plain node."""

    def __init__(self, probe: Probe, settings: Settings) -> None:
        self._probe = probe
        self._settings = settings
        self._arm = _arm_role(settings)
        self._gripper = _gripper_role(settings)
        self._managers: dict[str, Manager] = {}

    def are_there(self) -> bool:
        return all(self._offers(role) for role in (self._arm, self._gripper) if role)

    def findings(self, robot: Robot | None) -> Iterator[Finding]:
        """``robot`` is None if it is not known."""
        yield self._check(self._arm, robot.joint_names if robot else None)
        if self._gripper and robot:
            from cml_robot.ros.drivers.gripper_settings import GripperSettings

            is_switch = GripperSettings.of(self._settings.given, robot).kind == "switch"
            self._gripper = replace(self._gripper, ways=_SWITCHING_WAYS if is_switch else _MOVING_WAYS)
        if self._gripper:
            yield self._check(self._gripper, None)

    def _check(self, role: _Role, joints: tuple[str, ...] | None) -> Finding:
        try:
            # The state comes first: a controller has no interfaces until it is configured, or even activated.
            return (
                self._not_active(role)
                or self._unreachable(role)
                or self._other_joints(role, joints)
                or self._listening(role)
            )
        except TimeoutError as silence:
            fix = "Check that controller_manager runs and is not overloaded."
            return Finding(role.subject, str(silence), fix)

    def _offers(self, role: _Role) -> list[str]:
        """The controller's interfaces that are there and that the settings allow."""
        return [way for way in self._ways(role) if way in role.ways]

    def _ways(self, role: _Role) -> list[str]:
        there = {
            "action": self._probe.actions().get(role.action) in role.action_types,
            "topic": self._probe.node.count_subscribers(role.name + _TOPIC),
            "service": (role.action, ["std_srvs/srv/SetBool"])
            in self._probe.node.get_service_names_and_types(),
            "commands": self._probe.node.count_subscribers(role.name + _COMMANDS),
        }
        return [way for way, is_there in there.items() if is_there]

    def _manager_names(self, role: _Role) -> list[str]:
        """Those in the controller's namespace, whatever they are called."""
        services = [name for name, _ in self._probe.node.get_service_names_and_types()]
        managers = [name.removesuffix(_LIST) for name in services if name.endswith(_LIST)]
        return [name for name in managers if _parent(name) == _parent(role.name)]

    def _manager_of(self, role: _Role) -> Manager | None:
        """The one that has loaded the controller. None too, if no manager can be asked."""
        kind = _list_controllers()
        for name in self._manager_names(role) if kind else ():
            if name not in self._managers:
                answer = self._probe.ask(kind, name + _LIST)
                if answer is None:
                    raise TimeoutError(f"{name + _LIST} does not answer.")
                self._managers[name] = Manager(name, answer.controller)
            if self._managers[name].state_of(role.name):
                return self._managers[name]
        return None

    def _not_active(self, role: _Role) -> Finding | None:
        manager = self._manager_of(role)
        return manager.not_active(role.subject, role.setting, role.name) if manager else None

    def _unreachable(self, role: _Role) -> Finding | None:
        offers = self._offers(role)
        if not offers:
            return self._absent(role)
        if offers == ["action"]:
            kind = self._probe.actions().get(role.action, "")
            if _optional("control_msgs.action", kind) is None:
                text = f"{role.action} needs {kind} of control_msgs, which is missing."
                return Finding(role.subject, text, "Install ros-<distribution>-control-msgs.")
        listeners = self._probe.node.get_subscriptions_info_by_topic(role.name + _TOPIC)
        durabilities = {listener.qos_profile.durability for listener in listeners}
        if offers == ["topic"] and durabilities == {DurabilityPolicy.TRANSIENT_LOCAL}:
            text = f"The QoS of {role.name}{_TOPIC} is transient local, which no command matches."
            return Finding(role.subject, text, "Make the controller's subscription volatile.")
        return None

    def _absent(self, role: _Role) -> Finding:
        there = set(self._ways(role))
        if role is self._arm and there.intersection(_MOVING_WAYS):
            text = f"{role.name} does not offer the {role.ways[0]} interface."
            return Finding(role.subject, text, "Set interface to auto.")
        if role.ways == _SWITCHING_WAYS:
            text = f"Nothing offers the SetBool service {role.action} or listens on {role.name}{_COMMANDS}."
            has_fingers = there.intersection(_MOVING_WAYS)
            fix = "For fingers, set gripper_kind to position, with gripper_open and gripper_closed."
            return Finding(role.subject, text, fix if has_fingers else role.start)
        if role is self._gripper and there:
            text = f"{role.name} takes the commands of a tool that is on or off."
            return Finding(role.subject, text, "Set gripper_kind to switch.")
        suitable = [name for name, kind in self._probe.actions().items() if kind in role.action_types]
        own = [name.rpartition("/")[2] for name in suitable if _parent(name) == role.name]
        if own and role is self._gripper:
            text = f"There is no {' or '.join(role.action_types)} action {role.action}."
            return Finding(role.subject, text, f"Set gripper_action to {' or '.join(own)}.")
        others = {_parent(name) for name in suitable}
        if role is self._arm:
            others |= {_parent(topic) for topic in self._probe.subscribed(_TOPIC)}
        active = {name for name in others if not self._is_known_inactive(name)}
        fix = choose(role.setting, sorted(active or others), role.start)
        return Finding(role.subject, f"Nothing takes commands as {role.name}.", fix)

    def _is_known_inactive(self, controller: str) -> bool:
        states = (manager.state_of(controller) for manager in self._managers.values())
        return any(state is not None and state.state != "active" for state in states)

    def _other_joints(self, role: _Role, joints: tuple[str, ...] | None) -> Finding | None:
        if not joints:
            return None
        answer = self._probe.ask(GetParameters, f"{role.name}/get_parameters", names=["joints"])
        moved = list(answer.values[0].string_array_value) if answer and answer.values else []
        if not moved or set(moved) == set(joints):
            return None
        text = f"The joint names differ: {role.name} moves {', '.join(moved)}, the robot {', '.join(joints)}."
        return Finding(role.subject, text, "Choose the arm's controller, or set tool in a robot profile.")

    def _listening(self, role: _Role) -> Finding:
        kind = self._probe.actions().get(role.action)
        ways = " and ".join(f"action ({kind})" if way == "action" else way for way in self._offers(role))
        if self._manager_of(role):
            return Finding(role.subject, f"{role.name} is active, and listens by {ways}.")
        text = f"{role.name} listens by {ways}."
        if self._manager_names(role) and _list_controllers() is None:
            text += " Whether it is active could not be checked: controller_manager_msgs is missing."
            fix = "Install ros-<distribution>-controller-manager-msgs, or see: ros2 control list_controllers"
            return Finding(role.subject, text, fix, is_unchecked=True)
        return Finding(role.subject, f"{text} No controller manager lists it.")


def _arm_role(settings: Settings) -> _Role:
    name = settings.resolve(settings.controller)
    start = "Start one: ros2 run controller_manager spawner joint_trajectory_controller"
    interface = settings.given.get("interface", "auto")
    ways = _MOVING_WAYS if interface == "auto" else (interface,)
    return _Role(
        "Controller", "controller", name, f"{name}/follow_joint_trajectory", _ARM_ACTIONS, start, ways
    )


def _gripper_role(settings: Settings) -> _Role | None:
    if not settings.given.get("gripper_controller"):
        return None
    name = settings.resolve(settings.given["gripper_controller"])
    action = f"{name}/{settings.given.get('gripper_action', 'gripper_cmd')}"
    start = "Start the gripper's driver, or leave gripper_controller empty."
    ways = _MOVING_WAYS + _SWITCHING_WAYS  # until the robot says which
    return _Role("Gripper", "gripper_controller", name, action, _GRIPPER_ACTIONS, start, ways)


def _list_controllers() -> Any:
    return _optional("controller_manager_msgs.srv", "ListControllers")


def _optional(module: str, name: str) -> Any:
    """A message type, or None where it is not installed."""
    try:
        return getattr(importlib.import_module(module), name, None)
    except ImportError:
        return None


def _parent(name: str) -> str:
    return name.rpartition("/")[0]
