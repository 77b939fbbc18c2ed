"""Every setting. An entry here is a key of the settings file, a launch argument and an option of `cml-robot up`.

A node's parameter has the entry of its name. Defaults are the nodes' own, so none stands here.
"""

# An entry is a line, however long.
# ruff: noqa: E501

from __future__ import annotations

from typing import NamedTuple

from cml_robot.ros.bringup.setting_kinds import (
    Choice,
    Count,
    File,
    Kind,
    Namespace,
    Number,
    RosName,
    Selection,
    Switch,
    Text,
    Words,
    Yaml,
)

NODES = ("executor", "adaptation", "fitter", "learner", "viewer")  # in the order of stopping


class Setting(NamedTuple):
    """One entry.

    Attributes:
        nodes: Those that declare a parameter of this name; none if the launcher itself applies it.
        needs_driver: It means nothing with the simulator.
    """

    name: str
    nodes: tuple[str, ...]
    kind: Kind
    meaning: str
    needs_driver: bool = False

    @property
    def needs_simulator(self) -> bool:
        return self.nodes == SIMULATOR


LAUNCHER: tuple[str, ...] = ()
EXECUTOR = ("executor",)
ADAPTATION = ("adaptation",)
FITTER = ("fitter",)
LEARNER = ("learner",)
SIMULATOR = ("simulator",)
EVERY_NODE = NODES + SIMULATOR

POSITIVE = Number(above=0)
ZERO_OR_MORE = Number(at_least=0)
NAME_OR_NONE = RosName(may_be_empty=True)

# fmt: off
SECTIONS: dict[str, tuple[Setting, ...]] = {
    "Nodes": (
        Setting("robot", EVERY_NODE, Text(), "A shipped profile, a profile file or a URDF; by default the driver's URDF, or the simulated Panda."),
        Setting("nodes", LAUNCHER, Selection(*NODES), f"The nodes to run here, with commas: {', '.join(NODES)}."),
        Setting("learner_namespace", ADAPTATION + FITTER, Namespace(), "Namespace of a learner that several robots share."),
    ),
    "Driver": (
        Setting("namespace", LAUNCHER, Namespace(), "Namespace of the nodes, and of every name without a leading slash.", needs_driver=True),
        Setting("controller", EXECUTOR + SIMULATOR, RosName(), "The joint trajectory controller."),
        Setting("interface", EXECUTOR, Choice("auto", "action", "topic"), "How to command it: auto, action or topic."),
        Setting("joint_states", LAUNCHER, RosName(), "Topic of the measured joint states.", needs_driver=True),
        Setting("state_timeout", EXECUTOR + ADAPTATION, Number(above=0, at_most=10), "Seconds after which a joint's state is stale."),
        Setting("robot_description", LAUNCHER, RosName(), "Topic of the driver's URDF.", needs_driver=True),
        Setting("description_timeout", NODES, POSITIVE, "Seconds to wait for that URDF.", needs_driver=True),
        Setting("use_sim_time", NODES, Switch(), "Follow /clock, as with Gazebo.", needs_driver=True),
    ),
    "Motion": (
        Setting("speed", EXECUTOR, Number(at_least=0.01, at_most=1), "Share of the planned speed, from 0.01 to 1."),
        Setting("max_deviation", EXECUTOR, POSITIVE, "Distance off the path that stops a joint, rad or m."),
        Setting("arrival_tolerance", EXECUTOR, POSITIVE, "Distance from the end at which a joint has arrived, rad."),
        Setting("replan", EXECUTOR, Switch(), "Go round what gets in the way, instead of stopping."),
        Setting("replan_wait", EXECUTOR, ZERO_OR_MORE, "Seconds for which a stopped arm waits for a way."),
    ),
    "Gripper": (
        Setting("gripper_controller", EXECUTOR + SIMULATOR, NAME_OR_NONE, "The gripper's controller or node, if there is one."),
        Setting("gripper_action", EXECUTOR, RosName(), "The name of its action.", needs_driver=True),
        Setting("gripper_states", EXECUTOR + FITTER, NAME_OR_NONE, "A second topic of joint states, with the fingers.", needs_driver=True),
        Setting("gripper_kind", EXECUTOR, Choice("auto", "position", "width", "switch"), "auto, position, width or switch."),
        Setting("gripper_joint", EXECUTOR, Text(), "The joint to command."),
        Setting("gripper_open", EXECUTOR, Number(), "Position of the open gripper, m or rad."),
        Setting("gripper_closed", EXECUTOR, Number(), "Position of the closed gripper, m or rad."),
        Setting("gripper_effort", EXECUTOR, Number(), "The effort to command, N."),
        Setting("gripper_settle", EXECUTOR, ZERO_OR_MORE, "Seconds for the gripper to settle."),
        Setting("require_grasp", EXECUTOR, Switch(), "A gripper that closes on air fails the run."),
    ),
    "Scene": (
        Setting("frames", EXECUTOR + ADAPTATION, Yaml(), "Fixed frames: {NAME: {parent, position, orientation}}."),
        Setting("planning_scene", EXECUTOR, NAME_OR_NONE, "MoveIt's topic to take obstacles from, such as monitored_planning_scene."),
        Setting("scene_timeout", EXECUTOR, POSITIVE, "Seconds for which the arm goes on in a scene that is not yet proved."),
        Setting("object_timeout", EXECUTOR, POSITIVE, "The same for a report of objects, or a cloud."),
        Setting("object_tolerance", EXECUTOR, ZERO_OR_MORE, "Metres within which an object counts as unmoved."),
    ),
    "Cameras": (
        Setting("cameras", EXECUTOR, Words(), "Frames of the cameras whose clouds must arrive, with commas."),
        Setting("camera_timeout", EXECUTOR, POSITIVE, "Seconds after which a silent camera is a fault."),
        Setting("cloud_resolution", EXECUTOR, POSITIVE, "Size of the cells to which a cloud is thinned, m."),
        Setting("cloud_margin", EXECUTOR, ZERO_OR_MORE, "Metres from the arm and from objects within which points are theirs."),
        Setting("cloud_min_neighbours", EXECUTOR, Count(at_least=1), "A cell that holds fewer points with its neighbours is a stray."),
        Setting("cloud_min_range", EXECUTOR, ZERO_OR_MORE, "Metres from a camera within which points are dropped."),
    ),
    "Skills": (
        Setting("skill", FITTER, Text(), "The skill that is taught and planned."),
        Setting("max_messages", FITTER, Count(at_least=1), "Joint states in one recording, at most."),
        Setting("use_prior", ADAPTATION, Switch(), "Adapt from the skill's prior, if it has one."),
        Setting("budget", ADAPTATION, POSITIVE, "Seconds to search for a clear motion."),
        Setting("initial_prior", LEARNER, File(), "The prior that a skill without one starts from."),
        Setting("steps", LEARNER, Count(at_least=0), "Meta-gradient steps after each task; 0 for the default."),
    ),
    "Simulator": (
        Setting("gui", SIMULATOR, Switch(), "Open PyBullet's window; by default if there is a display."),
        Setting("rate", SIMULATOR, POSITIVE, "Joint states a second."),
        Setting("camera", SIMULATOR, Yaml(), "A depth camera: {position, look_at}."),
        Setting("lag", SIMULATOR, ZERO_OR_MORE, "Time constant with which the arm follows its commands, s."),
        Setting("speed_scaling", SIMULATOR, ZERO_OR_MORE, "Rate of the controller's clock, like a pendant's slider."),
        Setting("noise", SIMULATOR, ZERO_OR_MORE, "Standard deviation of the reported positions, rad or m."),
        Setting("dropout", SIMULATOR, Switch(), "Publish no joint states."),
    ),
}
# fmt: on

SETTINGS = {setting.name: setting for section in SECTIONS.values() for setting in section}
