"""An arm under gravity whose motors track a trajectory, measured with PyBullet's own geometry."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING
from xml.etree import ElementTree

import numpy as np
from numpy.typing import ArrayLike

from cml_robot.errors import ExecutionError, InputError
from cml_robot.execution.interlocks import check_simulated_model
from cml_robot.geometry.shapes import Shape
from cml_robot.simulation.world import World

if TYPE_CHECKING:
    from cml_robot.motion.trajectory import Trajectory
    from cml_robot.robot.robot import Robot
    from cml_robot.safety.plan import Plan

FAR = 0.25  # m; larger distances are reported as this
_POSITION_GAIN = 0.5  # share of a position error that a motor removes in one step
_UNSTATED_EFFORT = 1000.0  # N m or N, for a joint whose URDF gives none
_SETTLING_STEPS = 12


@dataclass(frozen=True)
class Measurement:
    """The arm among the obstacles at one instant. Contacts that ``touchable_by`` allows are left out."""

    clearance: float  # m, negative in penetration, at most FAR
    contacts: int  # pairs of a link and an obstacle that touch


@dataclass(frozen=True, eq=False)
class Execution:
    """What was measured during one motion."""

    min_clearance: float  # m
    collisions: int  # times that the arm went from free to touching
    times: np.ndarray  # (N,) s
    positions: np.ndarray  # (N, D) rad or m
    clearances: np.ndarray | None = None  # (N,) m


class Simulator:
    """A context manager. The arm starts at rest at ``robot.home``; arrays follow ``robot.joint_names``."""

    time_step = 1 / 240  # s

    def __init__(self, robot: Robot, obstacles: Iterable[Shape] = (), gui: bool = False) -> None:
        self._robot = robot
        self._names = tuple(robot.joint_names)
        self._gui = gui
        self._world = world = World(robot, gui)
        try:
            world.setGravity(0, 0, -9.81)
            world.setTimeStep(self.time_step)
            world.changeDynamics(world.arm, -1, linearDamping=0, angularDamping=0)
            self._joints = [world.joints[name] for name in self._names]
            motors, self._gearing, self._held_gearing = _motors(robot)
            self._held = dict(robot.held_joints)
            self.fingers = _fingers(robot, world)  # name: (lower, upper)
            self.grip({})
            self._motors = [world.joints[name] for name in motors]
            self.reset(robot.home)
            self.set_obstacles(obstacles)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Simulator:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._world.close()

    @property
    def positions(self) -> np.ndarray:
        """(D,) rad or m."""
        return self._state(0)

    @property
    def velocities(self) -> np.ndarray:
        """(D,) rad/s or m/s."""
        return self._state(1)

    @property
    def held_states(self) -> dict[str, tuple[float, float]]:
        """Position and velocity of each joint outside the arm."""
        world = self._world
        return {name: world.getJointState(world.arm, world.joints[name])[:2] for name in self._held}

    def grip(self, positions: Mapping[str, float]) -> None:
        """From the next ``command`` on, drive these ``fingers`` there, as far as their travel allows."""
        for name, position in positions.items():
            if name not in self.fingers or not math.isfinite(position):
                raise InputError(
                    f"The simulator cannot move {name} to {position}; its fingers are {list(self.fingers)}."
                )
            self._held[name] = min(max(position, self.fingers[name][0]), self.fingers[name][1])
        self._offsets = self._held_gearing @ [*self._held.values(), 1.0]

    def set_obstacles(self, obstacles: Iterable[Shape]) -> None:
        """Replace all obstacles."""
        self._obstacles = tuple(obstacles)
        self._world.set_obstacles(self._obstacles)

    def reset(self, positions: ArrayLike) -> None:
        """Put the arm at rest at ``positions`` (D,), without physics, and hold it there."""
        targets = self._checked(positions, "positions")
        for joint, value in zip(self._motors, self._gearing @ targets + self._offsets, strict=True):
            self._world.resetJointState(self._world.arm, joint, value, 0.0)
        self.command(targets, np.zeros(len(targets)))
        self._stepped = False

    def command(self, positions: ArrayLike, velocities: ArrayLike) -> None:
        """Give the motors the state, (D,) each, that the arm should have after the next step."""
        rates = self._checked(velocities, "velocities")
        # Bullet compares its target with the position before the step.
        targets = self._checked(positions, "positions") - rates * self.time_step
        self._world.drive(
            self._motors,
            targetPositions=(self._gearing @ targets + self._offsets).tolist(),
            targetVelocities=(self._gearing @ rates).tolist(),
            forces=[self._world.efforts[joint] or _UNSTATED_EFFORT for joint in self._motors],
            positionGains=[_POSITION_GAIN] * len(self._motors),
            velocityGains=[1.0] * len(self._motors),
        )

    def step(self) -> None:
        """Advance the physics by ``time_step``."""
        self._world.stepSimulation()
        self._stepped = True

    def measure(self) -> Measurement:
        world = self._world
        clearance, touching = FAR, set()
        for body, allowed in world.bodies.items():
            for point in world.getClosestPoints(world.arm, body, FAR):
                link, distance = point[3], point[8]
                if link not in allowed:
                    clearance = min(clearance, distance)
                    if distance <= 0:
                        touching.add((link, body))
        if self._stepped:
            # The solver can hold a link that pushes on an obstacle a hair's breadth away from it.
            for point in world.getContactPoints(world.arm):
                body, link, force = point[2], point[3], point[9]
                if force > 0 and body in world.bodies and link not in world.bodies[body]:
                    touching.add((link, body))
        return Measurement(min(clearance, 0.0) if touching else clearance, len(touching))

    def execute(self, plan: Plan) -> Execution:
        """Place the arm at the plan's start, run the plan and measure at every step.

        A simulator without obstacles of its own runs the plan among those of the plan's scene.
        With a window this takes as long as the motion; without, it runs as fast as it can.
        """
        trajectory = plan.trajectory
        if tuple(trajectory.joint_names) != self._names:
            raise ExecutionError(
                f"The plan moves {', '.join(trajectory.joint_names)}; "
                f"the robot {self._robot.name} has {', '.join(self._names)}."
            )
        check_simulated_model(self._robot, plan)
        if self._obstacles:
            return self._follow(trajectory)
        try:
            self.set_obstacles(plan.scene.obstacles)
            return self._follow(trajectory)
        finally:
            self.set_obstacles(())

    def _follow(self, trajectory: Trajectory) -> Execution:
        steps = math.ceil(trajectory.duration / self.time_step) + _SETTLING_STEPS
        times = self.time_step * np.arange(steps + 1)
        along = np.minimum(times, trajectory.duration)
        wanted, rates = trajectory.sample(along), trajectory.sample(along, 1)
        self.reset(wanted[0])
        positions, measurements = [self.positions], [self.measure()]
        began = time.monotonic()
        for index in range(1, steps + 1):
            self.command(wanted[index], rates[index])
            self.step()
            positions.append(self.positions)
            measurements.append(self.measure())
            if self._gui:
                time.sleep(max(0.0, began + times[index] - time.monotonic()))
        clearances = np.array([measurement.clearance for measurement in measurements])
        touching = np.array([False] + [measurement.contacts > 0 for measurement in measurements])
        collisions = int(np.sum(touching[1:] & ~touching[:-1]))
        return Execution(float(clearances.min()), collisions, times, np.array(positions), clearances)

    def _state(self, column: int) -> np.ndarray:
        return np.array([row[column] for row in self._world.getJointStates(self._world.arm, self._joints)])

    def _checked(self, values: ArrayLike, what: str) -> np.ndarray:
        array = np.asarray(values, dtype=float)
        if array.shape != (len(self._names),) or not np.isfinite(array).all():
            raise InputError(f"The simulator needs {len(self._names)} finite joint {what}, not {array}.")
        return array


def _fingers(robot: Robot, world: World) -> dict[str, tuple[float, float]]:
    """The travel of each held joint that has limits and does not carry the tool."""
    carriers = [world.links.get(robot.tool_link, -1)]
    while carriers[-1] >= 0:
        carriers.append(world.parents[carriers[-1]])
    travel = {name: world.travel[name] for name in robot.held_joints if world.joints[name] not in carriers}
    return {name: (lower, upper) for name, (lower, upper) in travel.items() if lower < upper}


def _motors(robot: Robot) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Return all M movable joints, with G (M, D) and C (M, H + 1) that put them at G q + C (h, 1).

    Besides the arm's there are the H held joints h, and those that mimic another, which PyBullet ignores.
    """
    count = len(robot.joint_names)
    *units, constant = np.eye(count + len(robot.held_joints) + 1)
    rows = dict(zip([*robot.joint_names, *robot.held_joints], units, strict=True))
    joints = ElementTree.parse(robot.urdf).findall("joint[mimic]")
    mimics = {j.attrib["name"]: j.findall("mimic")[0].attrib for j in joints if j.get("type") != "fixed"}
    for _ in mimics:  # a mimic joint may follow another
        for name, mimic in mimics.items():
            if mimic["joint"] in rows:
                multiplier, offset = float(mimic.get("multiplier", 1)), float(mimic.get("offset", 0))
                rows[name] = multiplier * rows[mimic["joint"]] + offset * constant
    table = np.array(list(rows.values()))
    return list(rows), table[:, :count], table[:, count:]
