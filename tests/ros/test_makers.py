"""A pick-and-place with the shipped settings and the makers' descriptions, by commands alone.

CML_ROBOT_DESCRIPTIONS names a folder with ``fr3.urdf`` (franka_description, with the hand), ``ur5e_robotiq.urdf``
(ur_description with robotiq_description's 2F-85 on tool0), and the packages of their meshes under ``share/``.
"""

import contextlib
import copy
import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
import yaml

pytest.importorskip("rclpy")

from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import JointState

from cml_robot.demo.pick import PickLayout, pick_demonstration
from cml_robot.ros.bringup.settings import read_settings
from cml_robot.ros.runtime.robot_description import described_robot
from tests.ros import ros2_control
from tests.ros.cell import start_mock_arm
from tests.ros.mock_hands import FrankaHand, ParallelGripper
from tests.ros.workspace import colcon_build

CHECKOUT = Path(__file__).parents[2]
DESCRIPTIONS = os.environ.get("CML_ROBOT_DESCRIPTIONS", "")
pytestmark = [
    pytest.mark.skipif(not DESCRIPTIONS, reason="set CML_ROBOT_DESCRIPTIONS to the makers' descriptions"),
    pytest.mark.skipif(not (shutil.which("colcon") and shutil.which("ros2")), reason="needs colcon and ros2"),
]
both_drivers = pytest.mark.parametrize(
    "driver", ["stand-in", pytest.param("ros2_control", marks=ros2_control.needs_ros2_control)]
)
KNUCKLE = "robotiq_85_left_knuckle_joint"
KNUCKLE_ON_THE_BLOCK = 0.53  # rad, at which the pads are 30 mm apart


@pytest.fixture(scope="module")
def workspace(start, tmp_path_factory):
    pytest.importorskip("control_msgs")
    folder = tmp_path_factory.mktemp("workspace")
    colcon_build(folder)
    return folder


class Site:
    """A maker's arm, the user's files and the user's shell. What is put on ``ending`` ends with the test."""

    def __init__(self, start, client, workspace, folder, ending):
        self.client, self.folder, self.ending = client, folder, ending
        self._start, self._workspace = start, workspace

    def prepare(self, settings, urdf, home):
        """Write a take, and a task in which the objects have moved and a divider stands between them."""
        self.settings = settings
        self.urdf = Path(DESCRIPTIONS, urdf).read_text()
        robot, _ = described_robot(self.urdf, read_settings(settings).robot, "/urdf", self.folder / "robots")
        self.robot = copy.copy(robot)
        self.robot.home = np.array(home)
        self.home = dict(zip(robot.joint_names, home))
        take = pick_demonstration(self.robot, PickLayout(), np.random.default_rng(0))
        closing, opening = take.gripper
        is_closed = (closing.at <= take.times) & (take.times < opening.at)
        header = ",".join(["time", *take.joint_names, "gripper_closed"])
        rows = np.c_[take.times, take.positions, is_closed]
        np.savetxt(self.folder / "take.csv", rows, delimiter=",", header=header, comments="")
        self.task = yaml.safe_load((CHECKOUT / "sim/tasks/pick.yaml").read_text())
        del self.task["robot"]
        (self.folder / "task.yaml").write_text(yaml.safe_dump(self.task | {"demonstrations": ["take.csv"]}))

    def start_arm(self, driver, controller, states, ranges=None, others=None):
        """``ranges`` and ``others`` are of further joints and controllers of ros2_control."""
        if driver == "ros2_control":
            positions = self.home | dict.fromkeys(ranges or (), 0.0)
            self.urdf = ros2_control.with_mock_hardware(self.urdf, positions, ranges)
        description = ros2_control.publish_description(self.client, self.urdf)
        self.ending.callback(self.client.node.destroy_publisher, description)
        if driver == "ros2_control":
            controllers = {controller: ros2_control.arm_controller(self.home), **(others or {})}
            arm = ros2_control.Manager(self._start, self.client, self.folder, controllers, states)
        else:
            arm = start_mock_arm(self._start, self.home, self.home.values(), controller, states)
        self.ending.callback(arm.end)
        self.states = self.client.collect(JointState, states, qos_profile_sensor_data)
        self.client.wait_for(lambda: self.states)

    def shell(self, command):
        script = f". {self._workspace}/install/local_setup.sh && exec {command}"
        return self._start("bash", "-c", script)

    def succeeds(self, command):
        started = self.shell(f"ros2 run cml_robot {command}")
        self.client.wait_for(lambda: started.process.poll() is not None, 300)
        assert started.process.returncode == 0, started.output
        return started.output

    def pick_and_place(self):
        self.client.forget_events()
        assert "All is well" in self.succeeds(f"cml-robot doctor --settings {self.settings} --wait 20")
        # Only the pace differs from the shipped settings, and the patience with a busy machine.
        changes = "speed:=0.5 state_timeout:=1.5 budget:=60"
        nodes = self.shell(f"ros2 launch cml_robot robot.launch.py settings:={self.settings} {changes}")
        self.ending.callback(nodes.process.wait, 30)
        self.ending.callback(os.killpg, nodes.process.pid, signal.SIGINT)
        self.client.wait_for(
            lambda: nodes.output.count("]: ready") == 5 or nodes.process.poll() is not None, 900
        )
        assert nodes.process.poll() is None, nodes.output
        assert "Running: done" in self.succeeds(f"cml-robot run --enable {self.folder}/task.yaml")
        assert "Traceback" not in nodes.output, nodes.output
        assert [event["closes"] for event in self.client.events("gripper_event")] == [True, False]

        measured = [dict(zip(state.name, state.position)) for state in self.states]
        path = [[each[name] for name in self.home] for each in measured if set(self.home) <= set(each)]
        tool = self.robot.tool_pose(np.array(path))[:, :3, 3]
        low = tool[tool[:, 2] < 0.15, :2]
        for thing in self.task["objects"]:
            assert np.linalg.norm(low - thing["position"][:2], axis=1).min() < 0.005


@pytest.fixture
def site(start, client, workspace, tmp_path, monkeypatch):
    monkeypatch.setenv("AMENT_PREFIX_PATH", DESCRIPTIONS, prepend=os.pathsep)
    with contextlib.ExitStack() as ending:
        yield Site(start, client, workspace, tmp_path, ending)


@both_drivers
def test_an_fr3_picks_and_places(site, client, driver):
    site.prepare("franka", "fr3.urdf", [0.0, -0.785, 0.0, -2.356, 0.0, 1.571, 0.785])
    site.start_arm(driver, "fr3_arm_controller", "/franka/joint_states")
    hand = FrankaHand(client, ["fr3_finger_joint1", "fr3_finger_joint2"])
    site.ending.callback(hand.destroy)
    hand.stop = 0.015
    site.pick_and_place()
    assert [command.position for command in hand.commands] == pytest.approx([0.015, 0.039], abs=0.0015)


@both_drivers
def test_a_ur5e_with_a_robotiq_gripper_picks_and_places(site, client, driver):
    site.prepare("ur-robotiq", "ur5e_robotiq.urdf", [0.0, -1.571, 1.571, -1.571, -1.571, 0.0])
    # As ros2_robotiq_gripper's robotiq_controllers.yaml has them.
    parameters = {"joint": KNUCKLE, "allow_stalling": True, "stall_timeout": 0.05, "goal_tolerance": 0.02}
    gripper = {"robotiq_gripper_controller": (ros2_control.GRIPPER_TYPE, parameters)}
    ranges = {KNUCKLE: (0.0, KNUCKLE_ON_THE_BLOCK)}
    site.start_arm(driver, "scaled_joint_trajectory_controller", "/joint_states", ranges, gripper)
    if driver == "stand-in":
        hand = ParallelGripper(client, KNUCKLE, "/robotiq_gripper_controller", "/joint_states", 0.0, 0.7929)
        site.ending.callback(hand.destroy)
        hand.stop = KNUCKLE_ON_THE_BLOCK
    site.pick_and_place()
    knuckle = [state.position[state.name.index(KNUCKLE)] for state in site.states if KNUCKLE in state.name]
    assert (max(knuckle), knuckle[-1]) == pytest.approx((KNUCKLE_ON_THE_BLOCK, 0.0), abs=0.01)
