from pathlib import Path

import numpy as np
import pytest

from cml_robot.errors import InputError
from cml_robot.geometry.poses import transform
from cml_robot.scene.mappings import scene_from_dict
from cml_robot.scene.moveit import read_moveit_scene

SCENE = Path(__file__).parents[1] / "fixtures/moveit_scene.yaml"


def test_poses_compose_and_a_cone_is_enclosed():
    can, box, cone, sheet = read_moveit_scene(SCENE, (0, 0, -0.5))
    assert (can.name, can.height, can.radius) == ("can", 0.14, 0.03)
    assert can.position == pytest.approx((0.8, 0, 0.05))
    assert box.name == "stand_0" and box.position == pytest.approx((1, 0.5, -0.5))
    assert (cone.height, cone.radius) == (0.2, 0.05)
    assert np.allclose(transform(sheet.pose, sheet.vertices), [[1, 0, 0.5], [1, 1, 0.5], [0, 0, 0.5]])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("planes: []", "planes: [{coef: [0, 0, 1, 0]}]", "stand: planes"),
        ("type: 4", "type: 5", "stand: .*prism"),
        ("operation: 0", "operation: 1", "stand: only the operation ADD"),
        ("base_link}\n      op", "camera}\n      op", "stand is in frame 'camera'"),
        ("base_link", "hand", "can is in frame 'hand'"),
        ("world:", "world:\n  octomap: {octomap: {data: [1]}}", "octomap"),
        ("name: bench", "robot_state: {attached_collision_objects: [{link_name: a}]}", "attached_collision"),
        ("name: bench", "link_padding: [{link_name: a, padding: 0.1}]", "link_padding"),
        (
            "name: bench",
            "robot_state: {multi_dof_joint_state: {transforms: [{translation: [1, 0, 0]}]}}",
            "base",
        ),
        ("        - {position: [0.5, 0, 0], orientation: [0, 0, 0, 1]}\n", "", "2 primitives but 1"),
        ("[0.14, 0.03]", "[0.14]", "can: .*dimensions"),
        ("meshes:", "mehses:", "did you mean 'meshes'"),
    ],
)
def test_what_is_not_understood_is_refused_by_name(tmp_path, old, new, message):
    assert old in SCENE.read_text()
    (tmp_path / "scene.yaml").write_text(SCENE.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        read_moveit_scene(tmp_path / "scene.yaml")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, encoding):
    (tmp_path / "scene.yaml").write_bytes(SCENE.read_text().replace("\n", "\r\n").encode(encoding))
    assert read_moveit_scene(tmp_path / "scene.yaml") == read_moveit_scene(SCENE)


def test_the_scene_key_adds_to_the_obstacles_and_needs_a_folder(tmp_path):
    (tmp_path / "scene.yaml").write_text(SCENE.read_text().replace("base_link", "table"))
    ball = {"shape": "sphere", "radius": 1, "position": [0, 0, 0]}
    given = {
        "obstacles": [ball],
        "moveit_scene": {"file": "scene.yaml", "offset": [1, 0, 0], "frame": "table"},
    }
    assert list(scene_from_dict(given, "task", tmp_path).obstacles[1:]) == read_moveit_scene(SCENE, (1, 0, 0))
    assert len(scene_from_dict({"moveit_scene": SCENE.name}, "task", SCENE.parent).obstacles) == 4
    with pytest.raises(InputError, match="cannot be named here"):
        scene_from_dict({"moveit_scene": str(SCENE)}, "topic")


@pytest.mark.parametrize("name", ["table", "box", "small"])
def test_every_object_of_a_published_scene_is_read(data_dir, name):
    path = data_dir / f"moveit_scenes/scene_{name}.yaml"
    assert len(read_moveit_scene(path)) == path.read_text().count("dimensions:")
