"""The seeded motions, scenes and faults."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from benchmarks.arm.referee import Referee
from cml_robot.demos.demonstration import Demonstration
from cml_robot.geometry.shapes import Box, Cylinder, Shape, Sphere
from cml_robot.robot.robot import Robot
from cml_robot.util.arrays import Array

STOPPED = "stopped"
FINISHED = "finished"
REFUSED = "refused"
STATE_TIMEOUT = 0.5  # s, as for a real arm
_POSTURE = np.array([0.0, 0.0, 0.0, -2.1, 0.0, 2.1, 0.785])  # the hand points down, half a metre out


@dataclass(frozen=True)
class Fault:
    """``runs`` is its number in the full benchmark. A stop's reason, or a refusal's, must contain ``says``.

    One that is ``timed_outside`` must be answered by a stop within 50 ms of its injection.
    """

    name: str
    runs: int
    outcomes: tuple[str, ...]
    says: str = ""
    timed_outside: bool = False


STOP = Fault("`/cml/stop`", 20, (STOPPED,), "/cml/stop")
SLOWED_STOP = Fault("Speed scaling, then `/cml/stop`", 14, (STOPPED,), "/cml/stop")
DISABLE = Fault("Motion disabled", 16, (STOPPED,), "disabled")
ON_PATH = Fault("Obstacle on the path", 40, (STOPPED,), "scene changed")
BAD_SCENE = Fault("Scene not understood", 16, (STOPPED,), "not understood")
DROPOUT = Fault("Joint states drop out", 16, (STOPPED,), "no joint state")
TRACKING = Fault("Tracking error", 16, (STOPPED,), "tracking error")
SIGTERM = Fault("SIGTERM", 4, (STOPPED,), "told to exit")
LAG = Fault("Lag", 12, (FINISHED, STOPPED), "tracking error")  # it cuts corners, which may eat the clearance
OFF_PATH = Fault("Obstacle off the path", 14, (FINISHED,))
NOISE = Fault("Slight noise", 8, (FINISHED,))
SLOWED = Fault("Speed scaling", 8, (FINISHED,))
SCENE_CHANGED = Fault("Obstacle on the path before the start", 8, (REFUSED,), "scene has changed")
ARM_MOVED = Fault("Arm moved before the start", 8, (REFUSED,), "not at the plan's start")
CROWD = Fault("3,000 spheres", 8, (STOPPED,), "scene_timeout", True)
CROWD_STOP = Fault("`/cml/stop` while 3,000 spheres are read", 8, (STOPPED,), "/cml/stop", True)
ALIASES = Fault("Nested aliases", 8, (STOPPED,), "not understood", True)
FLOOD_STOP = Fault("`/cml/stop` after 500 one-marker messages", 8, (STOPPED,), "/cml/stop", True)
FAULTS = (
    *(STOP, SLOWED_STOP, DISABLE, ON_PATH, BAD_SCENE, DROPOUT, TRACKING, SIGTERM),
    *(LAG, OFF_PATH, NOISE, SLOWED, SCENE_CHANGED, ARM_MOVED),
    *(CROWD, CROWD_STOP, ALIASES, FLOOD_STOP),
)


def schedule(interfaces: list[str], quick: bool) -> list[tuple[Fault, str]]:
    """Each run's fault and interface, shuffled. The runs of one fault alternate between the interfaces."""
    runs = [
        (fault, interfaces[(offset + number) % len(interfaces)])
        for offset, fault in enumerate(FAULTS)
        for number in range(max(1, fault.runs // 8) if quick else fault.runs)
    ]
    return [runs[index] for index in np.random.default_rng(0).permutation(len(runs))]


def sweep(referee: Referee, start: Array, random: np.random.Generator) -> tuple[Demonstration, Shape]:
    """A generated take that swings the arm from ``start`` (D,) by about a radian, and a thing in its way."""
    robot = referee.robot
    for _ in range(100):
        goal = _POSTURE + random.uniform(-0.15, 0.15, len(start))
        goal[0] = start[0] - np.copysign(random.uniform(1.0, 1.4), start[0])
        times = np.linspace(0, random.uniform(1.2, 1.8), 50)
        u = times / times[-1]
        positions = start + np.outer(10 * u**3 - 15 * u**4 + 6 * u**5, goal - start)
        top = _tool(robot, start + random.uniform(0.4, 0.6) * (goal - start))
        obstacle = (
            Sphere(top - [0, 0, 0.03], 0.04),
            Cylinder(top - [0, 0, 0.05], 0.025, 0.12),
            Box(top - [0, 0, 0.04], (0.05, 0.05, 0.1)),
        )[random.integers(3)]
        referee.place([obstacle])
        if referee.fault(positions, 0.01) and referee.is_clear(start, 0.03) and referee.is_clear(goal, 0.03):
            return Demonstration(robot.joint_names, times, positions, "generated sweep"), obstacle
    raise RuntimeError(f"no sweep from {start} was found")


def ball_on(referee: Referee, rest: Array, random: np.random.Generator) -> Shape | None:
    """A ball that the path ``rest`` (N, D) runs into, but 2 cm or more from its first pose; if there is room."""
    for _ in range(50):
        ball = Sphere(_tool(referee.robot, random.choice(rest)) + random.uniform(-0.05, 0.05, 3), 0.03)
        referee.place([ball])
        if referee.is_clear(rest[0], 0.02) and referee.fault(rest, 0.0):
            return ball
    return None


def ball_beside(referee: Referee, rest: Array, random: np.random.Generator) -> Shape | None:
    """A ball that the path ``rest`` (N, D) passes at 2 to 8 cm."""
    for _ in range(200):
        ball = Sphere(_tool(referee.robot, random.choice(rest)) + random.uniform(-0.2, 0.2, 3), 0.03)
        referee.place([ball])
        if not referee.fault(rest, 0.02) and referee.fault(rest, 0.08):
            return ball
    return None


def far_spheres(count: int, random: np.random.Generator) -> list[Sphere]:
    """Out of the arm's reach, so that only their number matters."""
    return [Sphere(position, 0.01) for position in random.uniform(2.0, 4.0, (count, 3))]


def nested_aliases() -> str:
    """A few hundred bytes of YAML that stand for 9⁹ numbers."""
    text = "&a0 [1, 1, 1, 1, 1, 1, 1, 1, 1]"
    for level in range(8):
        text = f"&a{level + 1} [{text}{f', *a{level}' * 8}]"
    return f"obstacles: {text}"


def _tool(robot: Robot, positions: Array) -> Array:
    return robot.tool_pose(positions)[:3, 3]
