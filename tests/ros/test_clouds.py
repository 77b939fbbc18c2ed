"""Clouds as the executor's reader takes them, without a node."""

import array

import numpy as np
import pytest

pytest.importorskip("rclpy")

from rclpy.serialization import serialize_message
from sensor_msgs.msg import PointCloud2, PointField

import cml_robot as cml
from cml_robot.execution.joint_history import JointHistory
from cml_robot.execution.scene_backlog import Batch, Loss
from cml_robot.ros.conversions.clouds import frame_of, points_from_message, points_to_message
from cml_robot.ros.conversions.formats import Setup
from cml_robot.ros.nodes.scene_reader import Question, SceneReader
from cml_robot.scene.frames import Frames
from cml_robot.simulation.depth_camera import DepthCamera

TURN = np.eye(7)[0]
FRONT = {"position": [1.2, 0, 0.9], "look_at": [0.3, 0, 0.5], "width": 200, "height": 150}


@pytest.fixture
def read(panda):
    """Gives the clouds of the scene, or its problem. The arm has turned at 1 rad/s until the time 100 s."""
    stamps = np.linspace(99, 100, 51)
    moving = JointHistory(stamps, panda.home + np.outer(stamps - 100, TURN))
    reader = SceneReader(panda, Frames([panda.base_link]))
    cameras = set()

    def read(image, frame="panda_link0", stamp=100.0, joints=moving):
        message = image
        if not isinstance(image, Loss):
            cloud = points_to_message(np.array(image, dtype=float), frame)
            cloud.header.stamp.sec, cloud.header.stamp.nanosec = int(stamp), round(stamp % 1 * 1e9)
            message = serialize_message(cloud)
            assert frame_of(message) == frame
        cameras.add(frame)
        batch = Batch(1, clouds={frame: message})
        verdict = reader(Question(batch, shares=True, cameras=frozenset(cameras), joints=joints))
        return verdict.problem or Setup.from_bytes(verdict.scene.data).scene.clouds

    return read


def picture(robot, position, obstacles, view=FRONT):
    with cml.Simulator(robot, obstacles) as simulator:
        simulator.reset(position)
        return simulator.look(DepthCamera.read(view, robot, "camera"), np.random.default_rng(0))


def distances_from(cloud, ball):
    return np.abs(np.linalg.norm(cloud.cells.centres - ball.position, axis=1) - ball.radius)


def test_a_moving_arm_is_removed_where_it_was_100_ms_ago_and_a_ball_3_cm_from_it_is_kept(panda, read):
    then = panda.home - 0.1 * TURN
    ball = cml.Sphere(panda.tool_pose(then)[:3, 3] - [0, 0, 0.056], 0.03)
    still = cml.Trajectory.at_rest(panda.joint_names, then, 1.0)
    assert 0.025 < cml.certify(panda, still, cml.Scene([ball])).clearance < 0.035
    image = picture(panda, then, [ball])
    (cloud,) = read(image, stamp=99.9)
    assert distances_from(cloud, ball).max() < 0.006 and len(cloud.cells.boxes) > 40
    assert cloud.dropped["on the arm"] > 1000
    (misplaced,) = read(image, stamp=100.0)
    assert distances_from(misplaced, ball).max() > 0.05


def test_a_wrist_camera_is_placed_by_the_joints_at_its_stamp(panda, read):
    ball = cml.Sphere((0.35, -0.15, 0.1), 0.05)
    wrist = {"parent": "panda_hand", "position": [0.06, 0, 0.02], "look_at": [0.06, 0, 1]}
    (cloud,) = read(picture(panda, panda.home - 0.5 * TURN, [ball], wrist), "panda_hand", stamp=99.5)
    assert distances_from(cloud, ball).max() < 0.005 and len(cloud.cells.boxes) > 50


def test_each_camera_counts_until_its_own_next_cloud(panda, read):
    patch = np.stack(
        [*np.meshgrid(np.linspace(0.5, 0.55, 20), np.linspace(0, 0.05, 20)), np.zeros((20, 20))], axis=2
    )
    read(patch, "")
    assert [len(cloud.points) > 0 for cloud in read(patch + 0.1)] == [True, True]
    gone = read(patch + 9, "")
    assert [len(cloud.points) > 0 for cloud in gone] == [False, True]
    assert gone[0].dropped == {"out of reach": 400}


def test_strays_are_dropped_and_counted_but_a_sparse_cloud_is_refused(read):
    rng = np.random.default_rng(0)
    (cloud,) = read([[0.5, 0.3, 0.3] + rng.uniform(-0.2, 0.2, (10, 3))])
    assert cloud.dropped == {"stray": 10}
    assert "cannot be told from strays" in read([[0.5, 0.3, 0.3] + rng.uniform(-0.2, 0.2, (200, 3))])


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"frame": "lost"}, "'lost', which no fixed transform joins"),
        ({"stamp": 50.0}, "50.00 s before the latest joint state"),
        ({"stamp": 103.0}, "3.00 s after"),
        ({"joints": JointHistory(np.zeros(0), np.zeros((0, 7)))}, "no joint state"),
        ({"image": np.full((2, 2, 3), np.nan)}, "blind camera"),
        ({"image": np.zeros((0, 0, 3))}, "blind camera"),
        ({"image": np.full((2, 2, 3), 900)}, "send metres"),
        ({"image": Loss("the reader failed")}, "the reader failed"),
    ],
)
def test_a_cloud_that_cannot_be_placed_is_a_problem_and_never_an_empty_scene(read, keys, cause):
    assert cause in read(**{"image": np.full((3, 3, 3), 0.5)} | keys)


def test_padded_big_endian_fields_in_any_order_are_read_and_a_wrong_size_is_refused():
    kind = np.dtype(
        {"names": ["z", "rgb", "x", "y"], "formats": [">f8", ">u4", ">f4", ">f4"], "itemsize": 32}
    )
    rows = np.zeros((2, 4), kind)  # the last point of each row is padding
    points = np.arange(18.0).reshape(2, 3, 3)
    rows["x"][:, :3], rows["y"][:, :3], rows["z"][:, :3] = np.moveaxis(points, 2, 0)
    types = {
        "z": PointField.FLOAT64,
        "rgb": PointField.UINT32,
        "x": PointField.FLOAT32,
        "y": PointField.FLOAT32,
    }
    fields = [
        PointField(name=name, offset=kind.fields[name][1], datatype=own, count=1)
        for name, own in types.items()
    ]
    message = PointCloud2(height=2, width=3, fields=fields, is_bigendian=True, point_step=32, row_step=128)
    message.data = array.array("B", rows.tobytes())
    assert np.array_equal(points_from_message(message), points.reshape(-1, 3))
    message.height = 3
    with pytest.raises(cml.InputError, match="256 bytes are not 3 row"):
        points_from_message(message)
