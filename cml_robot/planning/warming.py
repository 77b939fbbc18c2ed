"""Loading the compiled kernels ahead of a plan. The very first time, that takes up to a minute."""

from __future__ import annotations

import fcntl
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numba.core import event

from cml_robot.collision.checker import CollisionChecker
from cml_robot.errors import PlanningError
from cml_robot.geometry.box_tree import box_tree
from cml_robot.geometry.distance_kernels import distances_to_points
from cml_robot.geometry.shapes import Sphere
from cml_robot.motion.retiming import retime
from cml_robot.motion.trajectory import Trajectory
from cml_robot.motion.trajectory_kernels import slowed
from cml_robot.motion.warping import warp
from cml_robot.optim.banded import NO_ROWS, BandedQp
from cml_robot.optim.qp import BoxedQp
from cml_robot.planning.hinge import Hinge
from cml_robot.robot.robot import Robot
from cml_robot.safety.certificate import certify_with
from cml_robot.safety.sample_collisions import collisions
from cml_robot.scene.samples import TRAINING, SceneSample
from cml_robot.scene.scene import Scene
from cml_robot.trajopt.constraints.clearance import Clearance
from cml_robot.trajopt.costs import control_bounds, fit_control
from cml_robot.trajopt.homotopy_seeds import HomotopySeeds
from cml_robot.trajopt.objective import from_path
from cml_robot.trajopt.rrt_connect import RrtConnect

_ROOT = Path(__file__).parents[2]
_CONTROL_POINTS = 8
_loaded: set[bool] = set()  # the values of ``uncertainty`` that need no more loading


def is_warm(uncertainty: bool) -> bool:
    """Whether ``warm_up`` has done its work in this process."""
    return uncertainty in _loaded


def warm_up(robot: Robot, uncertainty: bool = True) -> None:
    """Call each kernel once. Without ``uncertainty``, those for obstacles with uncertain poses are left out."""
    with _helped(uncertainty):
        try:
            warm_up_geometry(robot)
            _solvers(robot, uncertainty)
        except PlanningError:  # planning will say so
            return
    _loaded.update({False, uncertainty})


def warm_up_geometry(robot: Robot) -> None:
    """The kernels that find distances. They share most of their code, so one process compiles them while others wait."""
    with Path(__file__).open("rb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        _geometry(robot)


def _geometry(robot: Robot) -> None:
    still = Trajectory.at_rest(robot.joint_names, robot.home, 1.0)
    control = np.tile(robot.home, (_CONTROL_POINTS, 1))
    checker = CollisionChecker(robot, Scene([Sphere((0.0, 0.0, -100.0), 0.05)]))
    first = np.zeros(1, dtype=np.int64)
    checker.gaps(control[:1], hulls=first, solids=first, normals=np.ones((1, 1, 3)))
    distances_to_points(np.eye(3), np.zeros((1, 3)))  # a gripper's moving links are modelled on first use
    certify_with(checker, still)
    Clearance(checker, control, is_swept=True).rows(control.ravel())
    RrtConnect(checker, control, np.random.default_rng(0)).connect(control[[0, -1]], effort=0)


def _solvers(robot: Robot, uncertainty: bool) -> None:
    """The kernels that build and solve costs, time a path and count collisions."""
    phases = np.linspace(0, 1, 20)
    path = np.tile(robot.home, (len(phases), 1))
    control = fit_control(_CONTROL_POINTS, phases, path)
    bounds = control_bounds(len(control), robot.limits, robot.home, robot.home)
    qp = BandedQp(from_path(robot, control, phases).cost, *bounds)
    qp.assess(qp.minimum, NO_ROWS)
    HomotopySeeds.warm_up(qp, len(control))
    retime(control, phases, robot.joint_names, robot.limits)
    slowed(phases, phases[1:], 1.0, phases)
    warp(path, path)
    box_tree(np.zeros((1, 6)))
    BoxedQp.warm_up()
    if uncertainty:
        ball = Sphere(robot.tool_pose(robot.home)[:3, 3].tolist(), 0.01, position_std=0.1)
        checker = CollisionChecker(robot, Scene([ball]))
        sample = SceneSample(checker.scene, TRAINING, size=20, seed=0)
        collisions(checker, Trajectory.at_rest(robot.joint_names, robot.home, 1.0), sample)
        Hinge(checker, control, sample, widening=1.0).losses(control.ravel())


class _Helper(event.Listener):
    """Once this process has to compile, a second one compiles the solvers into the cache meanwhile."""

    def __init__(self, uncertainty: bool) -> None:
        self._uncertainty = uncertainty
        self.process: subprocess.Popen[bytes] | None = None

    def on_start(self, _: event.Event) -> None:
        if self.process is None:
            quiet = subprocess.DEVNULL  # whatever goes wrong there, this process meets too, and reports
            program = f"import {__name__} as warming; warming.compile_solvers({self._uncertainty})"
            command = [sys.executable, "-c", program]
            self.process = subprocess.Popen(command, cwd=_ROOT, stdin=quiet, stdout=quiet, stderr=quiet)

    def on_end(self, _: event.Event) -> None:
        pass


@contextmanager
def _helped(uncertainty: bool) -> Iterator[None]:
    helper = _Helper(uncertainty)
    try:
        with event.install_listener("numba:compile", helper):
            yield
    finally:
        if helper.process is not None:
            helper.process.kill()
            helper.process.wait()


def compile_solvers(uncertainty: bool) -> None:
    """The helper's work. Kernels do not depend on the robot."""
    _solvers(Robot.load("panda"), uncertainty)
