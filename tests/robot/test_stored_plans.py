"""A stored plan runs on the model that it was certified for, and on no other."""

import numpy as np
import pytest

import cml_robot as cml
from cml_robot.errors import ExecutionError
from cml_robot.execution.interlocks import check_plan
from cml_robot.motion.trajectory import Trajectory
from cml_robot.robot.profile import shipped_profiles
from cml_robot.safety.plan import Plan
from cml_robot.scene.scene import Scene


def stored_plan(robot):
    ends = robot.home + np.outer([0, 0.01], np.eye(len(robot.home))[0])
    rest = np.zeros_like(ends)
    trajectory = Trajectory(robot.joint_names, np.array([0, 3 * 10**8]), ends, rest, rest)
    return Plan.from_bytes(Plan(trajectory, cml.certify(robot, trajectory, Scene()), Scene()).to_bytes())


@pytest.mark.parametrize(
    ("edits", "profile"),
    [
        ([('radius="0.03"', 'radius="0.031"')], {}),
        ([('xyz="0.22 0 0"', 'xyz="0.23 0 0"')], {}),
        ([('velocity="0.5"', 'velocity="0.4"')], {}),
        ([], {"ignore_self_collisions": [["base", "rod"]]}),
        ([], {"held_joints": {"grip": 0.5}}),
        ([], {"tool": "palm"}),
    ],
)
def test_a_plan_for_an_earlier_model_is_refused_by_name(mixed, edits, profile):
    plan = stored_plan(mixed(*edits, **profile))
    corrected = mixed()
    with pytest.raises(ExecutionError, match="mixed"):
        check_plan(corrected, plan)
    with cml.Simulator(corrected) as simulator:
        with pytest.raises(ExecutionError, match="mixed"):
            simulator.execute(plan)
        assert simulator.execute(stored_plan(corrected)).collisions == 0


def test_an_unchanged_model_keeps_its_released_fingerprint():
    assert cml.Robot.load("iiwa").fingerprint == "19af905a5dec5a21ae9edda49ed46365"


def test_no_shipped_profile_is_split():
    assert not any(cml.Robot.load(name).pieces for name in shipped_profiles())
