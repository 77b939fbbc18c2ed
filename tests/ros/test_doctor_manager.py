from types import SimpleNamespace

import pytest

from cml_robot.ros.drivers.doctor_manager import Manager

PLAIN = "joint_trajectory_controller/JointTrajectoryController"
SCALED = "ur_controllers/ScaledJointTrajectoryController"
VELOCITY = "velocity_controllers/JointGroupVelocityController"


def controller(name, state, kind=PLAIN, interface="elbow/position"):
    return SimpleNamespace(
        name=name,
        state=state,
        type=kind,
        required_command_interfaces=[interface],
        claimed_interfaces=[interface] if state == "active" else [],
    )


@pytest.mark.parametrize(
    "state, other, fix",
    [
        ("inactive", controller("spare", "inactive"), "Run: ros2 control set_controller_state arm active"),
        ("inactive", controller("hand", "active", interface="finger/position"), "state arm active"),
        ("inactive", controller("scaled", "active", SCALED), "--deactivate scaled --activate arm"),
        ("unconfigured", controller("spare", "inactive"), "set_controller_state arm inactive"),
        ("finalized", controller("spare", "inactive"), "restart the driver."),
    ],
)
def test_each_state_has_a_fix_that_the_manager_would_accept(state, other, fix):
    manager = Manager("/controller_manager", [other, controller("arm", state)])
    finding = manager.not_active("Controller", "controller", "/arm")
    assert finding.text == f"/arm is {state}." and finding.fix.endswith(fix)


def test_an_active_controller_is_offered_instead_only_if_it_is_of_the_same_kind():
    def fix(other):
        manager = Manager("/cell/controller_manager", [other, controller("arm", "inactive")])
        return manager.not_active("Controller", "controller", "/cell/arm").fix

    assert fix(controller("scaled", "active", SCALED)).startswith("Set controller to scaled")
    assert fix(controller("jog", "active", VELOCITY, "elbow/velocity")) == (
        "Run: ros2 control switch_controllers --deactivate jog --activate arm -c /cell/controller_manager"
    )


def test_an_active_controller_or_another_managers_is_no_fault():
    manager = Manager("/controller_manager", [controller("arm", "active"), controller("spare", "inactive")])
    assert manager.not_active("Controller", "controller", "/arm") is None
    assert manager.not_active("Controller", "controller", "/cell/spare") is None
