"""The planner and its two peers. Each turns a task into a joint path (N, D), or None."""

from __future__ import annotations

import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from movement_primitives.dmp import DMP, CouplingTermObstacleAvoidance3D
from ompl import base, geometric, util

import cml_robot as cml
from benchmarks.arm.referee import TOLERANCE, Referee
from cml_robot.util.arrays import Array

RESOLUTION = 0.05  # rad between the poses that RRT-Connect checks
DMP_SETTINGS = [(gamma, beta / np.pi) for gamma in (100, 300, 1000, 3000) for beta in (8, 20)]

util.setLogLevel(util.LOG_NONE)
util.RNG.setSeed(1)


@dataclass(frozen=True)
class Outcome:
    """A path or None, its CPU time in s, and what the dense check has against it."""

    path: Array | None
    seconds: float
    fault: str | None = None

    @property
    def good(self) -> bool:
        """Whether there is a path, and it passed."""
        return self.path is not None and self.fault is None


def ours(task: cml.Task, referee: Referee, budget: float = 5.0) -> Outcome:
    """``cml.plan``. The referee holds it to the clearance that its certificate claims, up to 5 cm."""
    began = time.process_time()
    try:
        plan = cml.plan(task, budget=budget)
    except cml.PlanningError:
        return Outcome(None, time.process_time() - began)
    seconds, trajectory = time.process_time() - began, plan.trajectory
    times = np.linspace(0, trajectory.duration, int(1000 * trajectory.duration) + 2)
    path = trajectory.sample(times)
    referee.place(task.obstacles)
    fault = referee.fault(path, max(task.clearance, min(plan.certificate.clearance, 0.05)))
    if np.abs(path[[0, -1]] - [task.start, task.goal]).max() > 1e-3:
        fault = "misses the start or the goal"
    for order, name in enumerate(("velocity", "acceleration", "jerk"), start=1):
        if (np.abs(trajectory.sample(times, order)) > 1.001 * getattr(task.robot.limits, name)).any():
            fault = f"beyond the {name} limit"
    return Outcome(path, seconds, fault)


def rrt_connect(task: cml.Task, referee: Referee, budget: float = 5.0, simplify: bool = True) -> Outcome:
    """OMPL's RRT-Connect and its simplifier. Building the scene is not timed, and the path gets no timing."""
    referee.place(task.obstacles)
    referee.is_clear(task.start, task.clearance)  # the first call samples the link pairs
    size, began = len(task.start), time.process_time()
    space, bounds = base.RealVectorStateSpace(size), base.RealVectorBounds(size)
    for joint in range(size):
        bounds.setLow(joint, task.robot.limits.lower[joint])
        bounds.setHigh(joint, task.robot.limits.upper[joint])
    space.setBounds(bounds)
    setup = geometric.SimpleSetup(space)
    setup.setStateValidityChecker(lambda state: referee.is_clear(state[0:size], task.clearance))
    information = setup.getSpaceInformation()
    information.setStateValidityCheckingResolution(RESOLUTION / space.getMaximumExtent())
    start, goal = space.allocState(), space.allocState()
    for joint in range(size):
        start[joint], goal[joint] = task.start[joint], task.goal[joint]
    setup.setStartAndGoalStates(start, goal)
    setup.setPlanner(geometric.RRTConnect(information))
    if referee.is_clear(task.start, task.clearance) and referee.is_clear(task.goal, task.clearance):
        setup.solve(base.PlannerTerminationCondition(lambda: time.process_time() - began > budget))
    if not setup.haveExactSolutionPath():
        return Outcome(None, time.process_time() - began)
    found = setup.getSolutionPath()
    if simplify:  # one pass; repeating it until nothing changes costs several times as much
        setup.getPathSimplifier().simplify(found, 0.0, True)
    seconds = time.process_time() - began
    path = np.array([found.getState(k)[0:size] for k in range(found.getStateCount())])
    # Checking at discrete poses is the method's nature, so it may cut a further 2 mm.
    return Outcome(path, seconds, referee.fault(path, task.clearance - TOLERANCE))


class _Obstacles:
    """The sum of one coupling term for each obstacle's centre."""

    def __init__(self, task: cml.Task, gamma: float, beta: float) -> None:
        centres = (np.array(shape.position) for shape in task.obstacles)
        self._terms = [CouplingTermObstacleAvoidance3D(centre, gamma, beta) for centre in centres]

    def coupling(self, y: Array, yd: Array) -> tuple[Array, Array]:
        return np.zeros(3), sum((term.coupling(y, yd)[1] for term in self._terms), np.zeros(3))


def dmp(task: cml.Task, referee: Referee, gamma: float, beta: float) -> Outcome:
    """A DMP of the tool's position, followed by damped least squares from the reference. Fitting is not timed."""
    robot, shown = task.robot, task.reference.positions
    phases = np.linspace(0, 1, len(shown))
    primitive = DMP(3, dt=0.01, int_dt=0.01, n_weights_per_dim=30, smooth_scaling=True)
    primitive.imitate(phases, robot.tool_pose(shown)[:, :3, 3])
    began = time.process_time()
    start, goal = robot.tool_pose(np.array([task.start, task.goal]))[:, :3, 3]
    primitive.configure(start_y=start, goal_y=goal)
    times, tool = primitive.open_loop(
        coupling_term=_Obstacles(task, gamma, beta), step_function="euler-cython"
    )
    shifted = shown + np.outer(1 - phases, task.start - shown[0]) + np.outer(phases, task.goal - shown[-1])
    path = np.column_stack([np.interp(times, phases, column) for column in shifted.T])
    if not np.isfinite(tool).all():
        return Outcome(None, time.process_time() - began)
    for _ in range(8):
        poses, jacobians = robot.tool_jacobian(path)
        linear, error = jacobians[:, :3], (tool - poses[:, :3, 3])[..., None]
        step = linear.swapaxes(1, 2) @ np.linalg.solve(
            linear @ linear.swapaxes(1, 2) + 1e-3 * np.eye(3), error
        )
        path = np.clip(path + step[..., 0], robot.limits.lower, robot.limits.upper)
    path = np.vstack([task.start, path, task.goal])
    seconds = time.process_time() - began
    referee.place(task.obstacles)
    return Outcome(path, seconds, referee.fault(path, task.clearance - TOLERANCE))


def peak_bytes(work: Callable[[], object]) -> int:
    """The most that Python, NumPy and compiled kernels hold at once for ``work``."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def median_and_p95(outcomes: list[Outcome]) -> Array:
    """Of the CPU times, in s."""
    return np.percentile([outcome.seconds for outcome in outcomes], [50, 95])
