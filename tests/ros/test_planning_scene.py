import numpy as np
import pytest

pytest.importorskip("rclpy")

from geometry_msgs.msg import Point, Pose, Quaternion, Transform, Vector3
from sensor_msgs.msg import JointState, MultiDOFJointState
from shape_msgs.msg import Mesh, MeshTriangle, Plane, SolidPrimitive
from std_msgs.msg import Header

from cml_robot.errors import InputError
from cml_robot.geometry.poses import transform
from cml_robot.ros.conversions.planning_scene import PlanningSceneInput
from cml_robot.scene.frames import Frames
from tests.ros import moveit_messages as moveit

ADD, REMOVE, APPEND, MOVE = (bytes([code]) for code in range(4))
BASE = "panda_link0"
HAND = "panda_hand"
BALL = SolidPrimitive(type=SolidPrimitive.SPHERE, dimensions=[0.03125])
CAN = SolidPrimitive(type=SolidPrimitive.CYLINDER, dimensions=[0.5, 0.125])
SHEET = Mesh(
    vertices=[Point(), Point(x=1.0), Point(y=1.0)], triangles=[MeshTriangle(vertex_indices=[0, 1, 2])]
)


def at(x=0, y=0, z=0, turned=False):
    orientation = Quaternion(z=0.5**0.5, w=0.5**0.5) if turned else Quaternion()
    return Pose(position=Point(x=float(x), y=float(y), z=float(z)), orientation=orientation)


def thing(name, operation=ADD, frame=BASE, **fields):
    return moveit.CollisionObject(id=name, operation=operation, header=Header(frame_id=frame), **fields)


def ball(name, pose=None, **fields):
    return thing(name, pose=pose or at(), **{"primitives": [BALL], "primitive_poses": [at()], **fields})


def attached(item, link=HAND, **fields):
    return moveit.AttachedCollisionObject(link_name=link, object=item, **fields)


def scene(*objects, is_diff=False, held=(), joints=None, **fields):
    state = moveit.RobotState(
        is_diff=is_diff, attached_collision_objects=list(held), joint_state=joints or JointState()
    )
    world = moveit.PlanningSceneWorld(collision_objects=list(objects))
    return moveit.PlanningScene(is_diff=is_diff, robot_state=state, world=world, **fields)


def diff(*objects, **fields):
    return scene(*objects, is_diff=True, **fields)


def matrix(names, pairs=(), defaults=()):
    rows = [[(a, b) in pairs or (b, a) in pairs for b in names] for a in names]
    return moveit.AllowedCollisionMatrix(
        entry_names=names,
        entry_values=[moveit.AllowedCollisionEntry(enabled=row) for row in rows],
        default_entry_names=list(dict(defaults)),
        default_entry_values=list(dict(defaults).values()),
    )


def joint_state(robot, positions):
    return JointState(name=robot.joint_names[::-1], position=positions[::-1].tolist())


def places(given):
    return {shape.name: tuple(np.round(shape.position, 9)) for shape in given.obstacles()}


def assert_unknown(given, cause):
    for ask in (given.obstacles, given.holding):
        with pytest.raises(InputError, match=f"/monitored_planning_scene: .*{cause}"):
            ask()


@pytest.fixture
def frames():
    return Frames([BASE])


@pytest.fixture
def send(frames, panda):
    given = PlanningSceneInput(frames, panda)

    def send(*messages):
        for message in messages:
            given.apply(moveit.as_received(message))
        return given

    return send


def test_the_scene_is_unknown_until_a_full_one_and_again_after_a_loss(send):
    assert_unknown(send(), "no full scene")
    assert_unknown(send(diff(ball("a"))), "no full scene")
    given = send(scene(ball("b"), held=[attached(ball("c", frame=HAND))]))
    assert list(places(given)) == ["b"]
    given.lose("a message was lost")
    without_hand = scene()
    without_hand.robot_state.is_diff = True
    assert_unknown(send(diff(thing("", REMOVE)), without_hand), "a message was lost")
    assert send(scene()).obstacles() == [] and given.holding() == ()


def test_frame_object_and_shape_poses_compose_and_follow_the_frames(send, frames):
    parts = {"primitives": [CAN], "primitive_poses": [at(1)], "meshes": [SHEET], "mesh_poses": [at(z=1)]}
    given = send(scene(thing("stand", frame="/table", pose=at(2, turned=True), **parts)))
    assert_unknown(given, "object 'stand'.*'table'")
    for height in (3, 4):
        frames.add(BASE, "table", (0, 0, height), (0, 0, 0, 1))
        assert places(given) == {"stand_0": (2, 1, height), "stand_1": (2, 0, height + 1)}
    can, sheet = given.obstacles()
    assert (can.height, can.radius) == (0.5, 0.125)
    assert np.allclose(transform(sheet.pose, sheet.vertices), [(2, 0, 5), (2, 1, 5), (1, 0, 5)])


def test_diffs_add_replace_and_remove_and_a_full_scene_replaces_all(send):
    assert places(send(scene(ball("a")), diff(ball("b"), ball("a", at(1))))) == {
        "a": (1, 0, 0),
        "b": (0, 0, 0),
    }
    assert list(places(send(diff(thing("a", REMOVE), thing("never there", REMOVE))))) == ["b"]
    assert list(places(send(scene(ball("c"), ball("d"))))) == ["c", "d"]
    assert not places(send(diff(thing("", REMOVE))))


def test_append_adds_parts_and_move_carries_them(send):
    send(scene(ball("a", at(1), operation=APPEND)))
    given = send(diff(ball("a", at(1), operation=APPEND, primitive_poses=[at(1)])))
    assert places(given) == {"a_0": (1, 0, 0), "a_1": (2, 0, 0)}
    send(diff(thing("a", MOVE, pose=at(z=1, turned=True))))
    assert places(given) == {"a_0": (0, 0, 1), "a_1": (0, 1, 1)}
    send(diff(thing("a", MOVE, pose=at(z=1), primitive_poses=[at(3), at(4)])))
    assert places(given) == {"a_0": (3, 0, 1), "a_1": (4, 0, 1)}


def test_a_lone_shapes_pose_is_its_objects_if_that_has_none(send):
    assert places(send(scene(ball("a", primitive_poses=[at(1)])))) == {"a": (1, 0, 0)}
    assert places(send(diff(thing("a", MOVE, pose=at(y=2))))) == {"a": (0, 2, 0)}


def test_what_does_not_change_is_not_made_again(send, panda):
    (first,) = send(scene(thing("a", meshes=[SHEET]))).obstacles()
    assert send(diff(joints=joint_state(panda, panda.home))).obstacles()[0] is first
    (moved,) = send(diff(thing("a", meshes=[SHEET], pose=at(1)))).obstacles()
    assert moved.position == (1, 0, 0) and moved.solids is first.solids


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (ball("a", planes=[Plane()]), "planes"),
        (ball("a", primitives=[SolidPrimitive(type=5)]), "prism"),
        (ball("a", primitives=[SolidPrimitive(type=1, dimensions=[1.0])]), "dimensions"),
        (ball("a", primitive_poses=[at(), at()]), "1 primitives but 2"),
        (ball("a", at(np.nan)), "not finite"),
        (ball("a", frame=HAND), "no fixed transform"),
        (ball("a", operation=b"\7"), "operation 7"),
        (ball("a", operation=MOVE), "no geometry"),
        (ball("a", at(1), operation=APPEND), "repeat the object's frame and pose"),
        (thing("a", MOVE, primitive_poses=[at(), at()]), "1 shapes but 2"),
        (thing("a"), "neither primitives nor meshes"),
        (thing("a", meshes=[Mesh(vertices=SHEET.vertices[:2], triangles=SHEET.triangles)]), "indices"),
        (thing("a", meshes=[Mesh()]), "faces"),
    ],
)
def test_an_object_that_is_not_understood_blocks_the_scene_until_it_is_replaced(send, bad, cause):
    assert_unknown(send(scene(ball("a")), diff(bad), diff(ball("b"))), f"object 'a'.*{cause}")
    assert list(places(send(diff(ball("a"))))) == ["a", "b"]


def test_a_move_neither_makes_an_object_nor_mends_one(send):
    assert_unknown(send(scene(), diff(thing("a", MOVE))), "never added")
    assert_unknown(send(diff(ball("a", planes=[Plane()]), thing("a", MOVE))), "planes")
    assert not places(send(diff(thing("a", REMOVE))))


def test_an_octomap_blocks_the_scene_until_it_is_cleared(send):
    mapped = diff()
    mapped.world.octomap.octomap.id = "OcTree"
    mapped.world.octomap.octomap.data = [1, 2]
    cleared = diff()
    cleared.world.octomap.octomap.id = "cleared"
    for mend in (cleared, scene()):
        assert_unknown(send(scene(), mapped, diff(ball("a"))), "octomap")
        assert send(mend).holding() == ()


def test_enlarged_links_block_the_scene(send):
    def sized(padding, scale):
        paddings = [moveit.LinkPadding(link_name=HAND, padding=padding)]
        return diff(link_padding=paddings, link_scale=[moveit.LinkScale(link_name=HAND, scale=scale)])

    assert_unknown(send(scene(), sized(0.01, 1.0), diff()), "link_padding of 'panda_hand'")
    assert_unknown(send(sized(0.0, 1.1)), "link_scale")
    assert not places(send(sized(0.0, 1.0)))


def test_a_virtual_joint_must_agree_with_the_frames(send, frames):
    message = scene(ball("a", frame="world"))
    message.robot_state.multi_dof_joint_state = MultiDOFJointState(
        header=Header(frame_id="world"),
        joint_names=["mount"],
        transforms=[Transform(translation=Vector3(z=1.0))],
    )
    frames.add("world", BASE, (0, 0, 1), (0, 0, 0, 1))
    assert places(send(message)) == {"a": (0, 0, -1)}
    frames.add("world", BASE, (0, 0, 0), (0, 0, 0, 1))
    assert_unknown(send(), "joint 'mount'")


def test_an_attached_object_is_posed_in_the_tools_frame(send, panda):
    held = attached(
        ball("a", at(0.05, 0, 0.1), frame="panda_link8"), touch_links=["panda_leftfinger", "camera"]
    )
    (shape,) = send(scene(held=[held])).holding()
    flange = panda.link_poses(panda.home)[panda.link_names.index("panda_link8")]
    assert np.allclose(
        transform(panda.tool_pose(panda.home), shape.pose[:3, 3]), transform(flange, np.array([0.05, 0, 0.1]))
    )
    assert set(shape.touchable_by) == {HAND, "panda_leftfinger"}
    assert "a" in panda.holding([shape]).link_names


def test_an_object_is_carried_from_where_it_is_attached_to_where_it_is_detached(send, panda):
    later = panda.home + 0.3
    (standing,) = send(scene(ball("a", at(0.3, 0, 0.5, turned=True)))).obstacles()
    given = send(diff(held=[attached(thing("a"))], joints=joint_state(panda, panda.home)))
    (held,) = given.holding()
    assert not places(given)
    assert np.allclose(panda.tool_pose(panda.home) @ held.pose, standing.pose)
    send(diff(held=[attached(thing("", REMOVE), link="")], joints=joint_state(panda, later)))
    (put_down,) = given.obstacles()
    assert np.allclose(put_down.pose, panda.tool_pose(later) @ held.pose)
    assert put_down.touchable_by == () and given.holding() == ()


def test_the_diffs_that_moveit_publishes_for_a_pick_and_a_place(send):
    given = send(scene(ball("a", at(1))), diff(held=[attached(ball("a", at(z=0.1), frame=HAND))]), diff())
    assert not places(given) and len(given.holding()) == 1
    send(diff(ball("a", at(2)), held=[attached(thing("a", REMOVE), link="")]))
    assert places(given) == {"a": (2, 0, 0)} and given.holding() == ()


def test_earlier_joint_positions_are_not_trusted(send, panda):
    start = scene(ball("a"), joints=joint_state(panda, panda.home))
    attach = diff(held=[attached(thing("a"))])
    detach = diff(held=[attached(thing("a", REMOVE))])
    assert_unknown(send(start, attach), "'a'.*joint_state")
    assert_unknown(send(detach), "'a'.*joint_state")
    assert_unknown(send(start, diff(held=[attached(ball("a", frame=HAND))]), detach), "'a'.*joint_state")


def test_only_a_whole_robot_state_or_a_matching_detach_empties_the_hand(send, panda):
    joints = joint_state(panda, panda.home)
    send(scene(held=[attached(ball("a", frame=HAND))]))
    send(diff(held=[attached(ball("a", frame=HAND, operation=APPEND))]))
    wrong_link = attached(thing("a", REMOVE), link="panda_link8")
    given = send(diff(thing("", REMOVE), joints=joints, held=[wrong_link]), scene())
    assert [shape.name for shape in given.holding()] == ["a_0", "a_1"]
    assert send(scene(joints=joints)).holding() == ()


@pytest.mark.parametrize(
    ("held", "cause"),
    [
        *(
            ([attached(ball("a", frame=link), link)], f"'{link}', which is not rigid")
            for link in ("panda_link5", "panda_leftfinger", BASE, "nowhere")
        ),
        ([attached(ball("a", frame=""))], "no frame"),
        ([attached(thing("a"))], "neither primitives"),
        ([attached(thing("a", MOVE))], "operation 3"),
        ([attached(ball("a", frame=HAND)), attached(thing("a", REMOVE))], "may still be held"),
    ],
)
def test_an_attachment_that_is_not_understood_blocks_the_scene(send, held, cause):
    assert_unknown(send(scene(), diff(held=held)), f"'a'.*{cause}")


def test_allowed_collisions_with_links_become_touchable_by(send, panda):
    def touchable(*messages):
        return {shape.name: shape.touchable_by for shape in send(*messages).obstacles()}

    names = ["table", "cup", BASE, HAND, "camera"]
    allowed = matrix(names, [("table", BASE), ("table", "cup"), ("table", "camera"), (BASE, HAND)])
    start = scene(ball("table"), ball("cup"), allowed_collision_matrix=allowed)
    assert touchable(start, diff()) == {"table": (BASE,), "cup": ()}
    assert touchable(diff(thing("table", REMOVE)), diff(ball("table")))["table"] == ()
    assert touchable(start, diff(allowed_collision_matrix=matrix([BASE])))["table"] == ()
    assert touchable(start, scene(ball("table")))["table"] == ()
    defaults = matrix(["cup", BASE], defaults={"cup": True, HAND: False})
    links = touchable(scene(ball("cup"), allowed_collision_matrix=defaults))["cup"]
    assert set(links) == set(panda.link_names) - {BASE, HAND}


def test_a_malformed_matrix_loses_the_scene(send):
    allowed = matrix(["a", BASE])
    allowed.entry_names = ["a"]
    assert_unknown(send(scene(), diff(allowed_collision_matrix=allowed), diff()), "allowed_collision_matrix")
