"""From the tool poses of one task to joint positions.

A posture is a solution for the first pose. From each of several, every take is followed in small steps, with
spare joints drawn to that posture and away from their limits. The takes of a task share the best posture, so
their joint paths differ only as their poses do.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice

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
_MISS = (1e-3, np.radians(0.5))  # m and rad by which a sample may be missed
_MARGIN = 0.3  # rad or m from a limit within which it repels
_HEADROOM = 0.15  # m above the base's plane below which a joint counts as low
_SEEDS = (24, 160)  # the second only if the first finds no clear path


def follow(takes: Sequence[PoseTake], robot: Robot) -> list[Demonstration]:
    """Joint positions for every sample: continuous, within limits, and clear of the arm itself if possible.

    Raises:
        InputError: Naming the take and the sample that the arm cannot get to.
    """
    guides = [take.smoothed(_SMOOTHING) for take in takes]
    travels = [guide.travel() + 1e-9 * np.arange(len(guide.times)) for guide in guides]
    shares = np.linspace(0, 1, 2 + int(max(travel[-1] for travel in travels) / _STEP))
    clocks = [np.interp(shares * travel[-1], travel, take.times) for travel, take in zip(travels, takes)]
    waypoints = [guide.at(clock) for guide, clock in zip(guides, clocks)]
    positions, rotations = (np.stack(values, axis=1) for values in zip(*waypoints))

    found: list[tuple[float, list[Demonstration]]] = []
    for count in _SEEDS:
        paths, (step, index) = _track(robot, positions, rotations, _seeds(robot, count))
        stuck = index, int(np.searchsorted(takes[index].times[:-1], clocks[index][step]))
        for touching, path in islice(_ranked(robot, paths), 4):
            solved = [
                _every_sample(robot, take, interpolate(travel / travel[-1], shares, path[:, index]))
                for index, (take, travel) in enumerate(zip(takes, travels))
            ]
            missed = [(index, int(good.argmin())) for index, (_, good) in enumerate(solved) if not good.all()]
            if missed:
                stuck = missed[0]
                continue
            joints = [
                Demonstration(robot.joint_names, t.times, q, t.name, t.gripper, t.notes)
                for t, (q, _) in zip(takes, solved)
            ]
            if not touching:
                return joints
            found.append((touching, joints))
            break
    if not found:
        raise _refusal(robot, takes[stuck[0]], stuck[1])
    return min(found, key=lambda entry: entry[0])[1]


def _seeds(robot: Robot, count: int) -> Array:
    """(count, D): home, then positions ever more widely spread round it. Always the same."""
    lower = np.maximum(robot.limits.lower, robot.home - np.pi)
    upper = np.minimum(robot.limits.upper, robot.home + np.pi)
    draws = np.random.default_rng(0).uniform(lower, upper, (count, len(lower)))
    return robot.home + np.minimum(np.linspace(0, 2, count), 1)[:, None] * (draws - robot.home)


def _solve(robot: Robot, positions: Array, rotations: Array, seeds: Array, steps: int) -> tuple[Array, Array]:
    """Joint positions (N, D) for N poses, and whether each is near enough."""
    joints = inverse_kinematics(robot, positions, rotations, seeds, steps)[0]
    errors = pose_errors(robot.tool_pose(joints), positions, rotations).reshape(-1, 2, 3)
    return joints, (np.linalg.norm(errors, axis=2) <= _MISS).all(axis=1)


def _crowding(robot: Robot, joints: Array) -> Array:
    """(..., D): from 0 at ``_MARGIN`` inside the limits to 1 at the lower and -1 at the upper one."""
    low, high = joints - robot.limits.lower, robot.limits.upper - joints
    return np.maximum(1 - low / _MARGIN, 0) - np.maximum(1 - high / _MARGIN, 0)


def _advance(
    robot: Robot, joints: Array, postures: Array, positions: Array, rotations: Array, steps: int
) -> tuple[Array, Array]:
    """Move P postures' joints (P, H, D) to the H takes' next poses; also whether each got there (P, H)."""
    wish = 0.05 * np.clip(postures[:, None] - joints, -0.3, 0.3) + 0.08 * _crowding(robot, joints)
    targets = np.tile(positions, (len(joints), 1)), np.tile(rotations, (len(joints), 1, 1))
    moved, good = _solve(robot, *targets, (joints + wish).reshape(-1, joints.shape[2]), steps)
    return moved.reshape(joints.shape), good.reshape(joints.shape[:2])


def _track(robot: Robot, positions: Array, rotations: Array, seeds: Array) -> tuple[Array, tuple[int, int]]:
    """Follow K waypoints of H takes, (K, H, 3) and (K, H, 3, 3).

    Returns:
        The paths (P, K, H, D) of the postures that got through; if none did, the last one's waypoint and take.
    """
    count, takes = positions.shape[:2]
    paths = np.zeros((len(seeds), count, takes, seeds.shape[1]))
    postures, reached = _solve(robot, positions[0, 0], rotations[0, 0], seeds, 80)
    alive = np.flatnonzero(reached)
    if not len(alive):
        return paths[:0], (0, 0)
    joints = np.repeat(postures[alive, None], takes, axis=1)
    for steps in [40] + [3] * 15:  # settle first, or the spare joints would drift as the motion begins
        joints = _advance(robot, joints, postures[alive], positions[0], rotations[0], steps)[0]
    for step in range(count):
        moved, good = _advance(robot, joints, postures[alive], positions[step], rotations[step], 10)
        good &= np.abs(moved - joints).max(axis=2) <= _JUMP
        through = good.all(axis=1)
        if not through.any():
            return paths[:0], (step, int(good[good.sum(axis=1).argmax()].argmin()))
        alive, joints = alive[through], moved[through]
        paths[alive, step] = joints
    return paths[alive], (0, 0)


def _ranked(robot: Robot, paths: Array) -> Iterator[tuple[float, Array]]:
    """Paths (K, H, D) with their share of waypoints in self-collision: clear first, then short and alike."""
    colliding = []
    for path in sorted(paths, key=lambda path: _cost(robot, path)):
        if touching := float(touches_itself(robot, path.reshape(-1, path.shape[2])).mean()):
            colliding.append((touching, path))
        else:
            yield 0.0, path
    yield from sorted(colliding, key=lambda entry: entry[0])


def _cost(robot: Robot, path: Array) -> float:
    """Of a path (K, H, D): its length, the takes' spread, and how awkward its postures are."""
    length = np.linalg.norm(np.diff(path, axis=0), axis=2).sum(axis=0).mean()
    spread = np.linalg.norm(path - path.mean(axis=1, keepdims=True), axis=2).max(axis=1).mean()
    from_home = np.linalg.norm(path[0] - robot.home, axis=1).mean()
    crowding = np.abs(_crowding(robot, path)).sum(axis=2).mean()
    # The scene is not known yet, but an arm is mounted on something, and a low elbow is the first to meet it.
    heights = robot.link_poses(path[::5])[..., robot.tree.gain != 0, 2, 3]
    low = np.maximum(_HEADROOM - heights, 0).sum(axis=2).mean()
    return float(length + 4 * spread + 0.5 * from_home + 4 * crowding + 30 * low)


def _every_sample(robot: Robot, take: PoseTake, seeds: Array) -> tuple[Array, Array]:
    """Joint positions (N, D) for the poses as recorded, and whether each is reached on the seeds' branch."""
    joints, good = _solve(robot, take.positions, take.rotations, seeds, 20)
    return joints, good & (np.abs(joints - seeds).max(axis=1) <= _JUMP)


def _refusal(robot: Robot, take: PoseTake, stuck: int) -> InputError:
    """Tell a pose that is out of reach, at or soon after sample ``stuck``, from one that is only cut off."""
    samples, seeds = np.arange(max(stuck - 1, 0), min(stuck + 30, len(take.times))), _seeds(robot, 48)
    rows = np.repeat(samples, len(seeds))
    good = _solve(robot, take.positions[rows], take.rotations[rows], np.tile(seeds, (len(samples), 1)), 80)[1]
    beyond = samples[~good.reshape(len(samples), -1).any(axis=1)]
    sample = beyond[0] if len(beyond) else stuck
    problem = (
        f"is out of reach of {robot.name} with that orientation"
        if len(beyond)
        else f"cannot be reached by {robot.name} without a jump: no posture was found that follows every take "
        "within the joint limits"
    )
    place = ", ".join(f"{value:.3f}" for value in take.positions[sample])
    return InputError(
        f"{take.name}: sample {sample + 1}, at ({place}) m, {problem}; check the options 'units', "
        f"'quaternion' and 'offset', and that the poses are those of {robot.tool_link}"
    )
