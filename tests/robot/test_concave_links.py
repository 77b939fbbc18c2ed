import numpy as np
import pytest
import trimesh

import cml_robot as cml
from cml_robot.collision.checker import clearances
from cml_robot.errors import InputError
from cml_robot.geometry import decomposition
from cml_robot.geometry.distance_kernels import distances_to_points
from cml_robot.geometry.poses import transform
from tests.robot.building import FORK, box, build, fork, link

BETWEEN_THE_PRONGS = cml.Sphere((0.25, 0, 0.1), 0.03)


@pytest.fixture
def load(tmp_path):
    arm = link("fork", "base", body=fork(tmp_path), axis="0 0 1")

    def load(profile=""):
        (tmp_path / "arm.urdf").write_text(f'<robot name="arm"><link name="base"/>{arm}</robot>')
        (tmp_path / "arm.yaml").write_text(f"urdf: arm.urdf\n{profile}")
        return cml.Robot.load(tmp_path / "arm.yaml")

    return load


def test_the_proof_and_the_simulator_see_between_the_prongs(load):
    robot = load()
    assert len(robot.hulls) == 3
    proved = clearances(robot, cml.Scene([BETWEEN_THE_PRONGS]), robot.home[None])[0]
    assert 0.039 < proved <= 0.049 + 1e-6
    with cml.Simulator(robot, [BETWEEN_THE_PRONGS]) as simulator:
        assert simulator.measure().clearance == pytest.approx(proved, abs=2e-4)
    with cml.Simulator(robot, [cml.Sphere((0.25, 0.06, 0.1), 0.03)]) as simulator:
        assert simulator.measure().contacts == 1


def test_without_extra_hulls_the_fork_is_filled(load):
    robot = load("extra_hulls: 0")
    assert len(robot.hulls) == 1
    assert clearances(robot, cml.Scene([BETWEEN_THE_PRONGS]), robot.home[None])[0] <= 0


@pytest.mark.parametrize("value", ["-1", "2.5", "true", "many", "1000"])
def test_extra_hulls_must_be_a_count(load, value):
    with pytest.raises(InputError, match="extra_hulls must be a whole number"):
        load(f"extra_hulls: {value}")


def test_pieces_are_cached_by_content_and_survive_damage(load, tmp_path, monkeypatch):
    monkeypatch.setenv("CML_ROBOT_CACHE", str(tmp_path / "cache"))
    first = load()
    with monkeypatch.context() as patch:
        patch.delattr(decomposition, "convex_pieces")
        assert load().fingerprint == first.fingerprint
    (path,) = (tmp_path / "cache").rglob("*.pieces")
    path.write_bytes(path.read_bytes()[:-40])
    assert load().fingerprint == first.fingerprint

    FORK.copy().apply_scale(2).export(tmp_path / "fork.stl")
    corners = FORK.vertices * 0.002 + [0, 0, 0.1]
    gaps = [distances_to_points(np.array(hull.vertices), corners) for hull in load().hulls]
    assert np.min(gaps, axis=0).max() < 1e-6


def test_a_wrist_within_a_fork_is_checked_against_the_prongs(tmp_path):
    links = (
        link("mount", "base", "0.2 0 0.1", box("0.01 0.01 0.01"), "1 0 0"),
        link("wrist", "mount", body=box("0.1 0.02 0.02", "0.05 0 0"), axis="0 0 1"),
    )
    robot = build(*links, base=fork(tmp_path), folder=tmp_path)
    assert not len(build(*links, base=fork(tmp_path), folder=tmp_path, extra_hulls=0).self_pairs)
    assert len(robot.self_pairs) == 3
    assert not any("overlap" in note for note in robot.notes)


def test_each_piece_of_a_finger_covers_its_travel(tmp_path):
    links = (
        link("palm", "base", body=box("0.1 0.1 0.1"), axis="0 0 1"),
        link("finger", "palm", body=fork(tmp_path), axis="0 1 0", span=(0, 0.5)),
    )
    robot = build(*links, folder=tmp_path, tool="palm")
    (finger,) = robot.gripper.fingers
    assert len(finger) == 3
    turned = trimesh.transformations.rotation_matrix(0.3, [0, 1, 0])
    corners = transform(turned, FORK.vertices * 0.001 + [0, 0, 0.1])
    hulls = [robot.hulls[index] for index in finger]
    gaps = [distances_to_points(np.array(hull.vertices), corners) - hull.radius for hull in hulls]
    assert np.min(gaps, axis=0).max() < 0


def test_a_large_link_that_swings_freely_is_covered_by_few_vertices(tmp_path):
    ball = trimesh.creation.icosphere(2, 0.5).apply_translation([1, 0, 0])
    ball.export(tmp_path / "ball.stl")
    weight = '<collision><geometry><mesh filename="ball.stl"/></geometry></collision>'
    links = (
        link("palm", "base", body=box("0.1 0.1 0.1"), axis="0 0 1"),
        link("weight", "palm", body=weight, axis="0 1 0"),
    )
    hull = build(*links, folder=tmp_path, tool="palm").hulls[-1]
    assert len(hull.vertices) <= 300 and hull.radius < 0.04
    turns = [trimesh.transformations.rotation_matrix(angle, [0, 1, 0]) for angle in np.linspace(-3, 3, 23)]
    points = np.concatenate([transform(turn, ball.vertices) for turn in turns])
    assert distances_to_points(np.array(hull.vertices), points).max() < hull.radius
