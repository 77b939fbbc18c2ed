"""Timing, braking and proving under position-based velocity limits, against libfranka's formula."""

from dataclasses import replace

import numpy as np
import pytest

import cml_robot as cml
from cml_robot.motion.braking import brake
from cml_robot.motion.control_range import out_of_dead_zones
from cml_robot.motion.envelope_bounds import envelope_shares
from cml_robot.motion.pace import PACES, fastest, steady_times
from cml_robot.motion.retiming import overload, retime, retime_to, share_duration
from cml_robot.planning.going_on import Place, Underway
from cml_robot.planning.planner import plan_steps
from tests.robot import fr3

U = np.linspace(0, 1, 20)
EASED = U**2 * (3 - 2 * U)
EDGE = fr3.UPPER_END[0] - fr3.DEAD_ZONE[0]  # of the first joint's upper dead zone


@pytest.fixture(scope="module")
def robot():
    return fr3.build_fr3(elements=True)


def near_an_edge(robot, rng, distances):
    """Positions (N, 7) with one joint at ``distances`` (N,) from one of its dead zones."""
    positions = robot.home + np.cumsum(rng.normal(0, 0.02, (len(distances), 7)), axis=0)
    joint = rng.integers(7)
    from_end = fr3.DEAD_ZONE[joint] + distances
    is_upper = rng.random() < 0.5
    positions[:, joint] = fr3.UPPER_END[joint] - from_end if is_upper else fr3.LOWER_END[joint] + from_end
    return positions


def path(robot, seed):
    """Control points that end by a dead zone, turn by one, are pressed against one, or leave one."""
    rng = np.random.default_rng(seed)
    gap = 10 ** rng.uniform(-3.5, -1.5)
    there_and_back = (2 * U - 1) ** 2
    distances = [gap + 1 - EASED, gap + there_and_back, there_and_back - 0.1, EASED - 0.001][seed % 4]
    control = np.pad(near_an_edge(robot, rng, distances), ((2, 2), (0, 0)), mode="edge")
    return out_of_dead_zones(control, robot.limits)


def timed(robot, control, pace, limits):
    if pace == "fastest":
        return fastest(control, robot.joint_names, limits)
    times = np.array([0, 1.2])
    if pace == "steady":
        times = steady_times(control, times, robot.joint_names, limits, robot.tool_pose)
    return retime(control, times, robot.joint_names, limits)


def slowed_pointwise(trajectory):
    """The duration, s, if each instant were slowed just enough, with no regard for acceleration."""
    times = np.linspace(0, trajectory.duration, 20_000)
    positions = trajectory.sample(times)
    velocities = trajectory.sample(times, 1)
    distances = np.where(velocities > 0, fr3.UPPER_END - positions, positions - fr3.LOWER_END)
    shares = (np.abs(velocities) - 1e-9) / np.maximum(fr3.allowed_speeds(distances), 1e-9)
    return np.maximum(shares.max(axis=1), 1).mean() * trajectory.duration


def first_joint_moves(robot, start, goal, seconds):
    ends = np.tile(robot.home, (2, 1))
    ends[:, 0] = start, goal
    rest = np.zeros_like(ends)
    return cml.Trajectory(robot.joint_names, np.array([0, seconds * 1e9]), ends, rest, rest)


def task(robot, first_joint, seconds=2.5, **options):
    """The first joint goes through ``first_joint`` (N,), while the others make a small move."""
    phases = np.linspace(0, 1, 80)
    positions = robot.home + 0.2 * (phases**2 * (3 - 2 * phases))[:, None]
    positions[:, 0] = np.interp(phases, np.linspace(0, 1, len(first_joint)), first_joint)
    reference = cml.fit_reference([cml.Demonstration(robot.joint_names, seconds * phases, positions)])
    return cml.Task(robot, reference, start=positions[0], goal=positions[-1], **options)


def test_the_bound_is_never_below_the_truth_and_decides_all_but_ties(robot):
    rng = np.random.default_rng(0)
    outcomes = []
    for _ in range(300):
        scale = 10 ** rng.uniform(-3, -0.5)
        positions = near_an_edge(robot, rng, scale * rng.uniform(-0.2, 2, 3))
        seconds = np.cumsum([0, *rng.uniform(0.1, 0.5, 2)])
        velocities, accelerations = rng.normal(0, 3 * scale, (2, 3, 7))
        trajectory = cml.Trajectory(robot.joint_names, seconds * 1e9, positions, velocities, accelerations)
        of_top_speed = (trajectory.peaks(1) / robot.limits.velocity).max()
        bound = max(envelope_shares(trajectory, robot.limits.envelope).max(), of_top_speed)
        truth = fr3.peak_share(trajectory, samples=2000)
        assert (bound <= 1) == (truth <= 1)
        assert bound >= truth - 1e-6
        if 1 < truth < 100:
            assert bound <= 1.02 * truth
        outcomes.append((bound > 1) + np.isinf(bound).astype(int))
    assert np.bincount(outcomes).min() > 30  # kept, too fast, and into a dead zone


def test_the_certificate_finds_an_excess_between_knots_at_rest(robot):
    def is_kept(seconds):
        return fr3.peak_share(first_joint_moves(robot, EDGE - 0.1, EDGE - 0.001, seconds), 4000) <= 1

    too_short, enough = 0.3, 3.0
    while enough - too_short > 1e-4:
        middle = (too_short + enough) / 2
        too_short, enough = (too_short, middle) if is_kept(middle) else (middle, enough)
    cml.certify(robot, first_joint_moves(robot, EDGE - 0.1, EDGE - 0.001, enough + 1e-4), cml.Scene())
    with pytest.raises(cml.PlanningError, match="fr3_joint1 passes its position-based velocity limit at"):
        cml.certify(robot, first_joint_moves(robot, EDGE - 0.1, EDGE - 0.001, too_short), cml.Scene())


def test_a_dead_zone_may_be_stood_in_and_left_but_not_entered_however_slowly(robot):
    inside = EDGE + 0.002
    for goal in (inside, inside - 0.001, inside - 0.5):
        cml.certify(robot, first_joint_moves(robot, inside, goal, 1.0), cml.Scene())
    for start in (inside - 1e-5, inside - 0.5):
        with pytest.raises(
            cml.PlanningError, match=r"fr3_joint1.*beyond 2\.7425.*no speed towards its upper"
        ):
            cml.certify(robot, first_joint_moves(robot, start, inside, 100.0), cml.Scene())


@pytest.mark.parametrize("pace", PACES)
@pytest.mark.parametrize("seed", range(8))
def test_every_pace_keeps_the_limits_and_is_little_slower_than_they_demand(robot, pace, seed):
    control = path(robot, seed)
    trajectory = timed(robot, control, pace, robot.limits)
    assert overload(trajectory, robot.limits).max() <= 1 and fr3.peak_share(trajectory) <= 1
    heedless = timed(robot, control, pace, replace(robot.limits, envelope=None))
    assert trajectory.duration <= (1.03 if pace == "fastest" else 1.25) * slowed_pointwise(heedless)
    if pace == "fastest" and seed % 4 != 3:
        assert fr3.peak_share(heedless) > 1


def test_a_motion_far_from_the_ends_is_timed_as_without_the_limits(robot):
    control = np.pad(robot.home + 0.3 * EASED[:, None], ((2, 2), (0, 0)), mode="edge")
    with_limits = timed(robot, control, "shown", robot.limits)
    without = timed(robot, control, "shown", replace(robot.limits, envelope=None))
    assert with_limits.fingerprint == without.fingerprint


@pytest.mark.parametrize("seed", range(4))
def test_a_given_duration_and_every_stop_keep_the_limits(robot, seed):
    control = path(robot, seed)
    quickest = fastest(control, robot.joint_names, robot.limits)
    duration = 1.5 * quickest.duration
    exact = retime_to(duration, control, np.array([0, 1.0]), robot.joint_names, robot.limits)
    assert exact.duration == pytest.approx(duration) and fr3.peak_share(exact) <= 1
    for time in quickest.times[:-1:4] + 1e-4:
        stop = brake(quickest, time, robot.limits, lead=0.02)
        assert overload(stop, robot.limits).max() <= 1 and fr3.peak_share(stop, 10) <= 1


@pytest.mark.parametrize("pace", ["shown", "fastest"])
def test_no_pace_times_a_path_into_a_dead_zone(robot, pace):
    control = np.tile(robot.home, (24, 1))
    control[3:, 0] = EDGE + 0.002
    with pytest.raises(cml.PlanningError, match="the path takes fr3_joint1 too near the end of its range"):
        timed(robot, control, pace, robot.limits)


def test_a_duration_is_shared_among_wanted_paths_that_the_planner_has_yet_to_bend(robot):
    control = np.tile(robot.home, (24, 1))
    control[:, 0] = EDGE - 0.3
    control[8:16, 0] = EDGE + 0.005
    paths = [(control, np.array([0, 2.0]))] * 2
    assert share_duration(8.0, paths, robot.joint_names, robot.limits) == pytest.approx([4, 4])


@pytest.mark.parametrize("options", [*({"pace": pace} for pace in PACES), {"duration": 2.5}])
@pytest.mark.parametrize(
    "first_joint",
    [
        EDGE - 0.001 - (1 - EASED),
        EDGE + np.minimum(0.1 - (2 * EASED - 1) ** 2, 0.005),
        EDGE + 0.005 - EASED,
        np.full(20, EDGE + 0.005),
    ],
    ids=["up to a dead zone", "shown through one", "out of one", "standing in one"],
)
def test_plans_keep_the_limits(robot, first_joint, options):
    trajectory = cml.plan(task(robot, first_joint, **options)).trajectory
    assert fr3.peak_share(trajectory, 10) <= 1
    assert trajectory.positions[[0, -1], 0] == pytest.approx(first_joint[[0, -1]])


def test_a_goal_in_a_dead_zone_is_refused_without_a_search(robot, monkeypatch):
    monkeypatch.setattr("cml_robot.planning.segment.Search", None)
    with pytest.raises(cml.PlanningError, match=r"fr3_joint1 cannot reach 2\.7445: beyond 2\.7425"):
        cml.plan(task(robot, EDGE + 0.002 - (1 - EASED)))


def test_a_moving_arm_goes_on_to_a_goal_nearer_the_end(robot):
    first = task(robot, EDGE - 0.05 - (1 - EASED))
    underway = Underway.of(first, plan_steps([first]))
    goal = underway.plan.trajectory.positions[-1] + 0.0498 * np.eye(7)[0]
    for knot in (10, 30, 50):
        trajectory = underway.go_on(Place(knot, 0), cml.Scene(), goal, budget=2.0).plan.trajectory
        assert trajectory.velocities[knot, 0] > 0.1
        assert 0.8 < fr3.peak_share(trajectory, 10) <= 1
