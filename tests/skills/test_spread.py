from dataclasses import replace

import numpy as np
import pytest

import cml_robot as cml
from cml_robot.skills.spread import SPREAD_PHASES, measured_spread, state_covariance

PHASES = np.linspace(0, 1, 120)


def sweep(panda, loose_at, rng):
    """A sweep of the base, whose takes differ in height round the phase ``loose_at`` only."""
    share = PHASES**2 * (3 - 2 * PHASES)
    path = panda.home + np.outer(1.4 * share - 0.7, np.eye(7)[0])
    bump = np.exp(-(((share - loose_at) / 0.12) ** 2))
    heights = np.linspace(-0.2, 0.2, 4) + rng.normal(0, 0.003, 4)
    takes = np.array([path + np.outer(height * bump, np.eye(7)[3]) for height in heights])
    fitted = cml.fit_reference([cml.Demonstration(panda.joint_names, 4 * PHASES, path)])
    samples = np.interp(fitted.positions[:, 0], path[:, 0], np.arange(len(path))).round().astype(int)
    return replace(fitted, takes=takes[:, samples])


def prior_of(panda, loose_at):
    learner, rng = cml.SkillLearner(panda), np.random.default_rng(0)
    for _ in range(2):
        learner.add(sweep(panda, loose_at, rng))
    return learner.train(0).prior


def test_the_spread_is_the_takes_covariance():
    offsets = np.random.default_rng(0).normal(size=(5, 1, 3))
    spread = measured_spread(np.tile(offsets, (1, 12, 1)))
    assert spread == pytest.approx(np.tile(np.cov(offsets[:, 0].T), (len(SPREAD_PHASES), 1, 1)))
    assert np.linalg.eigvalsh(state_covariance(spread, 3, PHASES)).min() > 0
    assert measured_spread(np.zeros((1, 12, 3))) is None


@pytest.mark.parametrize(("loose_at", "side"), [(0.35, -1), (0.65, 1)])
def test_a_plan_from_the_prior_gives_way_where_the_takes_varied(panda, loose_at, side):
    prior = cml.Prior.from_bytes(prior_of(panda, loose_at).to_bytes())
    blind = replace(prior, knowledge=replace(prior.knowledge, spreads={}))
    ball = cml.Sphere(panda.tool_pose(panda.home)[:3, 3] - [0, 0, 0.01], 0.04)

    def elbows_share(prior):
        """Of the detour on the loose side of the ball, and on the other side."""
        trajectory = cml.plan(cml.Task(panda, prior=prior, obstacles=[ball])).trajectory
        offsets = trajectory.sample(np.linspace(0, trajectory.duration, 400)) - panda.home
        halves = (offsets[sign * offsets[:, 0] > 0.1] for sign in (side, -side))
        return [np.sum(half[:, 3] ** 2) / np.sum(half[:, 1:] ** 2) for half in halves]

    loose, other = elbows_share(prior)
    assert loose > 0.9
    assert max(other, *elbows_share(blind)) < 0.6


def test_spreads_that_are_no_covariances_are_refused(panda):
    prior = prior_of(panda, 0.5)
    negated = {key: -spread for key, spread in prior.knowledge.spreads.items()}
    with pytest.raises(cml.InputError, match="damaged"):
        cml.Prior.from_bytes(replace(prior, knowledge=replace(prior.knowledge, spreads=negated)).to_bytes())
