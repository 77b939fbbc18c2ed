import os

import numpy as np
import pytest
import trimesh

pytest.importorskip("rclpy")

from geometry_msgs.msg import Point, Pose, Quaternion, Vector3
from std_msgs.msg import Header
from visualization_msgs.msg import Marker, MarkerArray

from cml_robot.errors import InputError
from cml_robot.geometry import limits, mesh_cache
from cml_robot.geometry.poses import transform
from cml_robot.geometry.shapes import Box, Mesh, Sphere
from cml_robot.ros.conversions import marker_meshes
from cml_robot.ros.conversions.marker_options import MarkerOptions
from cml_robot.ros.conversions.scene_input import SceneInput
from cml_robot.scene.frames import Frames

TURNED = Pose(position=Point(x=1.0), orientation=Quaternion(z=0.5**0.5, w=0.5**0.5))
TRIANGLE = [(0, 0, 0), (1, 0, 0), (0, 1, 1)]


def marker(kind, points=(), scale=(1, 1, 1), **fields):
    points = [Point(**dict(zip("xyz", map(float, point)))) for point in points]
    scale = Vector3(**dict(zip("xyz", map(float, scale))))
    return Marker(**{"ns": "a", "id": 3, **fields}, type=kind, points=points, scale=scale)


def resource(uri, **fields):
    return marker(Marker.MESH_RESOURCE, mesh_resource=uri, **fields)


def obstacles(*markers, frames=None):
    given = SceneInput(frames or Frames(["base"]))
    given.apply_markers(MarkerArray(markers=markers))
    return given.scene().obstacles


def bounds(mesh):
    corners = transform(mesh.pose, mesh.vertices)
    return np.array([corners.min(axis=0), corners.max(axis=0)])


def write_cube(path, edge=2.0):
    path.parent.mkdir(parents=True, exist_ok=True)
    trimesh.creation.box([edge] * 3).export(path)
    return path


def test_a_list_is_moved_and_turned_as_a_whole_and_only_its_items_are_scaled():
    frames = Frames(["base"])
    frames.add("base", "shelf", (0, 0, 5), (0, 0, 0, 1))
    place = {"points": [(1, 0, 0), (0, 2, 0)], "pose": TURNED, "header": Header(frame_id="shelf")}
    boxes = obstacles(marker(Marker.CUBE_LIST, scale=(0.1, 0.2, 0.3), **place), frames=frames)
    balls = obstacles(marker(Marker.SPHERE_LIST, scale=(0.2, 0.2, 0.2), **place), frames=frames)
    for shapes, kind in ((boxes, Box), (balls, Sphere)):
        assert [(type(shape), shape.name) for shape in shapes] == [(kind, "a/3[0]"), (kind, "a/3[1]")]
        assert np.allclose([shape.position for shape in shapes], [(1, 1, 5), (-1, 0, 5)])
    assert boxes[1].size == (0.1, 0.2, 0.3)
    assert np.allclose(boxes[1].pose[:3, 0], (0, 1, 0))
    assert balls[1].radius == 0.1


def test_a_list_is_replaced_and_deleted_as_a_whole():
    three = marker(Marker.CUBE_LIST, TRIANGLE)
    assert len(obstacles(three, marker(Marker.CUBE_LIST, TRIANGLE[:1]))) == 1
    assert not obstacles(three, marker(Marker.CUBE_LIST))
    assert not obstacles(three, marker(Marker.CUBE, action=Marker.DELETE))


def test_a_triangle_list_is_scaled_and_then_posed():
    (mesh,) = obstacles(marker(Marker.TRIANGLE_LIST, TRIANGLE, (2, 3, -4), pose=TURNED))
    assert mesh.name == "a/3"
    assert np.allclose(
        transform(mesh.pose, mesh.vertices)[mesh.faces[0]], [(1, 0, 0), (1, 2, 0), (-2, 0, -4)]
    )


def test_a_closed_triangle_list_is_solid_and_is_decomposed_once():
    corners = trimesh.creation.box().triangles.reshape(-1, 3)
    (first,) = obstacles(marker(Marker.TRIANGLE_LIST, corners))
    (moved,) = obstacles(marker(Marker.TRIANGLE_LIST, corners, pose=TURNED))
    assert len(first.solids) == 1
    assert moved.solids is first.solids


def test_a_mesh_comes_from_a_file_or_from_the_first_package_of_its_name(tmp_path, monkeypatch):
    path = write_cube(tmp_path / "over/share/cell/my cube.STL")
    write_cube(tmp_path / "under/share/cell/my cube.STL", edge=1.0)
    write_cube(tmp_path / "under/share/cell/old.stl")
    monkeypatch.setenv("AMENT_PREFIX_PATH", f"{tmp_path}/over:{tmp_path}/under")
    for uri in (path.as_uri(), f"file://{path}", "package://cell/my cube.STL"):
        (mesh,) = obstacles(resource(uri, scale=(1, 2, 3), pose=TURNED))
        assert np.allclose(bounds(mesh), [(-1, -1, -3), (3, 1, 3)])
    with pytest.raises(InputError, match="over/share/cell/old.stl: cannot be read"):
        obstacles(resource("package://cell/old.stl"))


def test_an_embedded_mesh_is_known_by_its_content(tmp_path):
    message = resource("embedded://cube")
    if not hasattr(message, "mesh_file"):
        pytest.skip("this ROS has no embedded meshes")
    message.mesh_file.filename = "cube.stl"
    for edge in (2.0, 4.0):
        message.mesh_file.data = write_cube(tmp_path / "cube.stl", edge).read_bytes()
        assert np.allclose(bounds(*obstacles(message))[1], edge / 2)
    message.mesh_file.data = message.mesh_file.data[:-10]
    with pytest.raises(InputError, match="a/3.*cube.stl"):
        obstacles(message)


def test_a_file_is_read_again_only_when_it_changes(tmp_path, monkeypatch):
    reads = []
    monkeypatch.setattr(marker_meshes, "mesh_bytes", lambda path: reads.append(path) or path.read_bytes())
    path = write_cube(tmp_path / "cube.stl")
    (first,) = obstacles(resource(path.as_uri()))
    (moved,) = obstacles(resource(path.as_uri(), pose=TURNED))
    assert len(reads) == 1 and moved.solids is first.solids
    assert np.allclose(bounds(moved), [(0, -1, -1), (2, 1, 1)])
    assert np.allclose(bounds(*obstacles(resource(path.as_uri(), scale=(3, 3, 3))))[1], 3)
    os.utime(write_cube(path, edge=4.0), (1, 1))
    assert np.allclose(bounds(*obstacles(resource(path.as_uri())))[1], 2)
    path.unlink()
    with pytest.raises(InputError, match="No such file"):
        obstacles(resource(path.as_uri()))


def test_the_cache_keeps_no_more_faces_than_a_scene_may_hold(monkeypatch):
    monkeypatch.setattr(mesh_cache, "MAX_FACES", 2)

    def mesh(size):
        return mesh_cache.mesh_of(size * np.eye(3), np.array([[0, 1, 2]]))

    first = mesh(1)
    second = mesh(2)
    assert mesh(1) is first
    mesh(3)
    assert mesh(1) is first and mesh(2) is not second


def test_a_mesh_can_be_an_object(tmp_path):
    given = SceneInput(Frames(["base"]))
    mug = resource(write_cube(tmp_path / "mug.obj").as_uri(), ns="mug", pose=TURNED)
    given.apply_objects(MarkerArray(markers=[mug, marker(Marker.TRIANGLE_LIST, TRIANGLE, ns="lid")]))
    mug, lid = given.scene().objects
    assert isinstance(lid.shape, Mesh) and mug.shape.name == "mug"
    assert np.allclose(bounds(mug.shape), [(0, -1, -1), (2, 1, 1)])
    assert "solids" in vars(mug.shape)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (marker(Marker.CUBE_LIST, [(0, 0, 0), (0, np.nan, 0)]), "points .*not finite"),
        (marker(Marker.CUBE_LIST, TRIANGLE, (1, 0, 1)), "size"),
        (marker(Marker.SPHERE_LIST, TRIANGLE, (1, 1, 2)), "round"),
        (marker(Marker.SPHERE_LIST, TRIANGLE, pose=Pose(orientation=Quaternion(w=0.0))), "quaternion"),
        (marker(Marker.TRIANGLE_LIST), "three for each"),
        (marker(Marker.TRIANGLE_LIST, TRIANGLE[:2]), "three for each"),
        (marker(Marker.TRIANGLE_LIST, TRIANGLE, (0, 0, 0)), "scale must not be zero"),
        (resource(""), "must be package://"),
        (resource("meshes/cube.stl"), "must be package://"),
        (resource("file://meshes/cube.stl"), "must be package://"),
        (resource("embedded://cube"), "holds no data"),
        (resource("package://no_such_package/cube.stl"), "'no_such_package'"),
    ],
)
def test_what_is_not_understood_is_refused_by_name(bad, cause):
    with pytest.raises(InputError, match=f"'a/3'.*{cause}"):
        obstacles(bad)


def test_only_regular_files_with_a_mesh_suffix_are_opened(tmp_path):
    (tmp_path / "notes.txt").write_text("a note")
    os.mkfifo(tmp_path / "pipe.stl")
    for name, cause in (("notes.txt", "suffixes"), ("pipe.stl", "not a regular file"), ("%00.stl", "null")):
        with pytest.raises(InputError, match=cause):
            obstacles(resource(f"file://{tmp_path}/{name}"))


def test_the_limits_hold(monkeypatch):
    monkeypatch.setattr(limits, "MAX_OBSTACLES", 2)
    monkeypatch.setattr(limits, "MAX_FACES", 1)
    with pytest.raises(InputError, match="'a/3'.*3 obstacles"):
        obstacles(marker(Marker.SPHERE_LIST, TRIANGLE))
    with pytest.raises(InputError, match="'a/3'.*limit of 1 faces"):
        obstacles(marker(Marker.TRIANGLE_LIST, TRIANGLE * 2))


@pytest.mark.parametrize(
    ("name", "links"),
    [
        ("cell/table/1", ("base",)),
        ("cell/table/-1[7]", ("base",)),
        ("cell/table/2", ("hand",)),
        ("cell/table/2[0]", ("hand",)),
        ("cell/table/20", ("base",)),
        ("cell/table/3", ()),
        ("cell/tables/2", ()),
        ("cell/2", ()),
    ],
)
def test_the_more_specific_option_wins(name, links):
    given = {
        "cell/table/2": {"touchable_by": "hand"},
        "cell/table": {"touchable_by": ["base"]},
        "cell/table/3": {"touchable_by": []},
    }
    ball = Sphere((0, 0, 0), 1, name=name)
    assert MarkerOptions.read(given, "markers").apply(ball) == Sphere(
        (0, 0, 0), 1, name=name, touchable_by=links
    )
    assert MarkerOptions().apply(ball) is ball


def test_options_follow_a_moved_mesh_without_decomposing_it_again():
    options = MarkerOptions.read({"a": {"touchable_by": ["base"]}}, "markers")
    (first,) = obstacles(marker(Marker.TRIANGLE_LIST, TRIANGLE))
    (moved,) = obstacles(marker(Marker.TRIANGLE_LIST, TRIANGLE, pose=TURNED))
    assert options.apply(first) is options.apply(first)
    assert options.apply(moved).position == (1, 0, 0)
    assert options.apply(moved).solids is first.solids


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (["a"], "expected NS"),
        ({"a": None}, "a: expected keys"),
        ({"a": {"touchable": []}}, "did you mean 'touchable_by'"),
        ({"a": {"touchable_by": 3}}, "a: touchable_by must be a list"),
        ({"a/1[0]": {}}, "write 'a/1'"),
        ({True: {}}, "in quotes"),
    ],
)
def test_wrong_options_are_refused_when_read(given, cause):
    with pytest.raises(InputError, match=f"markers: .*{cause}"):
        MarkerOptions.read(given, "markers")
