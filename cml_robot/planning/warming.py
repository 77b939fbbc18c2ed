"""Loading the compiled kernels ahead of a plan. The very first time, that takes some seconds."""

from __future__ import annotations

import numpy as np

from cml_robot.collision.checker import CollisionChecker
from cml_robot.errors import PlanningError
from cml_robot.geometry.shapes import Sphere
from cml_robot.motion.trajectory import Trajectory
from cml_robot.motion.warping import warp
from cml_robot.optim.qp import BoxedQp
from cml_robot.planning.hinge import Hinge
from cml_robot.robot.robot import Robot
from cml_robot.safety.certificate import certify_with
from cml_robot.safety.sample_collisions import collisions
from cml_robot.scene.samples import TRAINING, SceneSample
from cml_robot.scene.scene import Scene

_loaded: set[bool] = set()  # the values of ``uncertainty`` that need no more loading


def is_warm(uncertainty: bool) -> bool:
    """Whether ``warm_up`` has done its work in this process."""
    return uncertainty in _loaded


def warm_up(robot: Robot, uncertainty: bool = True) -> None:
    """Call each kernel once. Without ``uncertainty``, those for obstacles with uncertain poses are left out."""
    still = Trajectory.at_rest(robot.joint_names, robot.home, 1.0)
    home = np.array(still.positions)
    robot.tool_jacobian(home)
    warp(home, home)
    BoxedQp.warm_up()
    try:
        checker = CollisionChecker(robot, Scene([Sphere((0.0, 0.0, -100.0), 0.05)]))
        first = np.zeros(len(home), dtype=np.int64)
        checker.gaps(home, hulls=first, solids=first, normals=np.ones((len(home), 1, 3)))
        certify_with(checker, still)
        if uncertainty:
            ball = Sphere(robot.tool_pose(robot.home)[:3, 3].tolist(), 0.01, position_std=0.1)
            checker = checker.update(Scene([ball]))
            sample = SceneSample(checker.scene, TRAINING, size=20, seed=0)
            collisions(checker, still, sample)
            control = np.tile(robot.home, (8, 1))
            Hinge(checker, control, sample, widening=1.0).losses(control.ravel())
    except PlanningError:  # planning will say so
        return
    _loaded.update({False, uncertainty})
