from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import optimize

from benchmarks.letters.leader import Leader
from benchmarks.letters.methods import BOTH, METHODS, build
from benchmarks.letters.playing import Record, play
from benchmarks.letters.reporting import Outcome, check_accuracy, plot, tabulate
from benchmarks.letters.tasks import PROTOCOLS, Circle, Letter, as_path, draw
from benchmarks.results import Results
from cml_robot.trajopt.costs import tracking_cost


def arc(phases, order):
    angles = 4 * phases + order * np.pi / 2
    return 4.0**order * np.c_[7 * np.cos(angles), 2.5 * np.sin(angles)]


@pytest.fixture(autouse=True)
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture
def letter():
    phases = np.linspace(0, 1, 200)
    precisions = np.tile(np.diag([1.0, 2.0, 0.01, 0.02]), (200, 1, 1))
    return Letter(phases, np.c_[arc(phases, 0), arc(phases, 1)], precisions)


def test_the_cost_is_the_error_and_placing_keeps_it(letter):
    points = np.random.default_rng(0).normal(size=(12, 2))
    error = letter.error(as_path(points))
    assert letter.cost(12, 2 / 200)(points.ravel()) == pytest.approx(error)
    moved = 2 * points[:, ::-1] * [-1, 1] + [1, 3]
    assert letter.placed(2, np.pi / 2, np.array([1, 3])).error(as_path(moved)) == pytest.approx(error)


def test_the_cost_agrees_with_the_arms_tracking_cost(letter):
    roots = np.random.default_rng(0).normal(size=(200, 4, 4))
    letter = replace(letter, precisions=roots @ roots.transpose(0, 2, 1))
    ours = letter.cost(12, 0.5)
    theirs = tracking_cost(12, letter.phases, letter.means.reshape(-1, 2, 2), 0.5 * letter.precisions)
    assert ours.hessian() == pytest.approx(theirs.hessian())
    assert ours.linear == pytest.approx(theirs.linear)
    assert ours.constant == pytest.approx(theirs.constant)


@pytest.mark.parametrize("side", [1, -1])
def test_the_circles_derivatives_agree_with_finite_differences(side):
    rng, circle = np.random.default_rng(0), Circle(np.array([-5.0, 0.0]), 1.0 if side > 0 else 20.0, side)
    x, direction = rng.normal(size=(2, 16))
    here, ahead, behind = (circle(x + step * direction) for step in (0, 1e-6, -1e-6))
    multipliers = rng.random(len(here.values))
    assert here.jacobian @ direction == pytest.approx((ahead.values - behind.values) / 2e-6, abs=1e-6)
    bend = multipliers @ (behind.jacobian.tocsr() - ahead.jacobian.tocsr()) / 2e-6
    assert here.curvature(multipliers) @ direction == pytest.approx(bend, abs=1e-5)


def test_the_constrained_optimum_agrees_with_slsqp(letter):
    cost, phases = letter.cost(10, 2 / 200), np.linspace(0, 1, 200)
    inside = {"type": "ineq", "fun": lambda x: 6 - np.linalg.norm(as_path(x)(phases), axis=1)}
    other = optimize.minimize(cost, np.ones(20), jac=cost.gradient, constraints=inside, method="SLSQP")
    assert Circle(np.zeros(2), 6.0, 1).best(cost).cost == pytest.approx(other.fun, rel=0.02)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_ours_keeps_the_constraint_from_the_first_round(letter, protocol):
    tasks = draw(letter, protocol, 0, 4)
    assert any(task.circle.violation(arc) > 0 for task in tasks)
    assert not play(build(BOTH, protocol, 0), tasks).violations.any()


def test_a_round_of_the_perturbed_leader_lowers_the_error_and_keeps_the_constraint(letter):
    (task,) = draw(letter, "few-shot", 0, 1)
    leader = Leader(0, task.count, iterations=2)
    before = task.letter.error(leader.answer(task))
    leader.learn(task)
    path = leader.answer(task)
    assert task.letter.error(path) < before
    assert task.circle.violation(path) == 0


@pytest.mark.parametrize("name", METHODS)
def test_every_method_follows_the_letter(letter, name):
    if name == "DMP":
        pytest.importorskip("movement_primitives.dmp")
    tasks = draw(letter, "few-shot", 0, 4)
    error = play(build(name, "few-shot", 0), tasks, {3}).errors[3]
    assert error < 0.5 * tasks[3].letter.error(lambda phases, order: np.zeros((len(phases), 2)))


@pytest.mark.parametrize(
    ("ours", "violation", "theirs", "their_violation", "met"),
    [
        (1.01, 0, 2, 0, True),
        (1.02, 0, 2, 0, False),
        (1.01, 1e-9, 2, 0, False),
        (1.01, 0, 1, 0, False),
        (1.01, 0, 1, 1, True),
    ],
)
def test_targets_are_judged(tmp_path, ours, violation, theirs, their_violation, met):
    def records(error, trespass):
        return [Record(np.full(4, error), np.full(4, trespass), np.ones(4), 4.0)]

    both = {BOTH: records(ours, violation), "KMP": records(theirs, their_violation)}
    outcome, results = (
        Outcome(np.arange(2, 4), np.arange(4), np.ones((1, 4)), both),
        Results(tmp_path, tmp_path, False),
    )
    tabulate(results, "few-shot", outcome)
    check_accuracy(results, "few-shot", outcome)
    plot({"few-shot": outcome}, tmp_path / "curves.png")
    assert results.all_met == met
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")
