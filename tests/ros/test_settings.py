"""Every parameter of every node can be set, in a file, by `cml-robot up` and by `ros2 launch`."""

import importlib.util
import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from cml_robot.cli import nodes as commands
from cml_robot.cli.main import main
from cml_robot.cli.setting_options import flag
from cml_robot.errors import InputError
from cml_robot.ros.bringup import setting_kinds as kinds
from cml_robot.ros.bringup.graph import demo_graph, real_graph, simulated_graph
from cml_robot.ros.bringup.launch_arguments import is_launched_directly, refuse_unknown
from cml_robot.ros.bringup.setting_table import NODES, SETTINGS
from cml_robot.ros.bringup.settings import read_settings

HERE = Path(__file__).parent
CHECKOUT = HERE.parents[1]
LAUNCH_FILE = str(CHECKOUT / "launch/robot.launch.py")
RCLPYS_OWN = {"start_type_description_service"}
# Values as they are typed. Numbers are integers, which a node takes for a float only if they are converted.
BY_KIND = {
    kinds.Number: "1",
    kinds.Count: "2",
    kinds.Switch: "true",
    kinds.Text: "123",
    kinds.Words: "left,right",
    kinds.RosName: "some_name",
    kinds.Namespace: "cell",
}
BY_NAME = {
    "nodes": ",".join(NODES),
    "robot_description": "robot_description",
    "description_timeout": "200",
    "interface": "topic",
    "arrival_tolerance": "1e-5",
    "gripper_kind": "position",
    "gripper_closed": "-1",
    "frames": "{table: {position: [0.5, 0, 0]}}",
    "planning_scene": "",  # any other needs moveit_msgs
    "cloud_resolution": "0.02",
    "cloud_margin": "0",
    "initial_prior": "",
    "gui": "false",
    "camera": "{position: [1.2, 0, 0.9], look_at: [0.4, 0, 0.3]}",
}
# Prints the nodes' arguments in place of starting them.
ROS2 = """
import json, sys
from ros2cli.cli import main
from cml_robot.ros.bringup import launch_actions
launch_actions.Node = lambda arguments, **_: launch_actions.OpaqueFunction(
    function=lambda _: print("NODE", json.dumps(arguments[1:]))
)
sys.exit(main())
"""
INCLUDING = f"""
from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription, LogInfo
from launch.substitutions import LaunchConfiguration

def generate_launch_description():
    return LaunchDescription([
        IncludeLaunchDescription({LAUNCH_FILE!r}, launch_arguments=[("settings", "ur"), ("nodes", "executor")]),
        DeclareLaunchArgument("rate", default_value="mine"),
        LogInfo(msg=["rate is ", LaunchConfiguration("rate")]),
    ])
"""
needs_launch = pytest.mark.skipif(not importlib.util.find_spec("ros2launch"), reason="needs ros2 launch")


def everything(real):
    """A value for each setting that has a meaning with a driver, or with the simulator."""
    typed = {"robot": "" if real else "panda"}
    for name, setting in SETTINGS.items():
        if name not in typed and not (setting.needs_simulator if real else setting.needs_driver):
            typed[name] = BY_NAME[name] if name in BY_NAME else BY_KIND[type(setting.kind)]
    return typed


def graph_of_everything(real):
    settings = read_settings(None, everything(real))
    return real_graph(settings) if real else simulated_graph(settings)


@pytest.fixture
def up(monkeypatch):
    """Run `cml-robot up` as far as its launch, and return the nodes."""

    def up(*arguments):
        graphs = []
        monkeypatch.setattr(commands, "launch", graphs.append)
        result = CliRunner().invoke(main, ["up", *arguments], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return graphs[0].nodes

    return up


@pytest.fixture
def ros2_launch(tmp_path, monkeypatch):
    """Run `ros2 launch`, and return its result and the arguments of the nodes."""
    monkeypatch.setenv("ROS_LOG_DIR", str(tmp_path))

    def ros2_launch(*arguments):
        command = [sys.executable, "-c", ROS2, "launch", *arguments]
        run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
        lines = [line.removeprefix("NODE") for line in run.stdout.splitlines() if line.startswith("NODE")]
        return run, [json.loads(line) for line in lines]

    return ros2_launch


def test_the_nodes_declare_just_the_parameters_that_can_be_set(start, tmp_path):
    """If this fails for a new parameter, give it an entry in setting_table.py."""
    start(sys.executable, str(HERE / "mock_driver.py"), '{"cell": {}}')
    with demo_graph(out=str(tmp_path / "report"), seed=3) as demo:
        director = demo.nodes[0]
    simulator = graph_of_everything(real=False).nodes[-1]
    specs = [*graph_of_everything(real=True).nodes, simulator, director]
    asked = json.dumps([(spec.name, spec.ros_arguments) for spec in specs])
    run = start(sys.executable, str(HERE / "declared_parameters.py"), asked, str(tmp_path / "found.json"))
    assert run.process.wait(240) == 0, run.output
    for spec, declared in zip(specs, json.loads((tmp_path / "found.json").read_text()), strict=True):
        unset = RCLPYS_OWN if spec.name in NODES else RCLPYS_OWN | {"use_sim_time"}  # nothing gives a /clock
        present = {name: value for name, value in declared.items() if name not in unset}
        assert present == spec.parameters, spec.name


@pytest.mark.parametrize("real", [True, False])
def test_options_and_a_file_reach_the_nodes(up, tmp_path, real):
    typed = everything(real)
    mode = ["--real"] if real else []
    expected = graph_of_everything(real).nodes
    assert up(*mode, *(f"{flag(name)}={value}" for name, value in typed.items())) == expected
    (tmp_path / "all.yaml").write_text(yaml.safe_dump(typed))
    assert up(*mode, "--settings", str(tmp_path / "all.yaml")) == expected


def test_what_is_not_given_is_left_to_the_nodes(up):
    assert {name for node in up("--real") for name in node.parameters} == {"robot", "simulated"}
    assert {name for node in up() for name in node.parameters} == {
        "robot",
        "simulated",
        "state_timeout",
        "gui",
    }


def test_a_file_takes_numbers_lists_and_paths_and_arguments_override_it(tmp_path):
    (tmp_path / "cell.yaml").write_text("budget: 3\ncameras: [a, b]\ninitial_prior: my.prior\nreplan: true")
    given = read_settings(str(tmp_path / "cell.yaml"), {"replan": "False", "budget": None}).given
    assert given == {
        "budget": 3,
        "cameras": "a,b",
        "initial_prior": str(tmp_path / "my.prior"),
        "replan": False,
    }
    assert isinstance(given["budget"], float)


@pytest.mark.parametrize(
    "arguments, complaint",
    [
        ("--joint-states measured", "--joint-states needs --real"),
        ("--settings lbr", "'namespace' in lbr needs --real"),
        ("--settings ur", "'robot' in ur, a profile without a URDF, needs --real"),
        ("--real --lag 0.1", "lag is a setting of the simulator"),
        ("--arrival-tolerance 0", "arrival_tolerance must be a number above 0, not '0'"),
        ("--gripper-settle -1", "gripper_settle must be a number of at least 0"),
        ("--gripper-open inf", "gripper_open must be a number, not 'inf'"),
        ("--gripper-kind suction", "auto, position, width or switch"),
        ("--steps 1.5", "steps must be a whole number"),
        ("--frames [table]", "frames must be a mapping"),
        ("--camera {", "camera"),
    ],
)
def test_up_refuses_before_it_starts_anything(monkeypatch, arguments, complaint):
    monkeypatch.setattr(commands, "launch", lambda _: 0)
    result = CliRunner().invoke(main, ["up", *arguments.split()])
    assert result.exit_code == 2 and complaint in result.output


def test_the_help_names_every_setting_on_one_page_and_can_explain_them():
    short = CliRunner().invoke(main, ["up", "--help"]).output
    assert len(short.splitlines()) < 50
    assert set(map(flag, SETTINGS)) <= set(short.split())
    explained = " ".join(CliRunner().invoke(main, ["up", "--help-all"]).output.split())
    assert "--budget NUMBER Seconds to search" in explained


def test_every_setting_is_documented():
    guides = "".join(page.read_text(encoding="utf-8") for page in (CHECKOUT / "docs").rglob("*.md"))
    assert [name for name in SETTINGS if f"`{name}`" not in guides] == []


@pytest.mark.parametrize(
    "words, is_ours",
    [
        (["cml_robot", "robot.launch.py", "speed:=1"], True),
        (["-d", "cml_robot", "--launch-prefix", "gdb -ex run", "robot.launch.py"], True),
        ([LAUNCH_FILE, "speed:=1"], True),
        (["my_cell", "robot.launch.py"], False),
        (["my_cell/robot.launch.py"], False),
        (["cml_robot", "demo.launch.py"], False),
    ],
)
def test_a_launch_file_knows_whether_it_was_named_or_included(words, is_ours):
    assert is_launched_directly(LAUNCH_FILE, ["/bin/ros2", "launch", *words]) == is_ours


def test_launchs_own_arguments_are_not_unknown():
    refuse_unknown(["speed:=1", "launch-prefix:=gdb", "sigterm_timeout:=9"], ["speed"])
    with pytest.raises(InputError, match="'sped'; did you mean 'speed'"):
        refuse_unknown(["sped:=1"], ["speed"])


@needs_launch
@pytest.mark.parametrize("real", [True, False])
def test_launch_arguments_reach_the_nodes(ros2_launch, real):
    typed = [f"{name}:={value or repr('')}" for name, value in everything(real).items()]
    run, nodes = ros2_launch(LAUNCH_FILE, f"cml_simulator:={not real}", *typed)
    assert nodes == [node.ros_arguments for node in graph_of_everything(real).nodes], run


@needs_launch
@pytest.mark.parametrize(
    "file, argument, complaint",
    [
        ("robot", "griper_open:=0.04", "did you mean 'gripper_open'?"),
        ("robot", "lag:=0.1", "lag is a setting of the simulator"),
        ("demo", "round:=1", "did you mean 'rounds'?"),
    ],
)
def test_a_launch_argument_is_never_ignored(ros2_launch, file, argument, complaint):
    run, nodes = ros2_launch(str(CHECKOUT / f"launch/{file}.launch.py"), argument)
    assert run.returncode and not nodes and complaint in run.stdout + run.stderr


@needs_launch
def test_a_file_that_includes_ours_keeps_its_own_arguments(ros2_launch, tmp_path):
    (tmp_path / "robot.launch.py").write_text(INCLUDING)
    run, nodes = ros2_launch("robot.launch.py", "robot_ip:=none", "camera:=true", "speed:=1")
    assert run.returncode == 0 and "rate is mine" in run.stdout, run
    assert len(nodes) == 1 and "speed:=1.0" in nodes[0]
