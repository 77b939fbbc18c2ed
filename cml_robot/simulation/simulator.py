"""An arm under gravity whose motors track a trajectory, measured with PyBullet's own geometry.

``Simulator.execute`` runs a whole plan. Without a plan, step it yourself:

- ``set_obstacles`` and then ``set_objects`` place or replace the scene, at any time.
- ``command`` and then ``step`` advance it by ``time_step``.
- ``close_gripper`` and ``open_gripper`` work any tool; ``grip`` gives finger joints their own targets. Fingers
  stall on an object and hold it by friction.
- ``gripper_state`` says what they hold or that they closed on air, and ``object_poses`` where the objects are.
- ``measure`` gives the clearance now. ``record`` begins a ``Recording``: call its ``add`` after each step, and
  its ``finish`` for the ``Execution``, which says whether the job failed. Keep one going until the object has
  been let go, for only the release tells a set-down from a collision.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cml_robot.errors import ExecutionError, InputError
from cml_robot.execution.interlocks import check_simulated_model
from cml_robot.geometry.shapes import Shape
from cml_robot.scene.objects import SceneObject, checked_objects
from cml_robot.simulation.bullet_records import BASE_LINK, JointReading, Pose
from cml_robot.simulation.depth_camera import DepthCamera
from cml_robot.simulation.fingers import Fingers
from cml_robot.simulation.gearing import read_gearing
from cml_robot.simulation.hand import GripperState, Hand
from cml_robot.simulation.measuring import FAR, Survey, survey
from cml_robot.simulation.measuring import Measurement as Measurement
from cml_robot.simulation.near_cells import obstacles_to_simulate
from cml_robot.simulation.objects import Objects
from cml_robot.simulation.recording import Execution as Execution
from cml_robot.simulation.recording import Recording
from cml_robot.simulation.world import GRAVITY, World

if TYPE_CHECKING:
    from cml_robot.robot.robot import Robot
    from cml_robot.safety.plan import Plan

_POSITION_GAIN = 0.5  # share of a position error that a motor removes in one step
_UNSTATED_EFFORT = 1000.0  # N m or N, for a joint whose URDF gives none
_SETTLING_STEPS = 12
_SETTLING_STEPS_OF_OBJECTS = 180  # in which the fingers finish, and what they let go of comes to rest
_SOLVER_ITERATIONS = 50  # PyBullet's default
_SOLVER_ITERATIONS_WITH_OBJECTS = 150  # a grasp is a closed chain of light bodies, which converges slowly


class Snapshot(NamedTuple):
    """Where everything is: all of the world's joints, and the bodies of obstacles and objects."""

    joints: Sequence[float]
    bodies: Sequence[Pose]


class Simulator:
    """PyBullet physics, as a context manager. The arm starts at rest at ``robot.home``.

    With ``gui`` it opens a window.
    """

    time_step = 1 / 240  # s
    _far = FAR  # m, up to which distances are measured

    def __init__(self, robot: Robot, obstacles: Iterable[Shape] = (), gui: bool = False) -> None:
        self._robot = robot
        self._names = tuple(robot.joint_names)
        self._gui = gui
        self._world = world = World(robot, gui)
        try:
            world.setGravity(0, 0, -GRAVITY)
            world.setTimeStep(self.time_step)
            world.changeDynamics(world.arm, BASE_LINK, linearDamping=0, angularDamping=0)
            self._joints = [world.joints[name] for name in self._names]
            self._gearing = read_gearing(robot)
            self._held = dict(robot.held_joints)
            self.fingers = _fingers(robot, world)  # name: (lower, upper)
            self._objects = Objects(world, self.time_step)
            self._fingers = Fingers(world, robot, self._gearing)
            self._hand = Hand(world, robot, self._objects, self._fingers, self.time_step)
            self._closure_goal: float | None = None  # towards which the fingers' targets are moving
            self._placed: tuple[Shape, ...] = ()  # the obstacles that have bodies
            self._last_survey: Survey | None = None
            self._set_held({})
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
        """Free the physics engine, and close any window."""
        self._world.close()

    @property
    def positions(self) -> np.ndarray:
        """(D,) rad or m."""
        positions, _ = self._read(self._joints)
        return np.array(positions)

    @property
    def velocities(self) -> np.ndarray:
        """(D,) rad/s or m/s."""
        _, velocities = self._read(self._joints)
        return np.array(velocities)

    @property
    def held_states(self) -> dict[str, tuple[float, float]]:
        """Position and velocity of each joint outside the arm."""
        world = self._world
        return {
            name: JointReading.of(world.getJointState(world.arm, world.joints[name])) for name in self._held
        }

    @property
    def gripper_state(self) -> GripperState:
        """Its ``closure``, whether it is ``moving``, what it is ``holding``, and whether it ``closed_on_air``."""
        return self._hand.state

    @property
    def object_poses(self) -> dict[str, Pose]:
        """The ``position`` and ``orientation`` of each object that has a shape, by name."""
        return {name: self._objects.pose(name) for name in self._objects.bodies}

    def grip(self, positions: Mapping[str, float]) -> None:
        """From the next ``command`` on, drive these ``fingers`` there, as far as their travel allows."""
        targets = {}
        for name, position in positions.items():
            if name not in self.fingers or not math.isfinite(position):
                raise InputError(
                    f"The simulator cannot move {name} to {position}; its fingers are {list(self.fingers)}."
                )
            lower, upper = self.fingers[name]
            targets[name] = min(max(position, lower), upper)
        self._closure_goal = None
        before = self._fingers.commanded
        self._set_held(targets)
        if not math.isclose(self._fingers.commanded, before, abs_tol=1e-9):
            self._hand.work(closes=self._fingers.commanded > before)

    def close_gripper(self) -> None:
        """Begin to close the fingers. A tool without any takes the object that it is at."""
        self._closure_goal = 1.0
        self._hand.work(closes=True)

    def open_gripper(self) -> None:
        """Begin to open the fingers. A tool without any lets go."""
        self._closure_goal = 0.0
        self._hand.work(closes=False)

    def set_obstacles(self, obstacles: Iterable[Shape]) -> None:
        """Replace all obstacles. One that has an object's name is left to that object, as in ``Scene.obstacles``."""
        given = tuple(obstacles)
        self._place_obstacles(given, self._objects.bodies)
        self._obstacles = given

    def set_objects(self, objects: Iterable[SceneObject]) -> None:
        """Replace all objects. Those with a shape become bodies.

        One that is given just as it was last time stays where the physics has taken it, even in the hand. To put it
        back, set none first.
        """
        shaped = [thing for thing in checked_objects(list(objects), "objects") if thing.shape is not None]
        self._objects.check(shaped)
        names = [thing.name for thing in shaped]
        if _apart_from(self._obstacles, names) != self._placed:
            self._place_obstacles(self._obstacles, names)
        for name in self._objects.outdated(shaped):
            self._hand.forget(name)
            self._objects.remove(name)
        self._fingers.engage(bool(shaped))
        iterations = _SOLVER_ITERATIONS_WITH_OBJECTS if shaped else _SOLVER_ITERATIONS
        self._world.setPhysicsEngineParameter(numSolverIterations=iterations)
        self._objects.add(shaped)
        self._stepped = False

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
        self._drive(self._checked(positions, "positions"), rates)

    def _drive(self, positions: np.ndarray, rates: np.ndarray) -> None:
        # Bullet compares its target with the position before the step.
        targets = positions - rates * self.time_step
        efforts = {**self._world.efforts, **self._fingers.efforts}
        self._world.drive(
            self._motors,
            targetPositions=(self._gearing.from_arm @ targets + self._offsets).tolist(),
            targetVelocities=(self._gearing.from_arm @ rates).tolist(),
            forces=[efforts[joint] or _UNSTATED_EFFORT for joint in self._motors],
            positionGains=[_POSITION_GAIN] * len(self._motors),
            velocityGains=[1.0] * len(self._motors),
        )

    def step(self) -> None:
        """Advance the physics by ``time_step``."""
        self._world.move_obstacles(self.time_step)
        self._world.stepSimulation()
        self._stepped = True
        self._objects.after_step()
        self._hand.watch()
        goal = self._closure_goal
        if goal is not None and not math.isclose(self._fingers.commanded, goal, abs_tol=1e-12):
            self._set_held(self._fingers.towards(goal, self.time_step))

    def measure(self) -> Measurement:
        """The clearance and the contacts as the arm now stands, with what it carries.

        What lies beneath a carried object is left out, as it may be about to be put there.
        """
        return self._survey().measurement()

    def look(self, camera: DepthCamera, rng: np.random.Generator) -> np.ndarray:
        """What a depth camera sees now: points (H, W, 3) in its parent's frame, NaN where it sees nothing."""
        return camera.look(self._world, self._robot.link_poses(self.positions), rng)

    def snapshot(self) -> Snapshot:
        world = self._world
        joints, _ = self._read(list(world.joints.values()))
        return Snapshot(joints, [Pose(*world.getBasePositionAndOrientation(body)) for body in self._bodies()])

    def show(self, snapshot: Snapshot) -> None:
        """Put everything where it is in another simulator with the same contents, without physics."""
        world = self._world
        for joint, position in zip(world.joints.values(), snapshot.joints, strict=True):
            world.resetJointState(world.arm, joint, position)
        for body, pose in zip(self._bodies(), snapshot.bodies, strict=True):
            world.resetBasePositionAndOrientation(body, *pose)

    def drawing_paused(self) -> AbstractContextManager[None]:
        """Within it, changes do not each wait for the window."""
        return self._world.drawing_paused()

    def record(self) -> Recording:
        """Begin to record a run."""
        return Recording(lambda: (self.positions, self._survey()), self._hand, self._objects, self._far)

    def execute(self, plan: Plan, on_step: Callable[[float], object] | None = None) -> Execution:
        """Place the arm at the plan's start, run the plan and measure at every step.

        A simulator without obstacles of its own runs the plan among those of the plan's scene, and so with objects.
        Among objects the gripper works as the plan says.
        With a window this takes as long as the motion; without, it runs as fast as it can.
        The result has ``min_clearance`` in m and ``collisions``. For a job it also has ``objects``, which gives each
        one's final pose by name, and ``failure``, which is None if all went well.

        Args:
            on_step: Called with the time in s, at the start and after each step. It may read the simulator.
        """
        trajectory = plan.trajectory
        if tuple(trajectory.joint_names) != self._names:
            raise ExecutionError(
                f"The plan moves {', '.join(trajectory.joint_names)}; "
                f"the robot {self._robot.name} has {', '.join(self._names)}."
            )
        check_simulated_model(self._robot, plan)
        own_objects = self._objects.given
        objects = own_objects or _as_placed(plan.scene.objects, self._obstacles)
        with ExitStack() as undo:
            if not self._obstacles:
                undo.callback(self.set_obstacles, ())
                self.set_obstacles(obstacles_to_simulate(self._robot, plan))
            if any(thing.shape is not None for thing in objects):
                if not own_objects:
                    undo.callback(self.set_objects, ())
                undo.callback(self._restore_fingers, dict(self._held), not own_objects)
                self._begin_job(plan, objects)
            return self._follow(plan, on_step or (lambda _: None))

    def _begin_job(self, plan: Plan, objects: Sequence[SceneObject]) -> None:
        self.set_objects(())
        self._closure_goal = None
        if plan.gripper and plan.gripper[0].closes:
            self._set_held(self._fingers.at(0.0))
        self.reset(plan.trajectory.positions[0])
        self._hand.begin(meant=plan.handled)
        self.set_objects(objects)

    def _restore_fingers(self, held: Mapping[str, float], objects_leave: bool) -> None:
        self._hand.meant = None
        if objects_leave:
            self._closure_goal = None
            self._set_held(held)
            self.reset(self.positions)
            self._hand.begin()

    def _follow(self, plan: Plan, on_step: Callable[[float], object]) -> Execution:
        trajectory = plan.trajectory
        has_objects = bool(self._objects.bodies)
        events = list(zip(plan.gripper, plan.handled, strict=True)) if has_objects else []
        settling = _SETTLING_STEPS_OF_OBJECTS if has_objects else _SETTLING_STEPS
        steps = math.ceil(trajectory.duration / self.time_step) + settling
        times = self.time_step * np.arange(steps + 1)
        along = np.minimum(times, trajectory.duration)
        wanted = trajectory.sample(along)
        rates = trajectory.sample(along, derivative=1)
        self.reset(wanted[0])
        self._world.rewind_obstacles()
        recording = self.record()
        recording.add(0.0)
        on_step(0.0)
        began = time.monotonic()
        for index in range(1, steps + 1):
            while events and events[0][0].at < times[index]:
                event, name = events.pop(0)
                if event.closes:
                    self.close_gripper()
                    recording.expect(None if name is None else plan.scene.object(name))
                else:
                    self.open_gripper()
            self._drive(wanted[index], rates[index])
            self.step()
            recording.add(times[index])
            on_step(times[index])
            if self._gui:
                time.sleep(max(0.0, began + times[index] - time.monotonic()))
        return recording.finish()

    def _bodies(self) -> list[int]:
        """In an order that depends only on the contents."""
        objects = self._objects.bodies
        return [*self._world.bodies, *(objects[name].number for name in sorted(objects))]

    def _survey(self) -> Survey:
        self._last_survey = survey(
            self._world, self._objects, self._hand, self._stepped, self._last_survey, self._far
        )
        return self._last_survey

    def _place_obstacles(self, obstacles: Sequence[Shape], object_names: Iterable[str]) -> None:
        placed = _apart_from(obstacles, object_names)
        self._world.set_obstacles(placed)
        self._placed = placed

    def _set_held(self, targets: Mapping[str, float]) -> None:
        self._held.update(targets)
        self._offsets = self._gearing.from_held @ [*self._held.values(), 1.0]
        self._fingers.follow(self._offsets)

    def _read(self, joints: list[int]) -> tuple[tuple[float, ...], tuple[float, ...]]:
        positions, velocities, *_ = zip(*self._world.getJointStates(self._world.arm, joints))
        return positions, velocities

    def _checked(self, values: ArrayLike, what: str) -> np.ndarray:
        array = np.asarray(values, dtype=float)
        if array.shape != (len(self._names),) or not np.isfinite(array).all():
            raise InputError(f"The simulator needs {len(self._names)} finite joint {what}, not {array}.")
        return array


class ContactSimulator(Simulator):
    """It has the same physics and finds the same collisions, but saves the time of measuring clearances above 1 mm."""

    _far = 0.001


def _apart_from(obstacles: Sequence[Shape], names: Iterable[str]) -> tuple[Shape, ...]:
    taken = set(names)
    return tuple(shape for shape in obstacles if getattr(shape, "name", None) not in taken)


def _as_placed(objects: Sequence[SceneObject], obstacles: Sequence[Shape]) -> list[SceneObject]:
    """A plan's objects, each with the shape and pose of the simulator's obstacle of its name, if there is one."""
    shapes = {shape.name: shape for shape in obstacles}
    placed = []
    for thing in objects:
        shape = shapes.get(thing.name)
        if shape is None or thing.shape is None:
            placed.append(thing)
        else:
            placed.append(replace(thing, position=shape.position, orientation=shape.orientation, shape=shape))
    return placed


def _fingers(robot: Robot, world: World) -> dict[str, tuple[float, float]]:
    """The travel of each held joint that has limits and does not carry the tool."""
    carriers = [world.links.get(robot.tool_link, BASE_LINK)]
    while carriers[-1] != BASE_LINK:
        carriers.append(world.parents[carriers[-1]])
    travel = {name: world.travel[name] for name in robot.held_joints if world.joints[name] not in carriers}
    return {name: (lower, upper) for name, (lower, upper) in travel.items() if lower < upper}
