from dataclasses import replace

import numpy as np
import pytest

from cml_robot.errors import ExecutionError
from cml_robot.execution.arm_state import ArmState
from cml_robot.execution.interlocks import check_plan, check_start
from cml_robot.execution.run import Run
from cml_robot.geometry.shapes import Sphere
from cml_robot.motion.trajectory import Trajectory
from cml_robot.safety.certificate import certify
from cml_robot.safety.plan import Plan
from cml_robot.scene.scene import Scene
from tests.execution.bench import change_scene


@pytest.fixture
def plan(panda):
    ends, rest = panda.home + np.outer([0, 1], np.eye(7)[0]), np.zeros((2, 7))
    trajectory = Trajectory(panda.joint_names, np.array([0, 3 * 10**9]), ends, rest, rest)
    return Plan(trajectory, certify(panda, trajectory, Scene()), Scene())


def test_a_certificate_is_not_taken_on_trust(panda, plan):
    check_plan(panda, plan)
    scene = Scene([Sphere(panda.tool_pose(plan.trajectory.sample(1.5))[:3, 3], 0.03, name="ball")])
    with pytest.raises(ExecutionError, match="fails its certificate.*ball"):
        check_plan(panda, Plan(plan.trajectory, replace(plan.certificate, scene=scene.fingerprint), scene))
    with pytest.raises(ExecutionError, match="another robot"):
        check_plan(panda, replace(plan, certificate=replace(plan.certificate, robot="other")))


@pytest.mark.parametrize(
    ("offset", "speed", "now", "cause"),
    [
        (0.3, 0.0, 0.1, "panda_joint3 is off by 0.300"),
        (0.0, 0.1, 0.1, "moving: panda_joint3"),
        (0.0, 0.0, 0.6, "no joint state"),
    ],
)
def test_the_arm_must_rest_at_the_start(panda, plan, offset, speed, now, cause):
    arm = ArmState(panda.joint_names, timeout=0.5)
    arm.update(panda.joint_names, panda.home, [], now=0.0)
    check_start(plan, arm, now=0.1)
    arm.update(["panda_joint3"], [panda.home[2] + offset], [speed], now=0.0)
    with pytest.raises(ExecutionError, match=cause):
        check_start(plan, arm, now)


def test_a_changed_scene_is_proved_again_and_what_is_held_must_be_as_planned(panda, plan):
    run = Run(panda, plan, 1.0)
    change_scene(run, Scene([Sphere((2, 0, 0), 0.1)], clearance=0.02))
    ball = Sphere((0, 0, 0.05), 0.01, name="ball")
    with pytest.raises(ExecutionError, match="collides with ball"):
        change_scene(run, Scene([ball]))
    with pytest.raises(ExecutionError, match="holds something else"):
        change_scene(run, Scene(), holding=[ball])
    with pytest.raises(ExecutionError, match="what it holds"):
        Run(panda, plan, 1.0, holding=[ball])


def test_joint_states_are_merged_by_name_and_bad_values_refresh_nothing():
    arm = ArmState(["a", "b"], timeout=0.5)
    arm.update(["b", "finger", "a"], [2.0, 9.0, 1.0], [np.nan, 0.0, 3.0], now=0.0)
    arm.update(["a", "b"], [1.5, np.nan], [], now=1.0)
    arm.update(["a", "b"], [7.0], [], now=1.0)
    assert arm.positions.tolist() == [1.5, 2.0] and not arm.velocities.any()
    assert arm.stale(1.1) == ["b"]
