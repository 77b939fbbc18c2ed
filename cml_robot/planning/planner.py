"""The one ``plan`` that the library, the command, the nodes and the benchmarks all call."""

from __future__ import annotations

import time
from dataclasses import replace

import numpy as np

from cml_robot.collision.checker import CollisionChecker
from cml_robot.collision.contact_kernels import gaps_along
from cml_robot.errors import PlanningError
from cml_robot.geometry.plausibility import scale_notes
from cml_robot.geometry.shapes import Sphere
from cml_robot.motion.trajectory import Trajectory
from cml_robot.motion.warping import warp
from cml_robot.planning.chance_constrained import ChanceConstrainedPlanner, Samples
from cml_robot.planning.hinge import Hinge
from cml_robot.planning.segment import SegmentSolver
from cml_robot.planning.sequence import SegmentSequence
from cml_robot.planning.task import Task
from cml_robot.robot.robot import Robot
from cml_robot.safety.certificate import certify, certify_with
from cml_robot.safety.plan import Plan
from cml_robot.safety.sample_collisions import collisions
from cml_robot.scene.samples import TRAINING, SceneSample
from cml_robot.scene.scene import DEFAULT_RISK, Scene
from cml_robot.util import deadline
from cml_robot.util.arrays import positive
from cml_robot.util.threads import single_threaded

DEFAULT_BUDGET = 5.0  # s
GRACE = 1.0  # s after the budget in which the last attempt may finish and be certified

_loaded_kernels: set[bool] = set()  # the values of ``doubt`` for which ``warm_up`` has run


def plan(task: Task, *, budget: float = DEFAULT_BUDGET, seed: int = 0) -> Plan:
    """Adapt the task's motion to its scene, time it and certify it.

    Args:
        budget: Seconds after which no further attempt is begun. A second later, whatever is under way is cut off.
            Compiling the kernels, once on each machine, does not count.
        seed: The same task and seed give the same plan, unless the budget runs out.

    Raises:
        PlanningError: If no motion was proved safe. It names the link, the obstacle and the time.
    """
    budget = positive(budget, "budget", allow_zero=True)
    if task.gripper:
        task = replace(task, robot=task.body)
    if task.scene.is_uncertain not in _loaded_kernels:
        warm_up(task.robot, task.scene.is_uncertain)
    try:
        with deadline.within(budget + GRACE):
            return _plan(task, budget, seed)
    except deadline.OutOfTime:
        raise PlanningError(
            f"the budget of {budget:g} s ran out before a motion was proved clear; "
            "allow more, or give meshes fewer faces"
        ) from None


def _plan(task: Task, budget: float, seed: int) -> Plan:
    began = time.perf_counter()
    scene, bound = task.scene, None
    notes = [*task.robot.notes, *(task.reference.notes if task.reference else ())]
    notes += scale_notes(scene)
    if scene.risk != DEFAULT_RISK and not scene.is_uncertain:
        notes.append("A risk is given, but no obstacle's pose is in doubt, so all are taken as exact.")
    with single_threaded():
        samples = Samples.draw(scene, seed) if scene.is_uncertain else None
        checker = CollisionChecker(task.robot, scene)
        solver = SegmentSolver(checker, seed, lambda: time.perf_counter() > began + budget)
        sequence = SegmentSequence(task, checker, seed)
        legs = tuple(solver.solve(stage) for stage in sequence.stages)
        if samples is not None:
            planner = ChanceConstrainedPlanner(solver, sequence.stages, legs, samples)
            legs, bound = planner.hedge(lambda each: sequence.join(each).trajectory)
        whole = sequence.join(legs)
        is_leg = whole.trajectory is legs[0].trajectory
        certificate = legs[0].certificate if is_leg else certify_with(checker, whole.trajectory)
    return Plan(
        whole.trajectory,
        certificate,
        scene,
        (*notes, *whole.notes),
        sequence.prior_used,
        time.perf_counter() - began,
        whole.approach_seconds,
        whole.gripper,
        bound,
    )


def warm_up(robot: Robot, doubt: bool = True) -> None:
    """Load the compiled kernels, which takes some seconds the very first time, so that no plan waits for them.

    Without ``doubt``, those for obstacles with doubtful poses are left out.
    """
    home, rest = np.tile(robot.home, (2, 1)), np.zeros((2, len(robot.joint_names)))
    scene = Scene([Sphere((0.0, 0.0, -100.0), 0.05)])
    robot.tool_jacobian(robot.tool_pose(home)[:, 0, :1] * rest)
    warp(home, home)
    _ = robot.fingerprint, robot.hull_motion_bounds
    try:
        checker = CollisionChecker(robot, scene)
        checker.slack(home, 0.01)
        gaps_along(
            checker.model,
            home,
            np.zeros(2, dtype=np.int64),
            np.zeros(2, dtype=np.int64),
            np.ones((2, 1, 3)),
        )
        still = Trajectory(robot.joint_names, np.array([0, 10**9]), home, rest, rest)
        certify(robot, still, scene)
        if doubt:
            vague = Scene([Sphere(robot.tool_pose(robot.home)[:3, 3].tolist(), 0.01, position_std=0.1)])
            checker, sample = CollisionChecker(robot, vague), SceneSample(vague, TRAINING, 20, 0)
            collisions(checker, still, sample)
            Hinge(checker, np.tile(robot.home, (8, 1)), sample, 1.0).losses(np.tile(robot.home, 8))
    except PlanningError:  # planning will say so
        return
    _loaded_kernels.update({False, doubt})
