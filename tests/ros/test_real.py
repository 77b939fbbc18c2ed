import os
import shutil
import signal
import sys
from pathlib import Path

import pytest
import yaml

from cml_robot.errors import InputError
from cml_robot.robot.robot import Robot
from cml_robot.ros.bringup.graph import real_graph
from cml_robot.ros.bringup.settings import read_settings
from cml_robot.ros.runtime import names
from cml_robot.ros.runtime.robot_description import described_robot, overlay_of
from cml_robot.util.assets import asset_path
from tests.ros.workspace import colcon_build

SETTINGS = """
version: 1
robot: tool.yaml
namespace: cell
controller: arm_controller
joint_states: measured
frames: {table: {position: [0.5, 0, 0]}}
"""


@pytest.fixture(scope="module")
def driver(start):
    return start(sys.executable, str(Path(__file__).with_name("mock_driver.py")), '{"cell": {}}')


@pytest.fixture
def cell(tmp_path):
    (tmp_path / "cell.yaml").write_text(SETTINGS)
    (tmp_path / "tool.yaml").write_text("tool: lbr_iiwa_link_7\n")
    return tmp_path


def test_the_real_graph_has_no_simulator_and_keeps_the_users_network(monkeypatch):
    monkeypatch.setenv("ROS_STATIC_PEERS", "localhost")
    monkeypatch.delenv("ROS_AUTOMATIC_DISCOVERY_RANGE", raising=False)
    graph = real_graph(read_settings("ur", {"use_sim_time": "True"}))
    nodes = {node.name: node.parameters for node in graph.nodes}
    assert list(nodes) == ["executor", "adaptation", "fitter", "learner", "viewer"]
    assert nodes["executor"]["simulated"] is False
    assert nodes["executor"]["controller"] == "scaled_joint_trajectory_controller"
    assert all(parameters["use_sim_time"] is True for parameters in nodes.values())
    assert graph.environment["ROS_STATIC_PEERS"] == "localhost"
    assert "ROS_AUTOMATIC_DISCOVERY_RANGE" not in graph.environment


def test_a_learner_elsewhere_is_not_also_run_here():
    assert read_settings(None, {"nodes": "learner"}).nodes == ("learner",)
    assert "learner" not in read_settings("lbr", {"learner_namespace": "/"}).nodes
    assert "learner" in read_settings("lbr", {"learner_namespace": "lbr"}).nodes


@pytest.mark.parametrize("name", ["franka", "ur", "ur-robotiq"])
def test_the_examples_name_a_tool_for_the_drivers_urdf(name):
    assert overlay_of(read_settings(name).robot)["tool"]


@pytest.mark.parametrize("tool", ["link_ee", "lbr_link_ee"])
def test_the_lbr_example_finds_the_tool_on_each_branch_of_the_driver(tmp_path, tool):
    urdf = Robot.load(asset_path("sim/robots/iiwa.yaml")).urdf.read_text()
    flange = (
        f'<link name="{tool}"/><joint name="joint_ee" type="fixed">'
        f'<parent link="lbr_iiwa_link_7"/><child link="{tool}"/></joint></robot>'
    )
    robot, _ = described_robot(
        urdf.replace("</robot>", flange), read_settings("lbr").robot, "/urdf", tmp_path
    )
    assert robot.tool_link == tool


def test_the_rviz_file_follows_a_namespace():
    displays = yaml.safe_load(asset_path("sim/cml_robot.rviz").read_text())["Visualization Manager"][
        "Displays"
    ]
    topics = {
        value["Value"] for display in displays for key, value in display.items() if key.endswith("Topic")
    }
    assert topics == {"robot_description", names.MARKERS}


@pytest.mark.parametrize(
    "text, complaint",
    [
        ("controler: a", "did you mean 'controller'"),
        ("controller: ''", "controller: '' is not a ROS name"),
        ("namespace: 2nd arm", "not a ROS name"),
        ("speed: 10", "speed must be"),
        ("speed: .nan", "speed must be"),
        ("speed: true", "speed must be"),
        ("interface: both", "auto, action or topic"),
        ("use_sim_time: 2", "true or false"),
        ("nodes: [simulator]", "no node 'simulator'"),
        ("nodes: []", "at least one"),
        ("version: 2", "version 1"),
        ("[1]", "expected keys"),
    ],
)
def test_bad_settings_are_refused_by_file_and_field(tmp_path, text, complaint):
    (tmp_path / "cell.yaml").write_text(text)
    with pytest.raises(InputError, match=f"cell.yaml.*{complaint}"):
        read_settings(str(tmp_path / "cell.yaml"))


def test_a_profile_lies_over_the_urdf_under_a_name_that_outlives_changes(tmp_path):
    urdf = Robot.load(asset_path("sim/robots/iiwa.yaml")).urdf.read_text()
    (tmp_path / "slow.yaml").write_text("joint_limits: {lbr_iiwa_joint_1: {max_velocity: 0.2}}")
    profile = tmp_path / "mine.yaml"
    profile.write_text("tool: lbr_iiwa_link_7\nheld_joints: {lbr_iiwa_joint_7: 0.5}\njoint_limits: slow.yaml")
    robot, name = described_robot(urdf, str(profile), "/urdf", tmp_path / "kept")
    assert len(robot.joint_names) == 6 and robot.limits.velocity[0] == 0.2
    assert Robot.load(name).fingerprint == robot.fingerprint
    assert described_robot(urdf + "<!-- new address -->", str(profile), "/urdf", tmp_path / "kept")[1] == name
    with pytest.raises(InputError, match="/urdf: not valid XML"):
        described_robot("<robot", "", "/urdf", tmp_path)


def check_running(run, client, driver, count):
    run.wait_for(lambda: run.output.count("]: ready") == count)
    client.wait_for(lambda: client.node.count_publishers("/cell/cml/events") == count)
    client.wait_for(lambda: client.node.count_subscribers("/cell/measured"))
    assert not client.call("/cell/cml/execute").success
    os.killpg(run.process.pid, signal.SIGINT)
    assert run.process.wait(20) == 0
    assert not run.nodes() and "Traceback" not in run.output and "commanded" not in driver.output
    assert Robot.load(run.folder / "store/robots/lbr_iiwa-tool.yaml").tool_link == "lbr_iiwa_link_7"


def test_up_real_takes_its_robot_and_names_from_the_driver(start, client, driver, cell):
    run = start("cml-robot", "up", "--real", "--settings", "cell.yaml", "--nodes", "executor", folder=cell)
    check_running(run, client, driver, 1)


def test_a_node_that_waits_for_the_urdf_ends_when_told(start):
    run = start(sys.executable, "-m", "cml_robot.ros.nodes.executor", "--ros-args", "-p", 'robot:=""')
    run.wait_for(lambda: "waiting for the robot's URDF on /robot_description" in run.output)
    run.process.terminate()
    assert run.process.wait(10) == 0 and "Traceback" not in run.output


@pytest.mark.skipif(not (shutil.which("colcon") and shutil.which("ros2")), reason="needs colcon and ros2")
def test_the_launch_file_runs_after_colcon_build(start, client, driver, cell):
    colcon_build(cell)
    script = ". install/local_setup.sh && exec ros2 launch cml_robot robot.launch.py settings:=cell.yaml"
    check_running(start("bash", "-c", script, folder=cell), client, driver, 5)
