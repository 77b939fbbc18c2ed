from dataclasses import replace

import numpy as np
import pytest

import cml_robot as cml
from cml_robot.collision.checker import CollisionChecker
from cml_robot.motion import spline
from cml_robot.motion.retiming import overload
from cml_robot.motion.state import State
from cml_robot.planning.segment import SegmentProblem, SegmentSolver
from cml_robot.trajopt import objective
from cml_robot.trajopt.constraints.base import MARGIN, Constraint, spline_rows
from cml_robot.trajopt.constraints.clearance import Clearance
from cml_robot.trajopt.problem import Problem
from cml_robot.trajopt.search import Search

BALL = cml.Sphere((0.31, 0, 0.47), 0.05, name="ball")


@pytest.fixture(scope="module")
def swing(panda):
    u = np.linspace(0, 1, 80)
    path = panda.home + np.outer(1.6 * u**2 * (3 - 2 * u) - 0.8, np.eye(7)[0])
    return cml.fit_reference([cml.Demonstration(panda.joint_names, 4 * u, path)])


@pytest.fixture(scope="module")
def problem(panda, swing):
    wanted = objective.from_demonstrations(panda, swing, *swing.positions[[0, -1]])
    return Problem.rest_to_rest(wanted, CollisionChecker(panda, cml.Scene([BALL])))


def moving(state, seed):
    rng = np.random.default_rng(seed)
    return State(state.position, rng.normal(0, 0.15, 7), rng.normal(0, 0.5, 7))


def state_at(trajectory, knot):
    return np.array([trajectory.positions[knot], trajectory.velocities[knot], trajectory.accelerations[knot]])


@pytest.mark.parametrize("speed", [0.5, 1.0, 3.0])
def test_a_certified_motion_can_begin_in_a_moving_state(problem, speed):
    start = moving(problem.start, 0)
    wanted = SegmentProblem(replace(problem, start=start), speed)
    segment = SegmentSolver(0, lambda: False, most_attempts=10).solve(wanted)
    expected = np.array([start.position, start.velocity, start.acceleration])
    assert state_at(segment.trajectory, 0) == pytest.approx(expected, abs=1e-9)
    assert segment.certificate.clearance >= 0.01


def test_a_path_can_end_in_a_moving_state(problem):
    goal = moving(problem.goal, 1)
    passing = replace(problem, goal=goal)
    trajectory = SegmentProblem(passing).timed(next(iter(Search(passing, 0, lambda: False))))
    assert state_at(trajectory, -1) == pytest.approx(
        np.array([goal.position, goal.velocity, goal.acceleration]), abs=1e-9
    )
    assert overload(trajectory, problem.robot.limits).max() <= 1


def test_a_state_that_is_too_fast_is_refused(problem):
    rushing = replace(problem, start=replace(problem.start, velocity=3 * np.eye(7)[0]))
    with pytest.raises(cml.PlanningError, match="cannot be joined at that speed"):
        SegmentSolver(0, lambda: False, most_attempts=3).solve(SegmentProblem(rushing))


def test_the_clearance_is_verified_by_the_certificate(problem):
    blocked = SegmentProblem(problem).timed(Search(problem, 0, lambda: False).nearest_miss)
    with pytest.raises(cml.PlanningError, match="ball"):
        Clearance(problem.checker, problem.objective.control).verify(blocked)


class ElbowBelow(Constraint):
    """A kind of constraint that the planner has never heard of."""

    def __init__(self, limit):
        self.limit = limit

    def rows(self, x):
        phases = np.linspace(0.2, 0.8, 30)
        control = x.reshape(-1, 7)
        room = self.limit - MARGIN - spline.curve(control)(phases)[:, 3]
        return spline_rows(room, len(control), phases, -np.tile(np.eye(7)[3], (30, 1)))

    def verify(self, trajectory):
        if trajectory.sample(trajectory.duration / 2)[3] > self.limit:
            raise cml.PlanningError("the elbow is too high")


def test_a_new_kind_of_constraint_needs_no_change_to_the_planner(panda, swing):
    limit = panda.home[3] - 0.1
    trajectory = cml.plan(cml.Task(panda, swing, constraints=[ElbowBelow(limit)])).trajectory
    assert trajectory.sample(trajectory.duration / 2)[3] == pytest.approx(limit - MARGIN, abs=0.002)
