import pytest

pytest.importorskip("rclpy")

from geometry_msgs.msg import Vector3
from rclpy.serialization import serialize_message
from std_msgs.msg import Header
from visualization_msgs.msg import Marker, MarkerArray

from cml_robot.errors import InputError
from cml_robot.execution.scene_backlog import Batch
from cml_robot.geometry.shapes import Box, Cylinder, Sphere
from cml_robot.ros.conversions import formats
from cml_robot.ros.conversions.scene_input import SceneInput
from cml_robot.ros.nodes.scene_reader import Question, SceneReader
from cml_robot.ros.runtime.arrivals import Gaps
from cml_robot.scene.frames import Frames


def marker(kind=Marker.CUBE, scale=(0.2, 0.2, 0.2), **fields):
    return Marker(type=kind, scale=Vector3(x=scale[0], y=scale[1], z=scale[2]), **fields)


def apply(given, *markers):
    given.apply_markers(MarkerArray(markers=markers))
    return given


def test_markers_and_yaml_make_one_scene():
    given = SceneInput(Frames(["base"]))
    given.apply_yaml("{clearance: 0.03, obstacles: [{shape: sphere, radius: 1, position: [3, 0, 0]}]}")
    apply(
        given,
        marker(scale=(0.1, 0.2, 0.3)),
        marker(Marker.SPHERE, id=1),
        marker(Marker.CYLINDER, (0.2, 0.2, 0.5), id=2),
    )
    scene = given.scene()
    assert scene.clearance == 0.03
    assert list(scene.obstacles) == [
        Sphere((3, 0, 0), 1, name="obstacle_0"),
        Box((0, 0, 0), (0.1, 0.2, 0.3), name="marker/0"),
        Sphere((0, 0, 0), 0.1, name="marker/1"),
        Cylinder((0, 0, 0), 0.1, 0.5, name="marker/2"),
    ]
    assert formats.scene_from_bytes(formats.scene_to_bytes(scene)).fingerprint == scene.fingerprint


def test_deleting_takes_only_what_is_named():
    def left(*markers):
        return [shape.name for shape in apply(given, *markers).scene().obstacles]

    given = apply(SceneInput(Frames(["base"])), marker(ns="a"), marker(ns="a", id=1), marker(ns="b"))
    assert left(marker(ns="a", action=Marker.DELETE)) == ["a/1", "b/0"]
    assert left(marker(ns="a", action=Marker.DELETEALL)) == ["b/0"]
    assert left(marker(action=Marker.DELETEALL)) == []


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (marker(Marker.CUBE_LIST), "type 6"),
        (marker(Marker.SPHERE, (0.1, 0.1, 0.4)), "round"),
        (marker(Marker.SPHERE, (0.1, float("nan"), 0.1)), "round"),
        (marker(scale=(0.0, 0.1, 0.1)), "size"),
        (marker(header=Header(frame_id="camera")), "'camera'"),
        (marker(action=9), "action 9"),
    ],
)
def test_a_marker_that_is_not_understood_blocks_the_scene_until_it_is_replaced(bad, cause):
    given = apply(SceneInput(Frames(["base"])), bad, marker(id=1))
    with pytest.raises(InputError, match=f"marker/0.*{cause}"):
        given.scene()
    assert len(apply(given, marker(header=Header(frame_id="base"))).scene().obstacles) == 2


def test_bytes_that_are_no_message_block_the_scene_until_all_of_it_is_replaced(panda):
    def read(*markers, **batch):
        messages = [serialize_message(MarkerArray(markers=[each])) for each in markers]
        return reader(Question(Batch(1, **{"markers": messages, **batch})))

    reader = SceneReader(panda, Frames(["base"]))
    cut = serialize_message(MarkerArray(markers=[marker()]))[:40]
    assert "/cml/obstacles: a message is no valid MarkerArray" in read(markers=[cut]).problem
    assert "DELETEALL" in read(marker(ns="a", action=Marker.DELETEALL), marker()).problem
    assert read(marker(action=Marker.DELETEALL), marker()).scene.obstacles == 1
    assert "/cml/scene: a message is no valid String" in read(written=b"\0\1\0\0\xff").problem


def test_many_problems_make_a_short_message():
    given = apply(SceneInput(Frames(["base"])), *(marker(Marker.ARROW, id=number) for number in range(100)))
    with pytest.raises(InputError, match="marker/4'[^;]*; and 95 more$"):
        given.scene()


def test_lost_messages_are_counted_for_each_publisher():
    gaps = Gaps()
    heard = [(b"a", 7), (b"b", 1), (b"a", 8), (b"b", 4)]
    infos = [{"publisher_gid": {"data": gid}, "publication_sequence_number": number} for gid, number in heard]
    assert [gaps.before(info) for info in [*infos, {}]] == [0, 0, 0, 2, 0]


def test_an_obstacle_follows_its_frame_once_that_is_known():
    frames = Frames(["base"])
    given = apply(SceneInput(frames), marker(header=Header(frame_id="camera")))
    with pytest.raises(InputError, match="'camera'"):
        given.scene()
    for height in (1.0, 2.0):
        frames.add("base", "camera", (0, 0, height), (0, 0, 0, 1))
        assert given.scene().obstacles[0].position == (0, 0, height)
