"""From the tool poses of one task to joint positions.

A posture is a solution for the first pose. From each of several, every take is followed in small steps, with
spare joints drawn to that posture and away from their limits. The takes of a task share the best posture, so
their joint paths differ only as their poses do. Where the task's start is known, the best posture is a near one.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from cml_robot.demos.demonstration import Demonstration
from cml_robot.demos.pose_take import PoseTake
from cml_robot.demos.self_contact import touches_itself
from cml_robot.errors import InputError
from cml_robot.motion.warping import interpolate
from cml_robot.robot.inverse_kinematics import inverse_kinematics, pose_errors
from cml_robot.robot.robot import Robot
from cml_robot.util.arrays import Array

_SMOOTHING = 0.03  # s; keeps sensor noise from counting as travel
_STEP = 0.01  # m of travel between waypoints
_JUMP = 0.35  # rad or m in one step, beyond which the arm has changed branch
_POSITION_TOLERANCE = 1e-3  # m by which a sample may be missed
ANGLE_TOLERANCE = np.radians(0.5)
_MARGIN = 0.3  # rad or m from a limit within which it repels
_HEADROOM = 0.15  # m above the base's plane below which a joint counts as low
_SEED_COUNTS = (24, 160)  # the second only if the first finds no clear path
_APPROACH_WEIGHT = 3.0  # of a rad from the start, against a rad of the motion itself
_PATHS_TRIED = 4  # for each count of seeds


@dataclass(frozen=True, eq=False)
class Preferences:
    """What a task says about the posture.

    Attributes:
        start: Joint positions (D,) from which the arm will come; by default its home.
        orientation_tolerance: By how much the tool may be turned from a recorded pose, rad.
        is_blocked: Whether the arm meets an obstacle at each of positions (N, D), (N,).
    """

    start: Array | None = None
    orientation_tolerance: float = ANGLE_TOLERANCE
    is_blocked: Callable[[Array], Array] | None = None


class _Stuck(NamedTuple):
    """Where the arm could not follow: the index of a take, and that of a waypoint or sample in it."""

    take: int
    point: int


def follow(takes: Sequence[PoseTake], robot: Robot, wanted: Preferences | None = None) -> list[Demonstration]:
    """Joint positions for every sample: continuous, within limits, and clear of the arm itself if possible.

    Raises:
        InputError: Naming the take and the sample that the arm cannot get to.
    """
    wanted = wanted or Preferences()
    tolerance = wanted.orientation_tolerance
    centre = robot.home if wanted.start is None else wanted.start
    guides = [take.smoothed(_SMOOTHING) for take in takes]
    # The tiny slope keeps travel increasing through a pause, so that it can be inverted.
    travels = [guide.travel() + 1e-9 * np.arange(len(guide.times)) for guide in guides]
    longest = max(travel[-1] for travel in travels)
    shares = np.linspace(0, 1, 2 + int(longest / _STEP))
    times = [np.interp(shares * travel[-1], travel, take.times) for travel, take in zip(travels, takes)]
    waypoints = [guide.at(own_times) for guide, own_times in zip(guides, times)]
    positions = np.stack([position for position, _ in waypoints], axis=1)
    rotations = np.stack([rotation for _, rotation in waypoints], axis=1)

    best = None
    least_colliding = np.inf
    for count in _SEED_COUNTS:
        paths, lost = _track(robot, positions, rotations, _seeds(robot, centre, count), tolerance)
        lost_time = times[lost.take][lost.point]
        lost_sample = np.searchsorted(takes[lost.take].times[:-1], lost_time)
        stuck = _Stuck(lost.take, int(lost_sample))
        for colliding, path in islice(_ranked(robot, paths, wanted), _PATHS_TRIED):
            seeds = [
                interpolate(travel / travel[-1], shares, path[:, index])
                for index, travel in enumerate(travels)
            ]
            solved = _every_sample(robot, takes, seeds, tolerance)
            if isinstance(solved, _Stuck):
                stuck = solved
                continue
            if not colliding:
                return solved
            if colliding < least_colliding:
                best = solved
                least_colliding = colliding
            break
    if best is None:
        raise _refusal(robot, takes[stuck.take], stuck.point, tolerance)
    return best


def _seeds(robot: Robot, centre: Array, count: int) -> Array:
    """(count, D): ``centre`` (D,), then positions ever more widely spread round it. Always the same."""
    centre = np.clip(centre, robot.limits.lower, robot.limits.upper)
    lower = np.maximum(robot.limits.lower, centre - np.pi)
    upper = np.minimum(robot.limits.upper, centre + np.pi)
    draws = np.random.default_rng(0).uniform(lower, upper, (count, len(lower)))
    spread = np.minimum(np.linspace(0, 2, count), 1)
    return centre + spread[:, None] * (draws - centre)


def _solve(
    robot: Robot, positions: Array, rotations: Array, seeds: Array, steps: int, tolerance: float
) -> tuple[Array, Array]:
    """Joint positions (N, D) for N poses, from seeds (N, D), and which are reached within ``tolerance`` rad."""
    joints, _ = inverse_kinematics(robot, positions, rotations, seeds, steps)
    if tolerance > ANGLE_TOLERANCE:  # where the pose cannot be had, the orientation alone gives way
        joints, _ = inverse_kinematics(robot, positions, None, joints, steps)
    errors = pose_errors(robot.tool_pose(joints), positions, rotations)
    is_near = np.linalg.norm(errors[:, :3], axis=1) <= _POSITION_TOLERANCE
    is_aligned = np.linalg.norm(errors[:, 3:], axis=1) <= tolerance
    return joints, is_near & is_aligned


def _limit_repulsion(robot: Robot, joints: Array) -> Array:
    """(..., D): from 0 at ``_MARGIN`` inside the limits to 1 at the lower and -1 at the upper one."""
    room_below = joints - robot.limits.lower
    room_above = robot.limits.upper - joints
    return np.maximum(1 - room_below / _MARGIN, 0) - np.maximum(1 - room_above / _MARGIN, 0)


def _advance(
    robot: Robot,
    joints: Array,
    postures: Array,
    positions: Array,
    rotations: Array,
    steps: int,
    tolerance: float,
) -> tuple[Array, Array]:
    """Move the arm, in each of P postures, to the next poses of H takes.

    Args:
        joints: Where it is, (P, H, D).
        postures: What its spare joints are drawn to, (P, D).
        positions: (H, 3), m.
        rotations: (H, 3, 3).
        steps: Of inverse kinematics.
        tolerance: Of the orientation, rad.

    Returns:
        The new joint positions (P, H, D), and whether each pose is reached (P, H).
    """
    to_posture = np.clip(postures[:, None] - joints, -0.3, 0.3)
    # Inverse kinematics undoes all of this but its part in the null space.
    bias = 0.05 * to_posture + 0.08 * _limit_repulsion(robot, joints)
    seeds = (joints + bias).reshape(-1, joints.shape[2])
    target_positions = np.tile(positions, (len(joints), 1))
    target_rotations = np.tile(rotations, (len(joints), 1, 1))
    moved, reached = _solve(robot, target_positions, target_rotations, seeds, steps, tolerance)
    return moved.reshape(joints.shape), reached.reshape(joints.shape[:2])


def _track(
    robot: Robot, positions: Array, rotations: Array, seeds: Array, tolerance: float
) -> tuple[Array, _Stuck]:
    """Follow K waypoints of H takes, (K, H, 3) and (K, H, 3, 3), from the postures that seeds (S, D) lead to.

    Returns:
        The paths (P, K, H, D) of the postures that got through; if none did, the last one's take and waypoint.
    """
    waypoint_count, take_count = positions.shape[:2]
    paths = np.zeros((len(seeds), waypoint_count, take_count, seeds.shape[1]))
    at_start = _Stuck(take=0, point=0)
    postures, reached = _solve(robot, positions[0, 0], rotations[0, 0], seeds, 80, tolerance)
    alive = np.flatnonzero(reached)
    if not len(alive):
        return paths[:0], at_start
    joints = np.repeat(postures[alive, None], take_count, axis=1)
    for steps in [40] + [3] * 15:  # settle first, or the spare joints would drift as the motion begins
        joints, _ = _advance(robot, joints, postures[alive], positions[0], rotations[0], steps, tolerance)
    for point in range(waypoint_count):
        moved, reached = _advance(
            robot, joints, postures[alive], positions[point], rotations[point], 10, tolerance
        )
        reached &= np.abs(moved - joints).max(axis=2) <= _JUMP
        through = reached.all(axis=1)
        if not through.any():
            best_posture = reached.sum(axis=1).argmax()
            return paths[:0], _Stuck(int(reached[best_posture].argmin()), point)
        alive = alive[through]
        joints = moved[through]
        paths[alive, point] = joints
    return paths[alive], at_start


def _ranked(robot: Robot, paths: Array, wanted: Preferences) -> Iterator[tuple[float, Array]]:
    """Paths (K, H, D) with their share of waypoints in self-collision: clear first, then short and alike."""

    def has_blocked_end(path: Array) -> bool:
        # The planner can bend a path, but not its ends.
        return wanted.is_blocked is not None and bool(wanted.is_blocked(path[[0, -1]].mean(axis=1)).any())

    colliding = []
    for path in sorted(paths, key=lambda path: (has_blocked_end(path), _cost(robot, path, wanted.start))):
        waypoints = path.reshape(-1, path.shape[2])
        share = float(touches_itself(robot, waypoints).mean())
        if share:
            colliding.append((share, path))
        else:
            yield 0.0, path
    yield from sorted(colliding, key=lambda entry: entry[0])


def _cost(robot: Robot, path: Array, start: Array | None) -> float:
    """Of a path (K, H, D): its length, the takes' spread, and how awkward its postures are."""
    steps = np.linalg.norm(np.diff(path, axis=0), axis=2)
    length = steps.sum(axis=0).mean()
    from_mean = np.linalg.norm(path - path.mean(axis=1, keepdims=True), axis=2)
    spread = from_mean.max(axis=1).mean()
    if start is None:
        approach = 0.5 * np.linalg.norm(path[0] - robot.home, axis=1).mean()
    else:
        approach = _APPROACH_WEIGHT * np.linalg.norm(path[0] - start, axis=1).mean()
    near_limits = np.abs(_limit_repulsion(robot, path)).sum(axis=2).mean()
    # The scene is not known yet, but an arm is mounted on something, and a low elbow is the first to meet it.
    is_driven = robot.tree.gain != 0
    heights = robot.link_poses(path[::5])[..., is_driven, 2, 3]
    lowness = np.maximum(_HEADROOM - heights, 0).sum(axis=2).mean()
    return float(length + 4 * spread + approach + 4 * near_limits + 30 * lowness)


def _every_sample(
    robot: Robot, takes: Sequence[PoseTake], seeds: Sequence[Array], tolerance: float
) -> list[Demonstration] | _Stuck:
    """Solve the poses as recorded, on the branch of each take's seeds (N, D); or give the first sample missed."""
    solved = []
    for index, (take, own_seeds) in enumerate(zip(takes, seeds)):
        joints, reached = _solve(robot, take.positions, take.rotations, own_seeds, 20, tolerance)
        reached &= np.abs(joints - own_seeds).max(axis=1) <= _JUMP
        if not reached.all():
            return _Stuck(index, int(reached.argmin()))
        solved.append(joints)
    return [
        Demonstration(robot.joint_names, take.times, joints, take.name, take.gripper, take.notes)
        for take, joints in zip(takes, solved)
    ]


def _refusal(robot: Robot, take: PoseTake, stuck: int, tolerance: float) -> InputError:
    """Tell a pose that is out of reach, at or soon after sample ``stuck``, from one that is only cut off."""
    samples = np.arange(max(stuck - 1, 0), min(stuck + 30, len(take.times)))
    seeds = _seeds(robot, robot.home, 48)
    rows = np.repeat(samples, len(seeds))
    row_seeds = np.tile(seeds, (len(samples), 1))
    _, reached = _solve(robot, take.positions[rows], take.rotations[rows], row_seeds, 80, tolerance)
    is_reachable = reached.reshape(len(samples), -1).any(axis=1)
    if is_reachable.all():
        sample = stuck
        problem = (
            f"cannot be reached by {robot.name} without a jump: no posture was found that follows every take "
            "within the joint limits"
        )
    else:
        sample = samples[~is_reachable][0]
        problem = f"is out of reach of {robot.name} with that orientation"
        if len(robot.joint_names) < 6:
            problem += f", and with {len(robot.joint_names)} joints it needs a wider 'orientation_tolerance'"
    place = ", ".join(f"{value:.3f}" for value in take.positions[sample])
    return InputError(
        f"{take.name}: sample {sample + 1}, at ({place}) m, {problem}; check the options 'units', "
        f"'quaternion' and 'offset', and that the poses are those of {robot.tool_link}"
    )
