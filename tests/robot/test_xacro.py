"""Xacro is expanded without ROS, and only where the user has named the file."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import trimesh
import yaml

import cml_robot as cml
from cml_robot.robot import xacro_files
from cml_robot.ros.runtime.robot_description import described_robot
from cml_robot.store.exchange import import_skill
from cml_robot.util import archive

ROBOT = '<robot xmlns:xacro="http://www.ros.org/wiki/xacro" name="$(arg name)">{}</robot>'
BODY = """
<xacro:arg name="name" default="bar"/><xacro:arg name="model" default="unset"/><xacro:arg name="long" default="false"/>
<xacro:property name="config" value="${xacro.load_yaml('$(find bar_description)/config/$(arg model).yaml')}"/>
<xacro:include filename="$(find bar_description)/urdf/link.xacro"/>
<xacro:solid name="base"/><xacro:solid name="tip"/>
<joint name="turn" type="revolute"><parent link="base"/><child link="tip"/>
  <origin xyz="0 0 ${2 if xacro.arg('long') == 'true' else 1}"/>
  <limit lower="0" upper="${config.end}" velocity="1" effort="1"/></joint>
<gazebo><plugin>$(find not_installed)/controllers.yaml</plugin></gazebo>
"""
LINK = """<xacro:macro name="solid" params="name"><link name="${name}"><collision><geometry>
<mesh filename="package://bar_description/cube.stl"/></geometry></collision></link></xacro:macro>"""


@pytest.fixture
def package(tmp_path, monkeypatch):
    """A generated package as a download unpacks it, under another name. The cache starts empty."""
    monkeypatch.setenv("CML_ROBOT_CACHE", str(tmp_path / "cache"))
    folder = tmp_path / "Bar-main"
    (folder / "urdf").mkdir(parents=True)
    (folder / "config").mkdir()
    (folder / "package.xml").write_text("<package><name>bar_description</name></package>")
    (folder / "config/b1.yaml").write_text("end: !degrees 90")
    (folder / "urdf/link.xacro").write_text(ROBOT.format(LINK))
    (folder / "urdf/bar.urdf.xacro").write_text(ROBOT.format(BODY))
    trimesh.creation.box((0.1, 0.1, 0.1)).export(folder / "cube.stl")
    return folder


def profile(package, **arguments):
    file = package / "bar.yaml"
    file.write_text(yaml.safe_dump({"urdf": "urdf/bar.urdf.xacro", "xacro_args": arguments}))
    return file


@pytest.fixture
def no_expanding(monkeypatch):
    """Call it to make any later run of xacro fail the test."""
    return lambda: monkeypatch.setattr(xacro_files, "_run", lambda _: pytest.fail("xacro was run"))


def test_arguments_includes_and_degrees(package):
    robot = cml.Robot.load(profile(package, model="b1", long=True))
    assert robot.limits.upper == pytest.approx([np.pi / 2])
    assert robot.tool_pose([0])[2, 3] == 2
    assert not robot.missing_geometry
    assert robot.profile.xacro_defaults == {"name": "bar"}
    assert "!degrees" not in yaml.SafeLoader.yaml_constructors  # xacro's, which evaluates its text


@pytest.mark.parametrize(
    ("arguments", "extra", "message"),
    [
        ({}, "", "'model' was left at 'unset'.*xacro_args"),
        ({"model": "b1", "lnog": True}, "", "no xacro argument 'lnog'; did you mean 'long'"),
        ({"model": [1]}, "", "xacro_args: model must be text"),
        ({"model": "b1"}, "$(arg side)", "needs the argument 'side'"),
        ({"model": "b1"}, "${1/0}", "division by zero"),
        ({"model": "b1"}, "<link>", "mismatched tag"),
        ({"model": "b1"}, '<xacro:include filename="$(find hand)/a.xacro"/>', "the package hand"),
        ({"model": "b1"}, '<xacro:include filename="$(find hand)/*.xacro"/>', "the package hand"),
        ({"model": "b1"}, '<xacro:include filename="$(find hand)/a" optional="true"/>', "the package hand"),
    ],
)
def test_a_refusal_names_the_cause(package, arguments, extra, message):
    (package / "urdf/bar.urdf.xacro").write_text(ROBOT.format(BODY + extra))
    with pytest.raises(cml.InputError, match=message):
        cml.Robot.load(profile(package, **arguments))


def test_a_file_of_macros_is_named_for_what_it_is(package):
    (package / "macros.xacro").write_text(ROBOT.format(LINK).replace("$(arg name)", "m"))
    with pytest.raises(cml.InputError, match="only defines macros"):
        cml.Robot.load(package / "macros.xacro")


def test_expansion_has_a_time_limit(package, monkeypatch):
    monkeypatch.setattr(xacro_files, "MAX_SECONDS", 1e-4)
    with pytest.raises(cml.InputError, match="did not finish"):
        cml.Robot.load(profile(package, model="b1"))


@pytest.mark.parametrize("overlay", [None, {"xacro_args": {"model": "b1"}}])
def test_text_from_a_topic_is_never_expanded(package, no_expanding, overlay):
    no_expanding()
    source = package / "overlay.yaml"
    source.write_text(yaml.safe_dump(overlay))
    text = ROBOT.format(BODY).replace("$(arg name)", "bar.xacro")
    with pytest.raises(cml.InputError, match=r"from /robot_description.*\.xacro"):
        described_robot(text, str(source) if overlay else "", "/robot_description", package / "kept")
    assert not list((package / "kept").rglob("*.xacro"))


def test_an_import_cannot_name_a_file_to_expand(package, no_expanding):
    no_expanding()
    take = cml.Demonstration(("turn",), np.arange(9.0), np.linspace(0, 1, 9)[:, None])
    tasks = [{"scene": None, "takes": [0]}]
    meta = {"name": "wave", "robot": str(profile(package, model="b1")), "tasks": tasks, "priors": []}
    file = package / "wave.skill"
    file.write_bytes(archive.pack("skill", 1, meta, {"0": np.frombuffer(take.to_bytes(), np.uint8)}))
    store = cml.Store(package / "store")
    assert store.robot(import_skill(store, file)) is None


def robot_named_by_node(source, fingerprint):
    client = cml.Client.__new__(cml.Client)
    client._link = SimpleNamespace(call=lambda *_: {"source": str(source), "fingerprint": fingerprint})
    return client.robot


def test_a_client_expands_nothing_that_a_node_names(package, no_expanding):
    named = profile(package, model="b1")
    theirs = cml.Robot.load(named)
    no_expanding()
    assert robot_named_by_node(named, theirs.fingerprint).fingerprint == theirs.fingerprint
    with pytest.raises(cml.InputError, match="is not the robot here"):
        robot_named_by_node(named, "another")
    for never_loaded in (profile(package, model="b2"), package / "urdf/bar.urdf.xacro"):
        with pytest.raises(cml.InputError, match="only if you name it yourself.*check-robot"):
            robot_named_by_node(never_loaded, theirs.fingerprint)


def test_universal_robots_own_xacro_is_the_ur5e(data_dir, tmp_path):
    file = Path(data_dir, "robots/ur_xacro/ur_description/urdf/ur.urdf.xacro").resolve()
    (tmp_path / "ur.yaml").write_text(yaml.safe_dump({"urdf": str(file), "xacro_args": {"ur_type": "ur5e"}}))
    robot = cml.Robot.load(tmp_path / "ur.yaml")
    assert robot.tool_pose(np.zeros(6))[:3, 3] == pytest.approx([0.8172, 0.2329, 0.0628], abs=1e-4)
    assert len(robot.hulls) >= 7
