from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import cml_robot as cml

TIMES = np.linspace(0, 8, 161)
EVENTS = [(3.0, True), (6.0, False)]


def pick(robot, seed=0, events=EVENTS):
    """A generated take: down to a grasp, across and down to a release, then up. Takes differ at every waypoint."""
    offsets = np.zeros((6, 7))
    offsets[:, 0] = [-0.6, -0.5, -0.5, 0.0, 0.5, 0.5]
    offsets[:, 1] = [0.0, 0.3, 0.6, 0.2, 0.6, 0.2]
    offsets[:, 5] = 1.1 * offsets[:, 1]
    waypoints = robot.home + offsets + np.random.default_rng(seed).normal(0, 0.03, offsets.shape)
    progress = np.interp(TIMES, [0, 1.5, 3, 4.5, 6, 8], np.arange(6))
    eased = progress - np.sin(2 * np.pi * progress) / (2 * np.pi)
    positions = np.column_stack([np.interp(eased, np.arange(6), column) for column in waypoints.T])
    return cml.Demonstration(robot.joint_names, TIMES, positions, gripper=events)


def places(robot, plan):
    return robot.tool_pose(plan.trajectory.sample(np.array([event.at for event in plan.gripper])))[:, :3, 3]


@pytest.fixture(scope="module")
def takes(panda):
    return [pick(panda, seed) for seed in range(3)]


@pytest.fixture(scope="module")
def shown(panda, takes):
    return np.mean([panda.tool_pose(take.positions[[60, 120]])[:, :3, 3] for take in takes], axis=0)


@pytest.fixture(scope="module")
def task(panda, takes):
    return cml.Task(panda, cml.fit_reference(takes))


def test_the_gripper_works_at_the_takes_mean_whatever_the_ends(panda, task, shown):
    first, last = task.reference.positions[[0, -1]]
    learner = cml.SkillLearner(panda)
    learner.add(task.reference)
    changes = [
        {},
        {"start": first + 0.12},
        {"start": first + 0.4},
        {"goal": last + 0.3},
        {"goal": cml.ToolGoal((0.3, 0.4, 0.5))},
        {"upright": 0.05},
        {"goal": last + 0.3, "prior": learner.train().prior},
        {"reference": cml.Reference.from_bytes(task.reference.to_bytes())},
    ]
    for change in changes:
        assert places(panda, cml.plan(replace(task, **change))) == pytest.approx(shown, abs=1e-4), change


def test_only_an_event_that_lies_at_an_end_moves_with_it(panda):
    take = pick(panda, events=[(0.0, False), (3.0, True), (8.0, False)])
    start, goal = take.positions[0] + 0.1, take.positions[-1] + 0.2
    plan = cml.plan(cml.Task(panda, cml.fit_reference([take]), start=start, goal=goal))
    expected = panda.tool_pose(np.array([start, take.positions[60], goal]))[:, :3, 3]
    assert places(panda, plan) == pytest.approx(expected, abs=1e-4)
    assert plan.gripper[0].at == 0 and plan.gripper[-1].at == pytest.approx(plan.trajectory.duration - 1)


def test_events_at_one_moment_each_get_their_rest(panda):
    plan = cml.plan(cml.Task(panda, cml.fit_reference([pick(panda, events=[(3.0, True), (3.0, False)])])))
    assert plan.gripper[1].at - plan.gripper[0].at >= 1
    assert np.ptp(places(panda, plan), axis=0).max() < 1e-6


def test_a_blocked_event_is_named_without_a_search(task, shown):
    ball = cml.Sphere(shown[1], 0.04, name="ball")
    with pytest.raises(
        cml.PlanningError, match=r"ball at the place of gripper event 2 \(opening\)"
    ) as refusal:
        cml.plan(replace(task, obstacles=[ball]), budget=60)
    assert "attempts" not in str(refusal.value)


def test_a_duration_and_via_points_span_the_stretches_between_events(panda, task, shown):
    through = [task.reference.positions[index] + 0.05 for index in (20, 95)]
    plan = cml.plan(
        replace(task, duration=5.0, via=[cml.ViaPoint(through[0]), cml.ViaPoint(through[1], phase=0.6)])
    )
    path = plan.trajectory.sample(np.linspace(0, plan.trajectory.duration, 20_000))
    assert plan.trajectory.duration == pytest.approx(5 + 2)
    assert max(np.abs(path - point).max(axis=1).min() for point in through) < 0.004
    assert places(panda, plan) == pytest.approx(shown, abs=1e-4)
    with pytest.raises(cml.PlanningError, match="0.4 s is beyond"):
        cml.plan(replace(task, duration=0.4))


def test_a_reference_of_version_2_keeps_where_the_gripper_worked(panda):
    reference = cml.Reference.from_bytes(
        (Path(__file__).parents[1] / "fixtures/reference-2.zip").read_bytes()
    )
    assert reference.positions_at_event(0) == pytest.approx(np.array([[0.5, 1.0]]), abs=1e-9)
