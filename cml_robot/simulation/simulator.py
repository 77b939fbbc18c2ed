"""An arm under gravity whose motors track a trajectory, measured with PyBullet's own geometry."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple
from xml.etree import ElementTree

import numpy as np
from numpy.typing import ArrayLike

from cml_robot.errors import ExecutionError, InputError
from cml_robot.execution.interlocks import check_simulated_model
from cml_robot.geometry.shapes import Shape
from cml_robot.simulation.bullet_records import BASE_LINK, ContactPoint, JointReading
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
            world.changeDynamics(world.arm, BASE_LINK, linearDamping=0, angularDamping=0)
            self._joints = [world.joints[name] for name in self._names]
            self._gearing = _gearing(robot)
            self._held = dict(robot.held_joints)
            self.fingers = _fingers(robot, world)  # name: (lower, upper)
            self.grip({})
            self._motors = [world.joints[name] for name in self._gearing.motors]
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
        return np.array([reading.position for reading in self._read(self._joints)])

    @property
    def velocities(self) -> np.ndarray:
        """(D,) rad/s or m/s."""
        return np.array([reading.velocity for reading in self._read(self._joints)])

    @property
    def held_states(self) -> dict[str, tuple[float, float]]:
        """Position and velocity of each joint outside the arm."""
        world = self._world
        return {
            name: JointReading.of(world.getJointState(world.arm, world.joints[name])) for name in self._held
        }

    def grip(self, positions: Mapping[str, float]) -> None:
        """From the next ``command`` on, drive these ``fingers`` there, as far as their travel allows."""
        for name, position in positions.items():
            if name not in self.fingers or not math.isfinite(position):
                raise InputError(
                    f"The simulator cannot move {name} to {position}; its fingers are {list(self.fingers)}."
                )
            lower, upper = self.fingers[name]
            self._held[name] = min(max(position, lower), upper)
        self._offsets = self._gearing.from_held @ [*self._held.values(), 1.0]

    def set_obstacles(self, obstacles: Iterable[Shape]) -> None:
        """Replace all obstacles."""
        self._obstacles = tuple(obstacles)
        self._world.set_obstacles(self._obstacles)

    def reset(self, positions: ArrayLike) -> None:
        """Put the arm at rest at ``positions`` (D,), without physics, and hold it there."""
        targets = self._checked(positions, "positions")
        motor_positions = self._gearing.from_arm @ targets + self._offsets
        for joint, value in zip(self._motors, motor_positions, strict=True):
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
            targetPositions=(self._gearing.from_arm @ targets + self._offsets).tolist(),
            targetVelocities=(self._gearing.from_arm @ rates).tolist(),
            forces=[self._world.efforts[joint] or _UNSTATED_EFFORT for joint in self._motors],
            positionGains=[_POSITION_GAIN] * len(self._motors),
            velocityGains=[1.0] * len(self._motors),
        )

    def step(self) -> None:
        """Advance the physics by ``time_step``."""
        self._world.stepSimulation()
        self._stepped = True

    def measure(self) -> Measurement:
        """The clearance and the contacts as the arm now stands."""
        world = self._world
        clearance = FAR
        touching = set()
        for body, allowed_links in world.bodies.items():
            for point in map(ContactPoint.of, world.getClosestPoints(world.arm, body, FAR)):
                if point.link not in allowed_links:
                    clearance = min(clearance, point.distance)
                    if point.distance <= 0:
                        touching.add((point.link, body))
        if self._stepped:
            # The solver can hold a link that pushes on an obstacle a hair's breadth away from it.
            for point in map(ContactPoint.of, world.getContactPoints(world.arm)):
                body = point.other_body
                if point.normal_force > 0 and body in world.bodies and point.link not in world.bodies[body]:
                    touching.add((point.link, body))
        if touching:
            clearance = min(clearance, 0.0)
        return Measurement(clearance, contacts=len(touching))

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
        wanted = trajectory.sample(along)
        rates = trajectory.sample(along, derivative=1)
        self.reset(wanted[0])
        positions = [self.positions]
        measurements = [self.measure()]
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

    def _read(self, joints: list[int]) -> list[JointReading]:
        return [JointReading.of(record) for record in self._world.getJointStates(self._world.arm, joints)]

    def _checked(self, values: ArrayLike, what: str) -> np.ndarray:
        array = np.asarray(values, dtype=float)
        if array.shape != (len(self._names),) or not np.isfinite(array).all():
            raise InputError(f"The simulator needs {len(self._names)} finite joint {what}, not {array}.")
        return array


def _fingers(robot: Robot, world: World) -> dict[str, tuple[float, float]]:
    """The travel of each held joint that has limits and does not carry the tool."""
    carriers = [world.links.get(robot.tool_link, BASE_LINK)]
    while carriers[-1] != BASE_LINK:
        carriers.append(world.parents[carriers[-1]])
    travel = {name: world.travel[name] for name in robot.held_joints if world.joints[name] not in carriers}
    return {name: (lower, upper) for name, (lower, upper) in travel.items() if lower < upper}


class _Gearing(NamedTuple):
    """All M movable joints stand at from_arm q + from_held (h, 1).

    Besides the arm's joints q there are the H held joints h, and those that mimic another, which PyBullet ignores.
    """

    motors: list[str]  # (M,)
    from_arm: np.ndarray  # (M, D)
    from_held: np.ndarray  # (M, H + 1)


def _gearing(robot: Robot) -> _Gearing:
    count = len(robot.joint_names)
    *units, constant = np.eye(count + len(robot.held_joints) + 1)
    rows = dict(zip([*robot.joint_names, *robot.held_joints], units, strict=True))
    mimics = {
        joint.attrib["name"]: joint.findall("mimic")[0].attrib
        for joint in ElementTree.parse(robot.urdf).findall("joint[mimic]")
        if joint.get("type") != "fixed"
    }
    for _ in mimics:  # a mimic joint may follow another
        for name, mimic in mimics.items():
            if mimic["joint"] in rows:
                multiplier = float(mimic.get("multiplier", 1))
                offset = float(mimic.get("offset", 0))
                rows[name] = multiplier * rows[mimic["joint"]] + offset * constant
    table = np.array(list(rows.values()))
    return _Gearing(motors=list(rows), from_arm=table[:, :count], from_held=table[:, count:])
