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
    "good": {},
    "renamed": {"prefix": "left_", "late": 90, "state": "inactive", "best_effort_scene": True},
    "other": {"moves": 6},
    "forgetful": {"kept": False},
}
NAMES = {"controller": "arm_controller", "joint_states": "measured"}


@pytest.fixture(scope="module")
def driver(start):
    driver = start(sys.executable, str(Path(__file__).with_name("mock_driver.py")), json.dumps(DRIVERS))
    driver.wait_for(lambda: "ready" in driver.output)
    return driver


@pytest.fixture
def faults(driver, start, client, monkeypatch):
    """What is wrong, by subject. ``client`` has confined this process to loopback."""
    from cml_robot.ros.drivers.doctor_graph import check_graph

    def faults(patience=20, **given):
        findings = check_graph(read_settings(None, NAMES | given), patience)
        return {finding.subject: f"{finding.text} {finding.fix}" for finding in findings if finding.fix}

    monkeypatch.setenv("ROS_DOMAIN_ID", str(start.domain))
    return faults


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
    assert "set_controller_state arm_controller active" in found["Controller"]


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
