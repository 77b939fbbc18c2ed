import sys

import numpy as np
import pytest
from rosbags import rosbag2
from rosbags.typesys import Stores, get_typestore
from scipy.spatial.transform import Rotation

import cml_robot as cml
from cml_robot.geometry.poses import pose_matrix

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

STORE = get_typestore(Stores.ROS2_HUMBLE)
TIMES = np.arange(50) / 25
START = np.array([0.0, -0.5, 0.0, -2.2, 0.0, 1.7, 0.8])
Q = START + np.outer((1 - np.cos(np.pi * TIMES / TIMES[-1])) / 2, [0.4, 0.3, 0.1, 0.2, 0.1, 0.1, 0.2])
CAMERA = pose_matrix([1, 0.2, 0.5], Rotation.from_rotvec([0.3, 2, 0.1]).as_quat())  # in the base frame
BLOCK = pose_matrix([0.5, 0.1, 0.05], Rotation.from_rotvec([0, 0, 0.4]).as_quat())
NONE = np.zeros(0)


def make(kind, *fields):
    return STORE.types[kind.replace("/", "/msg/")](*fields)


def clock(seconds, kind="Time"):
    return make(f"builtin_interfaces/{kind}", *divmod(round(seconds * 1e9), 10**9))


def header(time, frame=""):
    return make("std_msgs/Header", clock(100 + time), frame)


def pose_message(pose, kind="Pose", point="Point"):
    turn = make("geometry_msgs/Quaternion", *Rotation.from_matrix(pose[:3, :3]).as_quat())
    return make(f"geometry_msgs/{kind}", make(f"geometry_msgs/{point}", *pose[:3, 3]), turn)


def stamped(topic, time, frame, pose):
    return time, topic, make("geometry_msgs/PoseStamped", header(time, frame), pose_message(pose))


def tf(time, parent, child, pose, topic="/tf"):
    item = make(
        "geometry_msgs/TransformStamped",
        header(time, parent),
        child,
        pose_message(pose, "Transform", "Vector3"),
    )
    return time, topic, make("tf2_msgs/TFMessage", [item])


def states(names, rows):
    return [
        (time, "/joint_states", make("sensor_msgs/JointState", header(time), list(names), row, NONE, NONE))
        for time, row in zip(TIMES, rows)
    ]


def command(time, names, offsets, rows):
    points = [
        make(
            "trajectory_msgs/JointTrajectoryPoint",
            row[::-1].copy(),
            NONE,
            NONE,
            NONE,
            clock(offset, "Duration"),
        )
        for offset, row in zip(offsets, rows)
    ]
    return time, "/arm", make("trajectory_msgs/JointTrajectory", header(-100), list(names)[::-1], points)


def write(path, records, storage="MCAP", compression=None):
    bag = rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin[storage])
    if compression:
        bag.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    with bag:
        topics = {}
        for time, topic, message in sorted(records, key=lambda record: record[0]):
            kind = message.__msgtype__
            if topic not in topics:
                topics[topic] = bag.add_connection(topic, kind, typestore=STORE)
            bag.write(topics[topic], round((500 + time) * 1e9), STORE.serialize_cdr(message, kind))
    return path


def check_poses(take, panda):
    np.testing.assert_allclose(take.times, TIMES, atol=1e-6)
    np.testing.assert_allclose(panda.tool_pose(take.positions), panda.tool_pose(Q), atol=2e-3)


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])
@pytest.mark.parametrize("compression", [None, "FILE", "MESSAGE"])
def test_compressed_and_reindexed_bags_read_with_and_without_their_metadata(
    storage, compression, panda, tmp_path
):
    bag = write(tmp_path / "a", states(panda.joint_names, Q), storage, compression)
    metadata = bag / "metadata.yaml"
    metadata.write_text(metadata.read_text().replace(f"identifier: {storage.lower()}", 'identifier: ""'))
    takes = cml.read_demonstrations(bag, panda)
    metadata.unlink()
    takes += cml.read_demonstrations(bag, panda) + cml.read_demonstrations(bag / "*", panda)
    np.testing.assert_array_equal([take.positions for take in takes], [Q] * 3)


def test_a_bag_reads_from_a_folder_whose_name_means_something_in_a_uri(panda, tmp_path):
    bag = write(tmp_path / "a", states(panda.joint_names, Q), "SQLITE3").rename(
        tmp_path / "take #1 at 50%25?"
    )
    (take,) = cml.read_demonstrations(bag, panda)
    np.testing.assert_array_equal(take.positions, Q)


def test_a_compressed_bag_that_is_cut_short_is_refused(panda, tmp_path):
    packed = zstd.compress(
        next(write(tmp_path / "a", states(panda.joint_names, Q)).glob("*.mcap")).read_bytes()
    )
    (tmp_path / "b.mcap.zstd").write_bytes(packed[:-9])
    with pytest.raises(cml.InputError, match="b.mcap.zstd: is not a complete ROS bag"):
        cml.read_demonstrations(tmp_path / "b.mcap.zstd", panda)


def test_poses_in_a_cameras_frame_need_tf_or_an_offset(panda, tmp_path):
    seen = np.linalg.solve(CAMERA, panda.tool_pose(Q))
    records = [stamped("/tool", time, "camera", pose) for time, pose in zip(TIMES, seen)]
    bare = write(tmp_path / "a", records)
    with pytest.raises(cml.InputError, match="no transform joins the frame camera.*'offset'"):
        cml.read_demonstrations(bare, panda)
    offset = [*CAMERA[:3, 3], *Rotation.from_matrix(CAMERA[:3, :3]).as_quat()]
    check_poses(*cml.read_demonstrations(bare, panda, offset=offset), panda)

    records += [
        tf(0, "world", "camera", BLOCK @ CAMERA, "/tf_static"),
        tf(0, "world", "panda_link0", BLOCK, "/tf_static"),
    ]
    records += states(["panda_finger_joint1"], 0.04 * (TIMES[:, None] < 1))
    (take,) = cml.read_demonstrations(write(tmp_path / "b", records), panda, topic="/tool")
    check_poses(take, panda)
    assert list(take.gripper) == [(pytest.approx(1), True)]


def test_tf_gives_the_tool_from_a_link_that_it_is_fixed_to(panda, tmp_path):
    poses = panda.link_poses(Q)
    elbow, flange = (poses[:, panda.link_names.index(name)] for name in ("panda_link4", "panda_link8"))
    records = [tf(time, "panda_link0", "panda_link4", pose) for time, pose in zip(TIMES, elbow)]
    records += [
        tf(time, "panda_link4", "panda_link8", pose)
        for time, pose in zip(TIMES, np.linalg.solve(elbow, flange))
    ]
    records += [tf(0, "panda_link0", "block", BLOCK, "/tf_static")]
    bag = write(tmp_path / "a", records)
    (take,) = cml.read_demonstrations(bag, panda, object_poses="cube=block")
    check_poses(take, panda)
    np.testing.assert_allclose(take.objects[0].pose, BLOCK, atol=1e-9)
    with pytest.raises(cml.InputError, match="no frame tcp.*panda_link8"):
        cml.read_demonstrations(bag, panda, frame="tcp")


def test_trajectories_are_played_as_a_controller_would(panda, tmp_path):
    names = panda.joint_names
    diverted = np.vstack([Q[:30], Q[30:] + 1])
    bags = {
        "whole": [command(0, names, TIMES, Q), command(3, names, TIMES, Q)],
        "stream": [command(time, names, [0.1], [row]) for time, row in zip(TIMES, Q)],
        "replaced": [command(0, names, TIMES, diverted), command(TIMES[25], names, TIMES[:25], Q[25:])],
    }
    for name, records in bags.items():
        (take,) = cml.read_demonstrations(write(tmp_path / name, records), panda)
        np.testing.assert_allclose(take.positions, Q)
        np.testing.assert_allclose(take.times, TIMES, atol=1e-6)
    there_and_back = [command(0, names, TIMES, Q), command(5, names, TIMES, Q[::-1])]
    (take,) = cml.read_demonstrations(write(tmp_path / "two", there_and_back), panda)
    assert take.duration == pytest.approx(5 + TIMES[-1])
    with pytest.raises(cml.InputError, match="message 1 on /arm: time_from_start"):
        cml.read_demonstrations(write(tmp_path / "untimed", [command(0, names, 0 * TIMES, Q)]), panda)


def blank(kind):
    """A message with nothing set."""

    def value(node, detail):
        if node.name == "NAME":
            return blank(detail)
        if node.name == "BASE":
            return "" if detail[0] == "string" else 0
        return np.zeros(0, np.uint8) if detail[0][0].name == "BASE" else []

    return STORE.types[kind](*(value(*field) for _, field in STORE.fielddefs[kind][1]))


def markers(time, pose):
    cube = blank("visualization_msgs/msg/Marker")
    cube.ns, cube.type, cube.pose = "block", 1, pose_message(pose)
    cube.scale = make("geometry_msgs/Vector3", 0.1, 0.2, 0.3)
    return time, "/cml/objects", make("visualization_msgs/MarkerArray", [cube])


def test_objects_stand_as_they_did_when_the_take_began(panda, tmp_path):
    records = [*states(panda.joint_names, Q), tf(-1, "panda_link0", "camera", CAMERA, "/tf_static")]
    for time, pose in ((-0.5, CAMERA), (-0.1, BLOCK), (0.5, np.eye(4))):
        records += [markers(time, pose), stamped("/seen", time, "camera", np.linalg.solve(CAMERA, pose))]
    bag = write(tmp_path / "a", records)
    (marked,) = cml.read_demonstrations(bag, panda)[0].objects
    (seen,) = cml.read_demonstrations(bag, panda, object_poses={"cube": "/seen"})[0].objects
    assert (marked.name, tuple(marked.shape.size), seen.name) == ("block", (0.1, 0.2, 0.3), "cube")
    np.testing.assert_allclose([marked.pose, seen.pose], [BLOCK] * 2, atol=1e-9)
    assert not cml.read_demonstrations(bag, panda, object_poses="none")[0].objects
    with pytest.raises(cml.InputError, match="/gone for the object 'cube'.*/seen"):
        cml.read_demonstrations(bag, panda, object_poses="cube=/gone")

    (tmp_path / "task.yaml").write_text("robot: panda\ndemonstrations: [a]")
    reference = cml.read_task(tmp_path / "task.yaml").reference
    assert not reference.objects
    assert "recorded among block" in reference.notes[0]
