import hashlib

import numpy as np
import pytest
import trimesh

import cml_robot as cml
from cml_robot.collision.checker import clearances
from cml_robot.robot import cache
from cml_robot.robot.body import TOLERANCE
from cml_robot.util import archive
from tests.geometry import mesh_writers as write

BAR = trimesh.creation.box([0.04, 0.08, 0.4]).apply_translation([0, 0, 0.3])
FILES = {
    "y_up.dae": write.collada(BAR.vertices * 1000, BAR.faces, unit=0.001, up="Y_UP"),
    "z_up.dae": write.collada(BAR.vertices, BAR.faces, "polygons"),
    "ascii.stl": "\n".join(write.stl_lines([BAR.triangles])).encode(),
    "bar.ply": write.binary_ply(BAR.vertices, BAR.faces, ">"),
}


def arm(folder, name, data, scale=1):
    (folder / name).write_bytes(data)
    mesh = f'<geometry><mesh filename="{name}" scale="{scale} {scale} {scale}"/></geometry>'
    (folder / "arm.urdf").write_text(f"""<robot name="arm">
        <link name="base"><collision><geometry><sphere radius="0.02"/></geometry></collision></link>
        <link name="bar"><visual>{mesh}</visual><collision>{mesh}</collision></link>
        <joint name="turn" type="revolute"><parent link="base"/><child link="bar"/><axis xyz="0 0 1"/>
        <limit lower="-2" upper="2" effort="10" velocity="1"/></joint></robot>""")
    return cml.Robot.load(folder / "arm.urdf")


@pytest.mark.parametrize("name", FILES)
def test_the_proof_and_the_simulator_see_the_same_link(tmp_path, name):
    robot = arm(tmp_path, name, FILES[name])
    ball = cml.Sphere((0.1, 0, 0.4), 0.01)
    assert clearances(robot, cml.Scene([ball]), robot.home[None])[0] == pytest.approx(0.069, abs=1e-6)
    with cml.Simulator(robot, [ball]) as simulator:
        assert simulator.measure().clearance == pytest.approx(0.069, abs=2e-4)
    assert not any("scale" in note for note in robot.notes)


@pytest.mark.parametrize("scale", [1000, 0.001])
def test_an_implausible_link_gets_a_note(tmp_path, scale):
    robot = arm(tmp_path, "y_up.dae", FILES["y_up.dae"], scale)
    assert any("y_up.dae of bar" in note and "'scale'" in note for note in robot.notes)


@pytest.mark.parametrize("size", [80, 84])
def test_an_empty_mesh_loads_but_lacks_geometry(tmp_path, size):
    robot = arm(tmp_path, "frame.stl", bytes(size))
    assert robot.missing_geometry == ["bar"]
    assert any("frame.stl of bar holds no triangles" in note for note in robot.notes)
    with cml.Simulator(robot, [cml.Sphere((0.1, 0, 0), 0.01)]) as simulator:
        assert simulator.measure().clearance == pytest.approx(0.07, abs=1e-3)


def test_hulls_cached_by_the_first_reader_are_not_used(tmp_path, monkeypatch):
    monkeypatch.setenv("CML_ROBOT_CACHE", str(tmp_path / "cache"))
    data = FILES["y_up.dae"]
    name = hashlib.sha256(data + np.ones(3).tobytes() + repr(TOLERANCE).encode()).hexdigest() + ".hulls"
    cache.write(name, archive.pack("body", 1, {"radii": [0.0]}, {"0": BAR.vertices * 1000}))
    assert arm(tmp_path, "y_up.dae", data).hulls[1].vertices.max() == pytest.approx(0.5)
