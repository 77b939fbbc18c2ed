"""Generated, human-like demonstrations of picking a block off a table and putting it on a tray."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from cml_robot.demos.demonstration import Demonstration
from cml_robot.errors import InputError
from cml_robot.geometry.shapes import Box, Cylinder, Shape
from cml_robot.motion.gripper import GripperEvent
from cml_robot.robot.inverse_kinematics import inverse_kinematics
from cml_robot.robot.robot import Robot
from cml_robot.scene.objects import ROUND, SceneObject
from cml_robot.util.arrays import Array

_TABLE_TOP = 0.05  # m above the base
TABLE = Box((0.52, 0.0, _TABLE_TOP - 0.02), (0.5, 0.9, 0.04), name="table")
_BLOCK_SIZE = (0.05, 0.03, 0.1)  # m; the fingers close along y
_TRAY_RADIUS = 0.07
_TRAY_HEIGHT = 0.01
_TRAY_MASS = 1.0  # kg; in PyBullet a light one creeps away while the block is pressed on to it
_GRASP_DEPTH = 0.02  # m below the block's top
_HOVER = 0.12  # m above a grasp or a release
_PAUSE = 0.6  # s for which the teacher holds still round a gripper event
_OVERLAP = 0.3  # share of a stroke that is left when the next begins, except at a gripper event
_RATE = 30  # Hz
_WOBBLE = 0.004  # m


@dataclass(frozen=True)
class PickLayout:
    """Where the block and the tray stand on the table, as (x, y) in m, and the block's turn about the vertical, rad."""

    block: tuple[float, float] = (0.5, 0.2)
    angle: float = 0.0
    tray: tuple[float, float] = (0.48, -0.2)

    @classmethod
    def random(cls, rng: np.random.Generator) -> PickLayout:
        """Within easy reach of a Panda, with the block on the left and the tray on the right."""
        return cls(
            block=(rng.uniform(0.4, 0.6), rng.uniform(0.14, 0.3)),
            angle=rng.uniform(-0.8, 0.8),
            tray=(rng.uniform(0.4, 0.6), rng.uniform(-0.3, -0.14)),
        )

    @property
    def objects(self) -> tuple[SceneObject, SceneObject]:
        """The block and the tray."""
        orientation = Rotation.from_euler("z", self.angle).as_quat()
        block = Box((*self.block, _TABLE_TOP + _BLOCK_SIZE[2] / 2), _BLOCK_SIZE, orientation=orientation)
        tray = Cylinder((*self.tray, _TABLE_TOP + _TRAY_HEIGHT / 2), _TRAY_RADIUS, _TRAY_HEIGHT)
        return (
            SceneObject("block", block.position, block.orientation, shape=block, symmetry=2, mass=0.1),
            SceneObject("tray", tray.position, shape=tray, symmetry=ROUND, mass=_TRAY_MASS),
        )


def pick_demonstration(robot: Robot, layout: PickLayout, rng: np.random.Generator) -> Demonstration:
    """One take from the arm's home, with its objects: a wandering hand, an uneven pace and sensor noise.

    At home the tool must point down, with fingers that close along the base's y axis.
    """
    home = robot.tool_pose(robot.home)
    corners = _corners(layout, home[:3, 3])
    strokes = np.diff(corners, axis=0)
    lengths = np.linalg.norm(strokes[:, :3], axis=1)
    durations = (0.7 + 2.5 * lengths) * rng.uniform(0.9, 1.2, len(strokes))
    ends_at_event = np.array([False, True, False, False, True, False])
    to_next = np.where(ends_at_event, durations + _PAUSE, (1 - _OVERLAP) * durations)
    begins = rng.uniform(0.2, 0.5) + np.r_[0, np.cumsum(to_next[:-1])]
    ends = begins + durations

    times = np.arange(0, ends[-1] + 0.3, 1 / _RATE)
    phases = np.clip((times[:, None] - begins) / durations, 0, 1)  # (N, strokes)
    completed = 10 * phases**3 - 15 * phases**4 + 6 * phases**5
    path = corners[0] + completed @ strokes

    # People aim at the objects, and wander in between.
    wobble = gaussian_filter1d(rng.standard_normal((len(times), 3)), 15.0, axis=0)
    freedom = (np.sin(np.pi * completed[:, [0, 3]]) ** 2).sum(axis=1, keepdims=True)
    targets = path[:, :3] + _WOBBLE * freedom * wobble / wobble.std()
    rotations = Rotation.from_rotvec(np.outer(path[:, 3], [0, 0, 1])).as_matrix() @ home[:3, :3]
    positions, reached = inverse_kinematics(robot, targets, rotations, np.tile(robot.home, (len(times), 1)))
    if not reached.all():
        raise InputError(f"{robot.name} cannot reach the objects at {layout}")

    close_time, open_time = ends[ends_at_event] + _PAUSE / 2
    return Demonstration(
        robot.joint_names,
        times,
        positions + rng.normal(0, 1e-4, positions.shape),
        "generated pick",
        gripper=(GripperEvent(close_time, closes=True), GripperEvent(open_time, closes=False)),
        objects=layout.objects,
    )


def pick_obstacle(layout: PickLayout, rng: np.random.Generator) -> Shape:
    """A divider between block and tray. As shown, the hand would pass over it, and the block would hit it."""
    block = np.array(layout.block)
    tray = np.array(layout.tray)
    x, y = block + rng.uniform(0.45, 0.55) * (tray - block)
    height = _HOVER + rng.uniform(0.01, 0.05)
    return Box((x, y, _TABLE_TOP + height / 2), (0.24, 0.015, height), name="divider")


def _corners(layout: PickLayout, start: Array) -> Array:
    """(7, 4): the tool's position and turn at the start, then over, at and again over the block and the tray."""
    height = _TABLE_TOP + _BLOCK_SIZE[2] - _GRASP_DEPTH
    grasp = np.array([*layout.block, height, layout.angle])
    release = np.array([*layout.tray, height + _TRAY_HEIGHT + 0.001, 0.0])
    up = np.array([0, 0, _HOVER, 0])
    return np.array([[*start, 0.0], grasp + up, grasp, grasp + up, release + up, release, release + up])
