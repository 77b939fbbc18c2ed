"""Scenes as MoveIt's RViz panel and `ros2 topic echo` save them."""

from pathlib import Path

import numpy as np
import pytest
import yaml

from cml_robot.errors import InputError
from cml_robot.geometry.poses import transform
from cml_robot.scene.moveit import read_moveit_scene

TEXT = Path(__file__).parents[1] / "fixtures/moveit.scene"


def message(*names, is_diff=False, last=()):
    ball = {
        "primitives": [{"type": 2, "dimensions": [0.1]}],
        "pose": {"position": {"x": 1}},
        "operation": "\0",
    }
    objects = [*({"id": name, **ball} for name in names), *last]
    return (
        yaml.safe_dump({"world": {"collision_objects": objects}, "is_diff": is_diff}, sort_keys=False)
        + "---\n"
    )


def read(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    return read_moveit_scene(tmp_path / name)


def test_scene_text_composes_poses_and_gives_the_radius_first():
    can, cone, sheet = read_moveit_scene(TEXT, offset=(0, 0, -0.1))
    assert (can.name, can.radius, can.height) == ("tall can_0", 0.03, 0.14)
    assert can.position == pytest.approx((0.5, 0.1, 0), abs=1e-6)
    assert (cone.radius, cone.height) == (0.05, 0.2)
    assert np.allclose(transform(sheet.pose, sheet.vertices), [[0, 0, 0.9], [1, 0, 0.9], [0, 1, 0.9]])


@pytest.mark.parametrize("name", ["kitchen\n", "\n", ""])
def test_older_scene_text_has_no_pose_for_an_object(tmp_path, name):
    (box,) = read(tmp_path, "old.scene", f"{name}* box\n1\nbox\n1 2 3\n4 5 6\n0 0 0 1\n0 0 0 0\n.")
    assert (box.size, box.position) == ((1, 2, 3), (4, 5, 6))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_scene_text_saved_on_windows_reads_the_same(tmp_path, encoding):
    (tmp_path / "a.SCENE").write_bytes(TEXT.read_text().replace("\n", " \r\n").encode(encoding))
    assert read_moveit_scene(tmp_path / "a.SCENE") == read_moveit_scene(TEXT)


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("\n.\n", "\n", "ends before its closing"),
        ("* sheet", ".\n* sheet", r"line 21: '\* sheet' follows the closing"),
        ("0.03 0.14", "0,03 0,14", "line 7: expected the cylinder's size"),
        ("0.03 0.14", "nan 0.14", "line 7"),
        ("cone", "plane", "line 11: planes"),
        ("2\ncylinder", "1\ncylinder", "line 11: expected the number of subframes"),
        ("0 1 2", "0 1 3", "line 29: faces"),
        ("3 1\n", "3 1000000000\n", "limit"),
    ],
)
def test_damaged_scene_text_is_refused_by_its_line(tmp_path, old, new, complaint):
    with pytest.raises(InputError, match=f"a.scene.*{complaint}"):
        read(tmp_path, "a.scene", TEXT.read_text().replace(old, new))


def test_of_several_messages_the_last_whole_scene_counts(tmp_path):
    text = message("old") + message("cup", "jug") + message(is_diff=True)
    assert [shape.name for shape in read(tmp_path, "a.yaml", text)] == ["cup", "jug"]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (message("cup", is_diff=True), "only changes"),
        (message("cup") + message("jug", is_diff=True), "message 2 changes the scene of message 1"),
        (message("cup", last=["..."]), "--full-length"),
        (message("cup") + message("cup", "jug").partition("  - id: jug")[0], "cut off"),
    ],
)
def test_an_echo_that_may_lack_objects_is_refused(tmp_path, text, complaint):
    with pytest.raises(InputError, match=complaint):
        read(tmp_path, "a.yaml", text)
