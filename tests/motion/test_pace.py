from dataclasses import replace

import numpy as np
import pytest
from scipy.interpolate import BPoly
from scipy.spatial import cKDTree

from cml_robot.motion import spline, time_optimal
from cml_robot.motion.braking import brake
from cml_robot.motion.pace import USABLE_ACCELERATION, fastest, steady_times
from cml_robot.motion.retiming import EndSlowness, overload, retime


def at_rest(control):
    return np.r_[[control[0]] * 2, control, [control[-1]] * 2]


def wiggle(panda, seed=0):
    return at_rest(panda.home + np.cumsum(np.random.default_rng(seed).normal(0, 0.06, (20, 7)), axis=0))


def line(length):
    return at_rest(np.outer(np.linspace(0, length, 26), np.eye(7)[0]))


def steady(panda, control, shown):
    times = steady_times(control, shown, panda.joint_names, panda.limits, panda.tool_pose)
    return retime(control, times, panda.joint_names, panda.limits)


def peak_shares(trajectory, limits):
    """Of each limit, on SciPy's own polynomial through the knots."""
    knots = np.stack([trajectory.positions, trajectory.velocities, trajectory.accelerations], axis=1)
    sent = BPoly.from_derivatives(trajectory.times, knots)
    times = np.linspace(0, trajectory.duration, 10_000)
    return [(np.abs(sent(times, order)) / limit).max() for order, limit in enumerate(limits.rates, start=1)]


@pytest.mark.parametrize("jerk", [5000.0, 100.0, 20.0])
def test_a_line_takes_as_long_as_the_s_curve_of_the_textbook(panda, jerk):
    limits = replace(
        panda.limits, velocity=np.full(7, 1.0), acceleration=np.full(7, 4.0), jerk=np.full(7, jerk)
    )
    acceleration = USABLE_ACCELERATION * 4.0
    shortest = 1.5 / 1.0 + 1.0 / acceleration + acceleration / jerk
    assert shortest <= fastest(line(1.5), panda.joint_names, limits).duration <= 1.03 * shortest


@pytest.mark.parametrize(("seed", "jerk"), [(0, None), (1, 100.0), (2, 30.0)])
def test_the_fastest_pace_keeps_the_path_and_the_limits_and_beats_local_slowing(panda, seed, jerk):
    limits = replace(panda.limits, jerk=np.full(7, jerk)) if jerk else panda.limits
    control = wiggle(panda, seed)
    trajectory = fastest(control, panda.joint_names, limits)
    assert 0.89 < max(peak_shares(trajectory, limits)) <= 1
    path = cKDTree(spline.curve(control)(np.linspace(0, 1, 20_000)))
    assert path.query(trajectory.sample(np.linspace(0, trajectory.duration, 300)))[0].max() < 5e-4
    assert np.array_equal(trajectory.positions[[0, -1]], control[[0, -1]])
    assert trajectory.duration < retime(control, np.array([0, 0.1]), panda.joint_names, limits).duration


@pytest.mark.parametrize("control", [line(0.0), line(1e-6), np.repeat(np.eye(7)[:4], 5, axis=0)])
def test_paths_that_stand_still_or_stop_on_the_way_are_timed(panda, control):
    trajectory = fastest(control, panda.joint_names, panda.limits)
    assert max(peak_shares(trajectory, panda.limits)) <= 1
    assert steady(panda, control, np.array([0, 9.0])).duration <= 9.1


def test_the_fastest_pace_leaves_room_to_brake_anywhere(panda):
    turns = np.linspace(0, 6 * np.pi, 40)  # of a circle on which the acceleration is the only limit
    control = at_rest(0.15 * np.column_stack([np.cos(turns), np.sin(turns)]) @ np.eye(7)[:2])
    trajectory = fastest(control, panda.joint_names, panda.limits)
    for time in np.linspace(0, trajectory.duration, 20, endpoint=False):
        stop = brake(trajectory, time, panda.limits)
        assert stop.duration < 0.5 and overload(stop, panda.limits).max() <= 1


def test_a_moving_start_keeps_its_velocity(panda):
    control = line(1.5)
    velocity = 0.5 * np.eye(7)[0]
    control[:3] = spline.initial_control(len(control), control[0], 2.0 * velocity, np.zeros(7))
    trajectory = fastest(control, panda.joint_names, panda.limits, ends=EndSlowness(start=2.0))
    assert trajectory.velocities[0] == pytest.approx(velocity)
    assert max(peak_shares(trajectory, panda.limits)) <= 1


def test_a_steady_pace_drops_a_pause_and_is_no_faster_than_the_teacher(panda):
    even = np.linspace(0, 4, 41)
    paused = even + 6.0 * (even > 2)
    control = line(1.5)
    trajectory = steady(panda, control, paused)
    without_pause = retime(control, even, panda.joint_names, panda.limits)
    assert trajectory.duration == pytest.approx(4, rel=0.15)
    assert trajectory.velocities.max() <= 1.03 * without_pause.velocities.max()


def test_a_brisk_wrist_does_not_hurry_the_tool(panda):
    wrist = np.outer(np.linspace(0, 2, 13), np.eye(7)[6])
    base = wrist[-1] + np.outer(np.linspace(0, 0.5, 13), np.eye(7)[0])
    trajectory = steady(panda, at_rest(panda.home + np.r_[wrist, base]), np.array([0, 1.5, 6.5]))
    assert trajectory.velocities[:, 0].max() < 0.15  # it was shown at about 0.1 rad/s, and the wrist at 1.3


def test_the_solver_s_derivatives_match_finite_differences(panda):
    pieces = 6
    rates = (np.tile(limit, (pieces, 1)) for limit in panda.limits.rates)
    limits = time_optimal.PathLimits(np.full((pieces, len(time_optimal.SAMPLES)), 50.0), *rates)
    problem = time_optimal._Problem(spline.curve(wiggle(panda)), limits)
    rng = np.random.default_rng(0)
    x = rng.uniform(0.5, 1.5, pieces + 3)
    step = 1e-6 * rng.normal(size=pieces + 3)

    def change(function):
        return (function(x + step) - function(x - step)) / 2

    gradient, blocks = problem.duration_derivatives(x)
    assert change(problem.duration) == pytest.approx(gradient @ step, rel=1e-5)
    assert change(lambda at: problem.duration_derivatives(at)[0]) == pytest.approx(
        time_optimal._summed(time_optimal._applied(blocks, step)), rel=1e-5
    )
    assert change(problem.slack) == pytest.approx(-time_optimal._applied(problem.rows(x), step), abs=1e-11)
