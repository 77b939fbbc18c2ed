from dataclasses import replace

import numpy as np
import pytest
from scipy.interpolate import BPoly
from scipy.spatial import cKDTree

from cml_robot.motion import spline
from cml_robot.motion.braking import brake, remainder
from cml_robot.motion.retiming import retime
from cml_robot.motion.trajectory import Trajectory


def wiggle(panda, seed=0):
    control = panda.home + np.cumsum(np.random.default_rng(seed).normal(0, 0.06, (24, 7)), axis=0)
    control[:3], control[-3:] = control[3], control[-4]
    return control


def assert_within_limits_at_1_khz(trajectory, limits):
    knots = np.stack([trajectory.positions, trajectory.velocities, trajectory.accelerations], axis=1)
    sent, grid = BPoly.from_derivatives(trajectory.times, knots), np.arange(0, trajectory.duration, 1e-3)
    for order, limit in enumerate(limits.rates, start=1):
        assert (np.abs(sent(np.r_[grid, trajectory.duration], order)) <= limit).all()
    assert not knots[-1, 1:].any()


def distance_from(path, trajectory):
    return cKDTree(path).query(trajectory.sample(np.linspace(0, trajectory.duration, 300)))[0].max()


def test_the_pace_is_kept_when_the_limits_allow(panda):
    control, pace = wiggle(panda), np.array([0, 2.0, 8.0, 10.0])
    trajectory = retime(control, pace, panda.joint_names, panda.limits)
    assert trajectory.duration == pytest.approx(10, rel=0.01)
    assert trajectory.sample(5.0) == pytest.approx(spline.curve(control)(0.5), abs=0.005)


@pytest.mark.parametrize("jerk", [None, 30.0])
@pytest.mark.parametrize("seed", range(3))
def test_too_fast_a_pace_is_slowed_to_the_limits_on_the_same_path(panda, seed, jerk):
    limits = replace(panda.limits, jerk=np.full(7, jerk)) if jerk else panda.limits
    control = wiggle(panda, seed)
    trajectory = retime(control, np.array([0, 0.3]), panda.joint_names, limits)
    assert_within_limits_at_1_khz(trajectory, limits)
    assert distance_from(spline.curve(control)(np.linspace(0, 1, 20000)), trajectory) < 5e-4
    assert trajectory.duration < 7


def test_only_the_fast_part_is_slowed(panda):
    pace = np.r_[np.linspace(0, 8, 11), 8 + np.linspace(0.01, 0.1, 10)]
    control = wiggle(panda)
    trajectory = retime(control, pace, panda.joint_names, panda.limits)
    assert trajectory.sample(4.0) == pytest.approx(spline.curve(control)(0.25), abs=0.005)
    assert 8.3 < trajectory.duration < 11


@pytest.mark.parametrize("share", [0.0, 0.2, 0.5, 0.8, 0.999])
@pytest.mark.parametrize("seconds", [0.3, 4.0])
def test_braking_stays_on_the_path_within_the_limits(panda, share, seconds):
    trajectory = retime(wiggle(panda), np.array([0, seconds]), panda.joint_names, panda.limits)
    time = share * trajectory.duration
    stop = brake(trajectory, time, panda.limits)
    assert_within_limits_at_1_khz(stop, panda.limits)
    assert stop.velocities[0] == pytest.approx(trajectory.sample(time, 1), abs=0.02)
    assert distance_from(trajectory.sample(np.linspace(0, trajectory.duration, 40000)), stop) < 2e-4
    assert stop.duration < (0.3 if seconds > 1 else 1.5)


@pytest.mark.parametrize("jerk", [5000.0, 100.0])
def test_braking_on_a_line_is_nearly_as_short_as_physics_allows(panda, jerk):
    limits = replace(panda.limits, acceleration=np.full(7, 10.0), jerk=np.full(7, jerk))
    speeds = np.tile([2.0, 0, 0, 0, 0, 0, 0], (2, 1))
    line = Trajectory(panda.joint_names, np.array([0, 10**9]), speeds * [[0], [1]], speeds, 0 * speeds)
    stop = brake(line, 0.1, limits)
    assert_within_limits_at_1_khz(stop, limits)
    shortest = 2.0**2 / (2 * 10.0) + 2.0 * 10.0 / (2 * jerk)
    assert shortest <= stop.positions[-1, 0] - 0.2 <= (1.12 if jerk > 100 else 1.45) * shortest


def test_the_remainder_is_the_same_polynomial(panda):
    trajectory = retime(wiggle(panda), np.array([0, 4.0]), panda.joint_names, panda.limits)
    times = np.linspace(0, 2, 50)
    assert remainder(trajectory, 1.23).sample(times) == pytest.approx(
        trajectory.sample(times + 1.23), abs=1e-8
    )
