import importlib.util
import json
import signal
import sys
import threading
import venv
from pathlib import Path

import pytest
from click.testing import CliRunner

from cml_robot.cli.main import main
from cml_robot.ros.bringup.settings import read_settings
from cml_robot.ros.drivers import doctor

DRIVERS = {
    "good": {"managed": False, "suction": True},
    "renamed": {"prefix": "left_", "late": 90, "state": "inactive", "best_effort_scene": True},
    "other": {"moves": 6},
    "forgetful": {"kept": False},
    "franka": {"gripper": "franka"},
    "parallel": {"gripper": "ParallelGripperCommand"},
    "idle": {"gripper": "GripperCommand", "gripper_state": "inactive"},
}
NAMES = {"controller": "arm_controller", "joint_states": "measured"}
HAND = {
    "gripper_controller": "franka_gripper",
    "gripper_action": "gripper_action",
    "gripper_states": "franka_gripper/joint_states",
}
CAN_ASK_MANAGER = importlib.util.find_spec("controller_manager_msgs") is not None
needs_manager = pytest.mark.skipif(not CAN_ASK_MANAGER, reason="needs controller_manager_msgs")


@pytest.fixture(scope="module")
def driver(start):
    driver = start(sys.executable, str(Path(__file__).with_name("mock_driver.py")), json.dumps(DRIVERS))
    driver.wait_for(lambda: "ready" in driver.output)
    return driver


@pytest.fixture
def findings(driver, start, client, monkeypatch):
    """By subject. ``client`` has confined this process to loopback."""
    from cml_robot.ros.drivers.doctor_graph import check_graph

    def findings(patience=20, **given):
        found = check_graph(read_settings(None, NAMES | given), patience)
        return {finding.subject: finding for finding in found}

    monkeypatch.setenv("ROS_DOMAIN_ID", str(start.domain))
    return findings


@pytest.fixture
def faults(findings):
    """What is wrong, or could not be checked."""

    def faults(patience=20, **given):
        found = findings(patience, **given).values()
        return {finding.subject: f"{finding.text} {finding.fix}" for finding in found if finding.fix}

    return faults


def need_action(kind):
    if not hasattr(pytest.importorskip("control_msgs.action"), kind):
        pytest.skip(f"needs a control_msgs with {kind}")


def test_all_is_well_with_a_good_driver_and_nothing_is_commanded(driver, start):
    names = ["--namespace", "good", "--controller", "arm_controller", "--joint-states", "measured"]
    run = start("cml-robot", "doctor", *names, "--wait", "20")
    assert run.process.wait(120) == 0, run.output
    assert "All is well" in run.output and "7 joints" in run.output
    assert "commanded" not in driver.output
    assert not (run.folder / "store").exists()


def test_names_clocks_qos_and_an_inactive_controller(faults):
    found = faults(namespace="renamed")
    assert set(found) == {"Joint states", "Clocks", "QoS", "Controller"}
    assert (
        "left_lbr_iiwa_joint_1" in found["Joint states"] and "not lbr_iiwa_joint_1" in found["Joint states"]
    )
    assert "behind" in found["Clocks"] and "chrony" in found["Clocks"]
    assert "/renamed/cml/scene best effort" in found["QoS"]
    fix = "set_controller_state arm_controller active -c /renamed/controller_manager"
    assert (fix if CAN_ASK_MANAGER else "could not be checked") in found["Controller"]


def test_a_state_that_cannot_be_asked_for_does_not_pass(findings, monkeypatch):
    monkeypatch.setitem(sys.modules, "controller_manager_msgs.srv", None)
    monkeypatch.setattr("cml_robot.cli.doctor.nodes_pythons", list)
    names = ["--namespace", "parallel", "--controller", "arm_controller", "--joint-states", "measured"]
    result = CliRunner().invoke(main, ["doctor", *names, "--wait", "20"])
    assert result.exit_code == 1
    assert (
        "?     Controller" in result.output and "0 to fix, and 1 that could not be checked" in result.output
    )


@needs_manager
@pytest.mark.parametrize(
    "namespace, given, kind",
    [
        ("franka", HAND, "GripperCommand"),
        ("parallel", {"gripper_controller": "gripper_controller"}, "ParallelGripperCommand"),
    ],
)
def test_a_gripper_is_a_controller_or_a_plain_node_with_either_action(
    driver, findings, namespace, given, kind
):
    need_action(kind)
    found = findings(namespace=namespace, **given)
    assert not [finding for finding in found.values() if finding.fix]
    assert "is active" in found["Controller"].text and f"({kind})" in found["Gripper"].text
    assert "Fingers" in found and "commanded" not in driver.output


@needs_manager
def test_the_arms_interface_does_not_bind_the_gripper(faults):
    need_action("ParallelGripperCommand")
    assert not faults(namespace="parallel", gripper_controller="gripper_controller", interface="topic")


@pytest.mark.parametrize(
    "given, said",
    [
        ({"gripper_controller": "suction"}, "listens by commands"),
        ({"gripper_controller": "valve", "gripper_action": "switch"}, "listens by service"),
        ({"gripper_controller": "suction", "gripper_kind": "position"}, "Set gripper_kind to switch"),
    ],
)
def test_a_tool_that_is_on_or_off(findings, given, said):
    found = findings(namespace="good", **given)["Gripper"]
    assert said in (found.fix or found.text)


@needs_manager
def test_an_inactive_gripper_controller_and_silent_fingers(faults):
    found = faults(2, namespace="idle", gripper_controller="gripper_controller", gripper_states="nothing")
    assert set(found) == {"Gripper", "Fingers"}
    assert "set_controller_state gripper_controller active" in found["Gripper"]
    assert "No joint states arrive on /idle/nothing" in found["Fingers"]


def test_frankas_hand_without_its_action_or_its_topic(faults):
    found = faults(2, namespace="franka", gripper_controller="franka_gripper")
    assert "left_finger_joint" in found["Fingers"] and "Set gripper_states" in found["Fingers"]
    assert "/franka/franka_gripper/joint_states" in found["Fingers"]
    has_actions = importlib.util.find_spec("control_msgs")
    assert ("Set gripper_action to gripper_action" if has_actions else "Nothing takes") in found["Gripper"]


def test_a_controller_of_other_joints_is_found_even_if_discovery_is_slow(driver, faults):
    found = faults(namespace="other")
    assert list(found) == ["Controller"] and "joint names differ" in found["Controller"]

    driver.process.send_signal(signal.SIGSTOP)
    thaw = threading.Timer(1.5, driver.process.send_signal, [signal.SIGCONT])
    thaw.start()
    found_late = faults(0.1, namespace="other")
    thaw.join()
    assert found_late == found


def test_wrong_names_are_answered_with_those_that_exist(faults):
    wrong = {"controller": "nobody", "joint_states": "nothing", "use_sim_time": True}
    found = faults(2, namespace="forgetful", **wrong)
    assert "QoS" in found["Robot"]
    assert "Nothing publishes /forgetful/nothing" in found["Joint states"]
    assert "/forgetful/measured" in found["Joint states"]
    assert "/forgetful/arm_controller" in found["Controller"]
    assert "/clock is silent" in found["Clocks"]


def test_the_python_of_a_colcon_build_lacks_the_packages(tmp_path, monkeypatch):
    venv.create(tmp_path / "bare", symlinks=True)
    python = str(tmp_path / "bare/bin/python")
    script = tmp_path / "lib/cml_robot/cml_executor"
    script.parent.mkdir(parents=True)
    script.write_text(f"#!{python}\n")
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(tmp_path))
    for name in ("VIRTUAL_ENV", "PYTHONPATH"):
        monkeypatch.delenv(name, raising=False)
    assert doctor.nodes_pythons() == [sys.executable, python]
    fixes = " ".join(finding.fix for finding in doctor.check_python(python))
    assert all(f"{python} -m pip install {name}" in fixes for name in ("torch", "scipy", "numba"))
    assert "Source your ROS 2" in fixes


def test_without_ros_or_a_python_it_still_reports(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "rclpy", None)
    monkeypatch.delitem(sys.modules, "cml_robot.ros.drivers.doctor_graph", raising=False)
    result = CliRunner().invoke(main, ["doctor", "--python", str(tmp_path / "none")])
    assert result.exit_code == 1
    assert (
        "cannot be used" in result.output and "not checked" in result.output and "2 to fix" in result.output
    )
