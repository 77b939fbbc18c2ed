from dataclasses import replace

import numpy as np
import pytest

import cml_robot as cml
from cml_robot.demos.gripper_signals import events_from_opening, events_from_presses
from cml_robot.motion.warping import resample_evenly, warp

TIMES = np.linspace(0, 4, 200)


def arc(height, name="", shift=0.0):
    u = (1 - np.cos(np.pi * TIMES / 4)) / 2
    return cml.Demonstration("ab", TIMES, np.c_[u, height * np.sin(np.pi * u)] + shift, name)


def test_like_takes_draw_no_remark():
    assert cml.fit_reference([arc(0.3), arc(0.33), arc(0.26)]).notes == ()


@pytest.mark.parametrize("others", [[0.35], [0.3, 0.32], [0.3, 0.32, 0.28, 0.31]])
def test_a_take_round_the_other_side_is_named_and_left_out(others):
    reference = cml.fit_reference([*map(arc, others), arc(-0.35, "left.csv")])
    assert "(left.csv) takes another way" in reference.notes[0] and len(reference.takes) == len(others)
    assert reference.positions[:, 1].max() > 0.28


def test_a_take_that_is_cut_off_is_named_and_left_out():
    whole = arc(0.3)
    reference = cml.fit_reference([whole, replace(whole, times=TIMES[:120], positions=whole.positions[:120])])
    assert "Take 2 ends while still moving" in reference.notes[0] and "left out" in reference.notes[0]
    assert reference.positions[-1] == pytest.approx([1, 0], abs=0.01)


def test_a_take_somewhere_else_is_named():
    assert (
        "Take 3 begins far from the others"
        in cml.fit_reference([arc(0.3), arc(0.3), arc(0.3, shift=1.0)]).notes[0]
    )


def test_a_missed_press_is_named_and_does_not_move_the_events():
    both, one = (replace(arc(0.3), gripper=events) for events in ([(1, True), (3, False)], [(3, True)]))
    reference = cml.fit_reference([both, one, both])
    places = [np.interp(event.at, reference.phases, reference.positions[:, 0]) for event in reference.gripper]
    assert places == pytest.approx([0.146, 0.854], abs=0.015)
    assert "Take 2 works the gripper differently" in reference.notes[0]


def test_gripper_signals_become_events():
    width = np.interp(TIMES, [1, 1.3, 3, 3.3], [0.04, 0.01, 0.01, 0.04]) + np.random.default_rng(0).normal(
        0, 1e-4, 200
    )
    for events in (
        events_from_opening(TIMES, width),
        events_from_presses(TIMES, (TIMES > 1) * 1 + (TIMES > 3)),
    ):
        assert np.array(events) == pytest.approx(np.array([[1, 1], [3, 0]]), abs=0.05)
    assert events_from_opening(TIMES, width * 0.01) == ()


def test_gripper_events_keep_their_place_through_adaptation_retiming_and_a_prior(panda):
    u = (1 - np.cos(np.pi * TIMES / 4)) / 2
    path = panda.home + np.outer(1.8 * u - 0.9, np.eye(7)[0])
    reference = cml.fit_reference(
        [cml.Demonstration(panda.joint_names, TIMES, path, gripper=[(1.2, True), (4, False)])]
    )
    shown = panda.tool_pose(path[[60, -1]])[:, :3, 3]
    learner = cml.SkillLearner(panda)
    learner.add(reference)
    task = cml.Task(
        panda,
        reference,
        [cml.Sphere((0.31, 0.05, 0.46), 0.05)],
        start=panda.home - 1.3 * np.eye(7)[0],
        speed=5,
    )
    prior = cml.Prior.from_bytes(learner.train().prior.to_bytes())
    for variant in (task, replace(task, reference=None, prior=prior, speed=1)):
        plan = cml.Plan.from_bytes(cml.plan(variant).to_bytes())
        times = np.array([event.at for event in plan.gripper])
        assert [event.closes for event in plan.gripper] == [True, False]
        assert panda.tool_pose(plan.trajectory.sample(times))[:, :3, 3] == pytest.approx(shown, abs=0.004)
        assert np.abs(plan.trajectory.sample(times + [[0], [0.5], [0.99]], 1)).max() < 1e-6
        assert plan.certificate.robot == panda.with_moving_gripper().fingerprint != panda.fingerprint


@pytest.mark.parametrize("motion", ["pick-banana", "pick-fruit-basket", "pour-coffee"])
def test_long_real_motions_keep_their_corners_and_grasps(panda, data_dir, motion):
    takes = cml.read_demonstrations(data_dir / f"panda/{motion}-long/0[2-6].csv", panda)
    plan = cml.plan(cml.Task(panda, cml.fit_reference(takes)))
    planned = panda.tool_pose(plan.trajectory.sample(np.linspace(0, plan.trajectory.duration, 2000)))[
        :, :3, 3
    ]
    tools = [panda.tool_pose(take.positions)[:, :3, 3] for take in takes]
    # Averaging takes that are out of step would cut the corners, which are the path's extremes.
    for extreme in (np.min, np.max):
        assert extreme(planned, axis=0) == pytest.approx(
            np.mean([extreme(t, axis=0) for t in tools], axis=0), abs=0.025
        )
    assert min(warp(resample_evenly(planned, 200), resample_evenly(tool, 200))[0] for tool in tools) < 0.03
    grasps = [
        tool[np.searchsorted(take.times, [e.at for e in take.gripper])] for take, tool in zip(takes, tools)
    ]
    places = panda.tool_pose(plan.trajectory.sample(np.array([event.at for event in plan.gripper])))[:, :3, 3]
    assert np.linalg.norm(places - np.mean(grasps, axis=0), axis=1).max() < 0.002
