import numpy as np
import pytest
from scipy.stats import norm

from benchmarks import two_dataset
from benchmarks.results import Results
from benchmarks.two_dataset import Trials, inner_loop, neyman_pearson, problems
from benchmarks.two_dataset.network import Network
from benchmarks.two_dataset.problems import Method, Outcome
from cml_robot.util.threads import single_threaded


def differences(function, point):
    return [(function(point + step) - function(point - step)) / 2e-6 for step in 1e-6 * np.eye(len(point))]


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def people(random):
    return random.normal(size=(60, 4)), random.choice([-1, 1], 60), random.integers(3, size=60)


@pytest.mark.parametrize("hidden", [0, 1, 3])
def test_the_proxies_bound_the_rates_and_their_gradient_matches_finite_differences(hidden, people, random):
    network, sample = Network(4, hidden), problems.opportunity_rates(*people)
    model, weights = random.normal(size=len(network.start(random))), random.dirichlet(np.ones(4))

    def proxies(model):
        margins = sample.labels * network.scores(model, sample.features)[0]
        counts = np.where(sample.costs > 0, np.maximum(0, 1 - margins), np.minimum(1, -margins))
        return (sample.costs * counts).sum(axis=1) - sample.bounds

    assert (proxies(model) >= sample.values(network, model)).all()
    expected = differences(lambda model: weights @ proxies(model), model)
    assert sample.gradient(network, model, weights) == pytest.approx(expected, abs=1e-7)


def test_the_smallest_examples_gradient_matches_finite_differences(random):
    sample, model = (random.normal(size=(30, 4)), random.normal(size=(20, 4))), random.normal(size=4)

    def loss(model):
        return (
            0.3 * np.maximum(0, 1 + sample[0] @ model).mean()
            + 0.7 * np.maximum(0, 1 - sample[1] @ model).mean()
        )

    assert neyman_pearson.gradient(model, np.array([0.3, 0.7]), sample) == pytest.approx(
        differences(loss, model)
    )


@pytest.mark.parametrize("train", [neyman_pearson.train, inner_loop.train])
def test_the_smallest_example_finds_the_neyman_pearson_lemmas_test(random, train):
    training, validation, test = (
        tuple(np.c_[random.normal(mean, 1, 5000), np.ones(5000)] for mean in (-1, 1)) for _ in range(3)
    )
    models, probabilities = train(training, validation, 0.03, 1.0)
    error, violation = probabilities @ [neyman_pearson.values(model, test) for model in models]
    assert len(models) <= 2
    assert violation == pytest.approx(0, abs=0.015)
    assert error == pytest.approx(norm.sf(2 + norm.ppf(0.1)), abs=0.03)


def test_equal_opportunity_compares_each_groups_false_negatives_with_everyones(people):
    features, labels, groups = people
    wrong = (features[:, 0] > 0) != (labels > 0)
    missed = [wrong[(labels > 0) & (groups == group)].mean() for group in range(3)]
    values = problems.opportunity_rates(*people).values(Network(4, 0), np.eye(5)[0])
    assert values == pytest.approx([wrong.mean(), *(missed - 1.1 * wrong[labels > 0].mean())])


@pytest.mark.parametrize(("datasets", "expected"), [(1, [[0, 1], [0, 1], [2]]), (2, [[0], [1], [2]])])
def test_one_dataset_pools_what_two_keep_apart(datasets, expected):
    assert list(problems.samples(list, [[0], [1], [2]], datasets)) == expected


def test_a_mixtures_violation_is_the_largest_mean_not_the_mean_of_the_largest():
    models = np.array([[0.2, 0.1, -0.1], [0.4, -0.1, 0.1]])
    found = problems.outcome(models, np.array([0.75, 0.25]), np.zeros_like, np.asarray)
    assert (found.seen, found.violation, found.error) == pytest.approx((0, 5, 25))


def test_each_method_is_tuned_for_itself_on_data_that_is_not_reported():
    def problem(method, seed, split):
        best = method in (Method(1, 0.3, 1.0), Method(2, 0.03, 10.0))
        return Outcome(seed, 0, -1 if best == (seed == two_dataset.TUNING) else 1)

    one, two, alike = two_dataset.compare([problem], 2, 1)
    assert alike.method == Method(1, 0.03, 10.0)
    assert (one.method, two.method) == (Method(1, 0.3, 1.0), Method(2, 0.03, 10.0))
    assert (one.values("seen") == two_dataset.REPORTED).all()


def test_narrow_kernels_overfit_the_recall_of_one_dataset_but_not_of_two():
    with single_threaded():
        one, two = (problems.recall(0, 0.05, Method(datasets, 0.03, 10.0), 2, 0) for datasets in (1, 2))
    assert one.seen < 0.01
    assert one.violation > 5 > two.violation


@pytest.mark.parametrize(("violations", "met"), [((0, 1), True), ((2, 3), False), ((-9, 5), False)])
def test_the_target_is_judged_for_each_model_and_spare_room_hides_no_excess(tmp_path, violations, met):
    def trials(datasets, values):
        return Trials(Method(datasets, 0.1, 1.0), [[Outcome(0, value, 20) for value in values]])

    sweeps = {"a": [trials(1, (30, 30)), trials(2, (0, 0))], "b": [trials(1, (1, 2)), trials(2, violations)]}
    results = Results(tmp_path, tmp_path, quick=False)
    two_dataset.check(results, sweeps)
    assert results.all_met == met
