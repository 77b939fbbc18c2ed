from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import cml_robot as cml
from cml_robot.demo.letter import LetterPlacement, letter_demonstration, letter_obstacle, letter_path
from cml_robot.meta.online import LearnerSettings
from cml_robot.motion.warping import resample_evenly, warp
from cml_robot.skills import learner as skill_learner
from cml_robot.util.assets import asset_path


@pytest.fixture(scope="module")
def shipped():
    return cml.Prior.from_bytes(asset_path("models/letter_a.prior").read_bytes())


@pytest.fixture(scope="module")
def letters(panda):
    rng = np.random.default_rng(7)
    placements = [LetterPlacement.random(rng) for _ in range(6)]
    return [(place, cml.fit_reference([letter_demonstration(panda, place, rng)])) for place in placements]


def error(task, placement):
    plan = cml.plan(task)
    tool = task.robot.tool_pose(plan.trajectory.sample(np.linspace(0, plan.trajectory.duration, 400)))[
        :, :3, 3
    ]
    return warp(resample_evenly(tool, 200), resample_evenly(letter_path(placement), 200))[0]


def test_the_prior_improves_on_one_demonstration(panda, shipped, letters):
    alone, helped = (
        np.mean([error(cml.Task(panda, shown, prior=prior), place) for place, shown in letters])
        for prior in (None, shipped)
    )
    assert helped < 0.7 * alone


def test_a_skill_and_a_goal_are_enough_and_a_few_points_help(panda, shipped, letters):
    bare, guided = [], []
    for place, shown in letters:
        task = cml.Task(panda, prior=shipped, start=shown.positions[0], goal=shown.positions[-1])
        via = [cml.ViaPoint(position=point) for point in letter_path(place)[[72, 135]]]
        bare.append(error(task, place))
        guided.append(error(replace(task, via=via), place))
    assert np.mean(guided) < np.mean(bare) < 0.02


def test_a_task_unlike_the_skill_falls_back_and_says_so(panda, shipped):
    times = np.linspace(0, 4, 100)
    wave = panda.home + 0.4 * np.outer(np.sin(5 * times), [1, 0, 0, 0.5, 1, 0, 0])
    task = cml.Task(panda, cml.fit_reference([cml.Demonstration(panda.joint_names, times, wave)]))
    plan = cml.plan(replace(task, prior=shipped))
    assert not plan.prior_used and "unlike the skill" in plan.notes[-1]
    assert plan.trajectory.fingerprint == cml.plan(task).trajectory.fingerprint


def test_training_with_obstacles_moves_phi_and_lambda(panda, letters):
    learner, rng = cml.SkillLearner(panda), np.random.default_rng(0)
    for place, shown in letters:
        learner.add(shown, cml.Scene([letter_obstacle(place, rng)]))
    untrained = learner.train(0).prior.knowledge
    result = learner.train(20)
    assert result.kept and result.loss_after < result.loss_before and len(result.curve) > 10
    assert result.prior.knowledge.regularisation != untrained.regularisation
    assert not np.array_equal(result.prior.knowledge.weights, untrained.weights)


@pytest.mark.parametrize("seed", range(12))
def test_every_task_goes_in_whatever_the_seed(panda, letters, seed):
    order = np.random.default_rng(seed).permutation(len(letters))
    prior = None
    for count, index in enumerate(order[:3], start=1):
        learner = cml.SkillLearner(panda, prior, seed)
        for earlier in order[: count - 1]:
            assert not learner.add(letters[earlier][1])
        assert learner.add(letters[index][1])
        result = learner.train(2)
        prior = result.prior
        assert result.kept and prior.tasks == len(prior.knowledge.solutions) == count
    assert result.steps_undone == (result.loss_after > 1.001 * result.loss_before)


def test_harmful_steps_are_undone_and_the_new_task_stays(panda, shipped, letters, monkeypatch):
    monkeypatch.setattr(skill_learner, "_SETTINGS", LearnerSettings(weight_rate=0.05))
    learner = cml.SkillLearner(panda, shipped)
    without_steps = cml.SkillLearner(panda, shipped)
    for each in (learner, without_steps):
        each.add(letters[0][1])
    result = learner.train(3)
    assert result.kept and result.steps_undone and result.loss_after > result.loss_before
    assert result.prior.tasks == shipped.tasks + 1
    assert result.prior.to_bytes() == without_steps.train(0).prior.to_bytes()

    again = learner.train(3)
    assert not again.kept and again.prior is result.prior


def test_training_that_is_stopped_keeps_the_task(panda, shipped, letters):
    learner = cml.SkillLearner(panda, shipped)
    learner.add(letters[0][1])
    steps = []
    result = learner.train(5, stop=lambda: bool(steps), progress=lambda: steps.append(1))
    assert result.kept and result.steps_undone and result.prior.tasks == shipped.tasks + 1


def test_a_stored_prior_opens(panda):
    prior = cml.Prior.from_bytes((Path(__file__).parents[1] / "fixtures/prior-1.zip").read_bytes())
    end = cml.plan(cml.Task(panda, prior=cml.Prior.from_bytes(prior.to_bytes()))).trajectory.positions[-1]
    assert prior.tasks == 3 and panda.tool_pose(end)[2, 3] == pytest.approx(0.25, abs=0.01)
