from dataclasses import replace

import numpy as np
import pytest

from cml_robot.meta.online import LearnerSettings, OnlineLearner, held_out_loss


def loss(knowledge, tasks):
    rng = np.random.default_rng(5)
    return held_out_loss(knowledge, [(task.key, *task.split(rng)) for task in tasks], 1e-3, lambda: False)


def test_gradient_steps_alone_learn_phi_and_lambda(blank, arcs):
    learner = OnlineLearner(blank, LearnerSettings(weight_rate=0.02))
    for _ in range(150):
        learner.step(arcs[:20])
    assert loss(learner.knowledge, arcs[20:]) < 0.25 * loss(blank, arcs[20:])
    assert learner.knowledge.regularisation != blank.regularisation


def test_the_covariance_beats_phi_alone(blank, arcs):
    losses = []
    for rank in (0, 8):
        learner = OnlineLearner(replace(blank, rank=rank), LearnerSettings())
        for task in arcs[:20]:
            learner.round(task, steps=3)
        losses.append(loss(learner.knowledge, arcs[20:]))
    assert losses[1] < 0.5 * losses[0]


def test_a_task_left_out_has_no_part_in_mean_or_covariance(blank, arcs):
    left_out = blank.remembering({task.key: task.solution for task in arcs[:5]}).without("0")
    others = np.array([task.solution for task in arcs[1:5]])
    assert left_out.centre.mean == pytest.approx(others.mean(axis=0), abs=0.02)
    assert left_out.factor @ left_out.factor.T == pytest.approx(np.cov(others.T))


def test_the_buffer_is_bounded_and_samples_all_of_the_past(blank, arcs):
    learner = OnlineLearner(blank, LearnerSettings(capacity=10))
    for index in range(1000):
        learner.add(replace(arcs[0], key=str(index)))
    learner.absorb()
    kept = sorted(map(int, learner.buffer))
    assert (len(kept), len(learner.knowledge.solutions), learner.seen) == (10, 10, 1000)
    assert kept[0] < 300 and kept[-1] > 700
