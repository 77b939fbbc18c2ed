"""Do constraints hold better on unseen data with two datasets than with one? Appendices B and D of Cotter et al."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.results import Results, mean_and_error
from benchmarks.two_dataset import inner_loop
from benchmarks.two_dataset.problems import (
    Method,
    Outcome,
    Problem,
    equal_opportunity,
    false_positives,
    recall,
)
from cml_robot.util.arrays import Array
from cml_robot.util.threads import single_threaded

MODELS = {"Linear": 0, "5 hidden units": 5, "10 hidden units": 10, "100 hidden units": 100}
EXAMPLES: dict[str, Problem] = {
    "Neyman-Pearson": false_positives,
    "Neyman-Pearson, Algorithm 2": partial(false_positives, train=inner_loop.train),
    "Equal opportunity": equal_opportunity,
}
SIGMAS = (0.05, 0.1, 0.25, 0.5, 1.0)
STEPS, RATES = (0.003, 0.03, 0.3), (1.0, 10.0, 50.0)
REPORTED, TUNING = 0, 1  # seeds of the data
_COLUMNS = {
    "seen": "Seen violation",
    "violation": "Test violation",
    "excess": "Test excess",
    "error": "Test error",
}


@dataclass(frozen=True)
class Trials:
    """A tuned method, and its outcomes by problem and split."""

    method: Method
    outcomes: list[list[Outcome]]

    def values(self, field: str) -> Array:
        """(problems, splits)."""
        return np.array([[getattr(each, field) for each in row] for row in self.outcomes])

    def by_split(self, field: str) -> Array:
        """Means over the problems, which share their splits and so are not independent."""
        return self.values(field).mean(axis=0)


def run(results: Results) -> None:
    names = ("Linear", "10 hidden units") if results.quick else MODELS
    sigmas, splits, draws, tuning = (SIGMAS[::2], 3, 3, 1) if results.quick else (SIGMAS, 10, 20, 4)
    with single_threaded():
        sweeps = {
            name: compare([partial(recall, MODELS[name], s) for s in sigmas], splits, 1) for name in names
        }
        results.say(f"Recall of 97% on generated data, in %: means over σ = {sigmas} and {splits} splits.")
        tabulate(results, sweeps)
        plot(sweeps, sigmas, results.folder / "two-dataset.png")
        check(results, sweeps)
        results.say(f"Small examples on generated data, in %: means over {draws} draws.")
        tabulate(results, {name: compare([problem], draws, tuning) for name, problem in EXAMPLES.items()})


def tune(problems: Sequence[Problem], datasets: int, splits: int) -> Method:
    """The grid's least test error plus test excess, on data that is never reported."""

    def cost(method: Method) -> float:
        outcomes = [problem(method, TUNING, split) for problem in problems for split in range(splits)]
        return sum(each.error + each.excess for each in outcomes)

    return min((Method(datasets, step, rate) for step in STEPS for rate in RATES), key=cost)


def compare(problems: Sequence[Problem], splits: int, tuning_splits: int) -> list[Trials]:
    """One dataset, then two, each tuned for itself; then, if that is another, one with the settings of two."""
    one, two = (tune(problems, datasets, tuning_splits) for datasets in (1, 2))
    return [
        Trials(
            method, [[problem(method, REPORTED, split) for split in range(splits)] for problem in problems]
        )
        for method in dict.fromkeys([one, two, replace(two, datasets=1)])
    ]


def tabulate(results: Results, compared: Mapping[str, list[Trials]]) -> None:
    results.table(
        ["", "Datasets", *_COLUMNS.values(), "Step", "Rate"],
        [
            [
                *(name, each.method.datasets),
                *(mean_and_error(list(each.by_split(field))) for field in _COLUMNS),
                *(f"{each.method.step:g}", f"{each.method.rate:g}"),
            ]
            for name, pair in compared.items()
            for each in pair
        ],
    )


def check(results: Results, sweeps: Mapping[str, list[Trials]]) -> None:
    """Both the violation and the excess must fall. A quick run has too few splits to judge each model alone."""
    groups = {"all models together": list(sweeps)} if results.quick else {name: [name] for name in sweeps}
    for title, names in groups.items():
        violation, excess = (
            np.mean(
                [
                    one.by_split(field) - two.by_split(field)
                    for one, two, *_ in map(sweeps.__getitem__, names)
                ],
                axis=0,
            )
            for field in ("violation", "excess")
        )
        results.target(
            f"two datasets give a lower test violation than one ({title})",
            f"lower by {mean_and_error(violation)} points, and the excess by {mean_and_error(excess)}",
            violation.mean() > 0 and excess.mean() > 0,
        )


def plot(sweeps: Mapping[str, list[Trials]], sigmas: Sequence[float], path: Path) -> None:
    """Violations and errors against σ, with standard errors."""
    figure = Figure(figsize=(11, 5.4), layout="constrained")
    axes = figure.subplots(2, len(sweeps), sharex=True, sharey="row", squeeze=False)
    for (above, below), (name, pair) in zip(axes.T, sweeps.items()):
        for trials, label, colour in zip(pair, ("one dataset", "two datasets"), ("C0", "C3")):
            for panel, field, style in (
                (above, "violation", "-"),
                (above, "seen", "--"),
                (below, "error", "-"),
            ):
                values = trials.values(field)
                errors = values.std(axis=1, ddof=1) / np.sqrt(values.shape[1])
                legend = f"{label}, {'seen' if field == 'seen' else 'test'}"
                panel.errorbar(sigmas, values.mean(axis=1), errors, fmt=style, color=colour, label=legend)
        above.axhline(0, color="grey", lw=0.5)
        above.set(title=name)
        below.set(xlabel="σ", xscale="log", xticks=sigmas, xticklabels=[f"{sigma:g}" for sigma in sigmas])
    axes[0, 0].set(ylabel="violation: 97% − recall (points)")
    axes[1, 0].set(ylabel="test error (%)")
    axes[0, 0].legend(fontsize=8)
    figure.savefig(path, dpi=90)
