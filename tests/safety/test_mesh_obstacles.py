import numpy as np
import pytest
import trimesh

import cml_robot as cml
from cml_robot.collision.checker import clearances
from cml_robot.geometry import limits
from cml_robot.geometry.poses import transform
from cml_robot.scene.mappings import scene_from_dict


def two_posts():
    return trimesh.util.concatenate(
        [trimesh.creation.box([20, 200, 100]).apply_translation([x, 0, 0]) for x in (-60, 60)]
    )


def channel():
    """One concave part: a U with inner walls at x = ±50 and its floor at z = -40."""
    outline = [(-70, 50), (-70, -60), (70, -60), (70, 50), (50, 50), (50, -40), (-50, -40), (-50, 50)]
    cap = np.array([(0, 1, 6), (0, 6, 7), (1, 2, 5), (1, 5, 6), (2, 3, 4), (2, 4, 5)])
    sides = [face for a in range(8) for b in [(a + 1) % 8] for face in ((a, a + 8, b), (b, a + 8, b + 8))]
    vertices = [(x, y, z) for y in (-100, 100) for x, z in outline]
    return trimesh.Trimesh(vertices, np.vstack([cap, cap[:, ::-1] + 8, sides]), process=False)


@pytest.mark.parametrize("suffix", ["stl", "obj"])
@pytest.mark.parametrize(
    ("mesh", "inside", "gap"),
    [
        (two_posts, (0, 0, 0), 0.05),
        (two_posts, (0.02, 0, 0), 0.03),
        (channel, (0, 0, 0), 0.04),
        (channel, (-0.03, 0, 0), 0.02),
    ],
)
def test_distances_within_a_mesh_file_are_the_analytic_ones(panda, tmp_path, suffix, mesh, inside, gap):
    mesh().export(tmp_path / f"bin.{suffix}")
    robot = panda.holding(cml.Sphere((0, 0, 0.25), 0.01))
    centre = transform(panda.tool_pose(panda.home), np.array([0, 0, 0.25]))
    shape = {"shape": "mesh", "file": f"bin.{suffix}", "scale": 0.001, "position": (centre - inside).tolist()}
    scene = scene_from_dict({"obstacles": [shape]}, "task", tmp_path)
    assert scene.obstacles[0].name == "bin"
    assert clearances(robot, scene, robot.home[None])[0] == pytest.approx(gap - 0.011, abs=1e-5)
    with cml.Simulator(robot, scene.obstacles) as simulator:
        assert simulator.measure().clearance == pytest.approx(gap - 0.01, abs=1.1e-3)


def test_a_mesh_file_needs_a_folder_and_a_scale_other_than_zero(tmp_path):
    channel().export(tmp_path / "bin.stl")
    shape = {"shape": "mesh", "file": str(tmp_path / "bin.stl"), "position": [0, 0, 0]}
    with pytest.raises(cml.InputError, match="cannot be named here"):
        scene_from_dict({"obstacles": [shape]}, "topic")
    with pytest.raises(cml.InputError, match="scale"):
        scene_from_dict({"obstacles": [shape | {"scale": [1, 0, 1]}]}, "task", tmp_path)


def small_move(robot, obstacles):
    times = np.linspace(0, 2, 50)
    take = cml.Demonstration(
        times=times, positions=robot.home + 0.1 * times[:, None], joint_names=robot.joint_names
    )
    return cml.plan(cml.Task(robot, cml.fit_reference([take]), obstacles=obstacles))


def test_an_arm_inside_a_two_sided_mesh_is_refused(panda):
    box = trimesh.creation.box([4, 4, 4])
    crate = cml.Mesh((0, 0, 0), box.vertices, np.r_[box.faces, box.faces[:, ::-1]], name="crate")
    with pytest.raises(cml.PlanningError, match="inside crate"):
        small_move(panda, [crate])


@pytest.mark.parametrize(("scale", "noted"), [(1, True), (0.001, False), (1e-6, True)])
def test_a_plan_notes_an_implausible_scale(panda, tmp_path, scale, noted):
    trimesh.creation.box([50, 50, 50]).apply_translation([500, 0, 0]).export(tmp_path / "part.stl")
    shape = {"shape": "mesh", "file": "part.stl", "scale": scale, "position": [1, 0, 0]}
    scene = scene_from_dict({"obstacles": [shape]}, "task", tmp_path)
    plan = small_move(panda, scene.obstacles)
    assert any("mesh part" in note and "'scale'" in note for note in plan.notes) == noted


def test_too_many_obstacles_or_faces_are_refused(monkeypatch):
    with pytest.raises(cml.InputError, match=r"task: .*limit of 20,000"):
        scene_from_dict({"obstacles": [{}] * 20_001}, "task")
    monkeypatch.setattr(limits, "MAX_FACES", 30)
    posts = cml.Mesh((0, 0, 0), two_posts().vertices, two_posts().faces)
    with pytest.raises(cml.InputError, match="limit of 30 faces"):
        cml.Scene([posts, posts])
