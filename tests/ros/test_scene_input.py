import numpy as np
import pytest
import yaml

pytest.importorskip("rclpy")

from geometry_msgs.msg import Point, Vector3
from rclpy.serialization import serialize_message
from std_msgs.msg import Header, String
from visualization_msgs.msg import Marker, MarkerArray

from cml_robot.errors import InputError
from cml_robot.execution.prover import Finding
from cml_robot.execution.run import Run
from cml_robot.execution.scene_backlog import Batch
from cml_robot.geometry.shapes import Box, Cylinder, Sphere
from cml_robot.ros.conversions import formats
from cml_robot.ros.conversions.scene_input import SceneInput
from cml_robot.ros.nodes.scene_reader import Question, SceneReader
from cml_robot.ros.runtime.arrivals import Gaps
from cml_robot.scene.frames import Frames
from cml_robot.scene.mappings import scene_to_dict
from cml_robot.scene.scene import Scene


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
        (marker(Marker.LINE_LIST), "type 5"),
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


def tracked(name, position, kind=Marker.CUBE, **fields):
    found = marker(kind, ns=name, **fields)
    found.pose.position = Point(**dict(zip("xyz", map(float, position))))
    return found


def test_a_marker_places_the_yamls_object_of_its_name_or_is_one():
    given = SceneInput(Frames(["base"]))
    given.apply_yaml(
        "objects: [{name: cup, shape: sphere, radius: 0.03, position: [1, 0, 0], symmetry: round}]"
    )
    markers = [tracked("cup", (0, 1, 0)), tracked("box", (0, 2, 0)), tracked("spot", (0, 3, 0), Marker.ARROW)]
    given.apply_objects(MarkerArray(markers=markers))
    cup, box, spot = given.scene().objects
    assert (cup.shape, cup.symmetry) == (Sphere((0, 1, 0), 0.03, name="cup"), "round")
    assert box.shape == Box((0, 2, 0), (0.2, 0.2, 0.2), name="box")
    assert (spot.position, spot.shape) == ((0, 3, 0), None)
    given.apply_objects(MarkerArray(markers=[marker(action=Marker.DELETEALL)]))
    assert [thing.position for thing in given.objects()] == [(1, 0, 0)]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (marker(), "ns must be"),
        (marker(Marker.CUBE_LIST, ns="mug"), "'mug' on /cml/objects.*type 6"),
        (marker(ns="cup", id=1), "several ids are named 'cup'"),
    ],
)
def test_an_object_that_is_not_understood_blocks_the_scene(bad, cause):
    given = SceneInput(Frames(["base"]))
    given.apply_objects(MarkerArray(markers=[marker(ns="cup"), bad]))
    with pytest.raises(InputError, match=cause):
        given.scene()


def test_what_is_held_and_the_options_pass_between_nodes():
    given = SceneInput(Frames(["base"]))
    given.apply_yaml("{holding: [{shape: sphere, radius: 0.02, position: [0, 0, 0.1]}], pace: steady}")
    setup = formats.Setup.from_bytes(given.setup().to_bytes())
    assert setup == formats.Setup(Scene(), (Sphere((0, 0, 0.1), 0.02),), "pace: steady\n")
    given.apply_yaml("paec: steady")
    with pytest.raises(InputError, match="unknown key 'paec'.*pace"):
        given.setup()


@pytest.fixture
def read_job(panda, pick_plan):
    """Asks a reader that has the shipped job's scene and is ready to run it."""

    def read(*objects, reached=None, written=None, **batch):
        messages = [serialize_message(MarkerArray(markers=objects))] if objects else []
        text = written and serialize_message(String(data=yaml.safe_dump(written)))
        return reader(
            Question(Batch(1, text, objects=messages, **batch), reached=reached, proves=reached is not None)
        )

    reader = SceneReader(panda, Frames(["base"]))
    read(written=scene_to_dict(pick_plan.scene))
    ready = Question(Batch(2), Run(panda, pick_plan, 1.0).proof, reached=0.0, proves=True)
    assert not reader(ready).finding.objection
    return read


def test_a_trackers_noise_is_no_news_and_costs_a_run_no_proof(read_job, pick_plan):
    def tray(offset):
        return tracked("tray", np.add(pick_plan.scene.object("tray").position, [offset, 0, 0]), Marker.ARROW)

    verdict = read_job(tray(0.001))
    assert verdict.is_noise
    verdict = read_job(tray(-0.001), reached=1.0)
    assert verdict.finding == Finding() and verdict.scene is None
    assert "tray has moved" in read_job(tray(0.02), reached=1.0).finding.objection
    assert "tray has moved" in read_job(reached=0.0).finding.objection


def test_after_a_job_its_object_is_where_it_was_put_until_it_is_reported(read_job, pick_plan):
    def block(verdict):
        return formats.objects_from_bytes(verdict.objects)[0].position

    assert block(read_job(final_stage=4))[:2] == pytest.approx((0.56, -0.24), abs=0.005)
    assert block(read_job(written=scene_to_dict(pick_plan.scene))) == (0.42, 0.27, 0.1)


def test_an_object_left_in_the_hand_blocks_the_scene_until_the_user_says_what_it_holds(read_job, pick_plan):
    written = scene_to_dict(pick_plan.scene)
    assert "left block in the hand" in read_job(final_stage=2).hand_problem
    assert read_job(written=written).hand_problem
    assert not read_job(written=written | {"holding": []}).hand_problem
