"""Tables, learning curves and targets."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.letters.methods import BOTH, OURS, PAPER
from benchmarks.letters.playing import Record
from benchmarks.results import Results, mean_and_error
from cml_robot.meta.regret import Regret
from cml_robot.util.arrays import Array

_ALLOWED = {"few-shot": 0.015, "full-shot": 0.05, "varied": 0.05}  # error over the optimum


@dataclass(frozen=True, eq=False)
class Outcome:
    """One protocol: the rounds that are reported and plotted, optima (seeds, T), and each method's record by seed."""

    last: Array
    curve: Array
    optima: Array
    records: dict[str, list[Record]]

    def final(self, name: str, field: str = "errors") -> Array:
        """(seeds, last rounds); NaN where the method was not scored."""
        values = np.full(self.optima.shape, np.nan)
        values[: len(self.records[name])] = [getattr(record, field) for record in self.records[name]]
        return values[:, self.last]

    def excess(self, name: str) -> Array:
        """By seed, the share by which the mean error exceeds the optimum's on the same draws."""
        errors = self.final(name)[: len(self.records[name])]
        optima = self.optima[: len(errors), self.last]
        return np.nansum(errors, axis=1) / (optima * np.isfinite(errors)).sum(axis=1) - 1

    def regrets(self, name: str) -> list[Regret]:
        """By seed, over the plotted rounds."""
        regrets = [Regret() for _ in self.records[name]]
        for regret, record, optima in zip(regrets, self.records[name], self.optima):
            for index in self.curve:
                regret.record(record.errors[index] - optima[index], record.violations[index])
        return regrets


def tabulate(results: Results, protocol: str, outcome: Outcome) -> None:
    """One protocol's table."""
    optima = outcome.optima[:, outcome.last]
    rows = [["Optimum with all the data", optima.size, mean_and_error(optima.ravel(), 2), "", "", "", ""]]
    for name in outcome.records:
        errors, violations, seconds = (
            _scored(outcome.final(name, f)) for f in ("errors", "violations", "seconds")
        )
        excess = ", ".join(f"{100 * share:+.1f}" for share in outcome.excess(name))
        trespass = f"{np.mean(violations > 0):.0%}", f"{violations.max():.2f}"
        rows.append(
            [
                name,
                len(errors),
                mean_and_error(errors, 2),
                excess,
                *trespass,
                f"{1e3 * np.median(seconds):.1f}",
            ]
        )
    results.say(f"### {protocol.capitalize()}, last {len(outcome.last)} of {outcome.optima.shape[1]} rounds")
    results.table(["Method", "Draws", "Error", "Over optimum by seed, %", "Violating", "Worst", "ms"], rows)


def check_accuracy(results: Results, protocol: str, outcome: Outcome) -> None:
    """Our error against the optimum and against each baseline that kept the constraint, and our violations."""
    ours = outcome.final(BOTH)
    allowed = 0.5 if results.quick else _ALLOWED[protocol]
    excess = ours.mean() / outcome.optima[:, outcome.last].mean() - 1
    results.target(
        f"{protocol}, error within {100 * allowed:g}% of the optimum", f"{excess:+.1%}", excess <= allowed
    )
    for name in outcome.records:
        if name not in OURS and not _scored(outcome.final(name, "violations")).any():
            theirs = _scored(outcome.final(name))
            difference = _scored(ours - outcome.final(name))
            # The table's standard error. That of the paired difference is stricter, and is shown too.
            error = np.std(theirs, ddof=1) / np.sqrt(len(theirs))
            results.target(
                f"{protocol}, no worse than {name} within one standard error",
                f"ours minus theirs {mean_and_error(difference, 2)} (paired); their standard error {error:.2f}",
                difference.mean() <= error,
            )
    violations = np.concatenate([record.violations for record in outcome.records[BOTH]])
    results.target(
        f"{protocol}, no violation at 10,000 phases",
        f"{np.count_nonzero(violations)} of {len(violations)} rounds violate",
        not violations.any(),
    )


def check_cost(results: Results, outcomes: Mapping[str, Outcome], peak: int) -> None:
    """The time of one adaptation and of all rounds, and ``peak`` memory in bytes."""
    ours, paper = (np.median(outcomes["few-shot"].final(name, "seconds")[0]) for name in (BOTH, PAPER))
    results.target(
        "one few-shot adaptation 100 times faster than the paper's form",
        f"{paper / ours:.0f} times ({1e3 * ours:.1f} ms against {1e3 * paper:.0f} ms)",
        paper >= 100 * ours,
    )
    rounds = outcomes["few-shot"].optima.shape[1]
    totals = {
        name: max(record.total for record in outcome.records[BOTH]) for name, outcome in outcomes.items()
    }
    results.target(
        f"{rounds} online rounds under {1.2 * rounds:.0f} s and 1 GB",
        ", ".join(f"{name} {total:.1f} s" for name, total in totals.items())
        + f"; {peak / 1e9:.2f} GB at the peak of the whole run, baselines included",
        max(totals.values()) < 1.2 * rounds and peak < 1e9,
    )


def plot(outcomes: Mapping[str, Outcome], path: Path) -> None:
    """TAOG and TACV: the mean over seeds, and their range."""
    figure = Figure(figsize=(10, 5.4))
    axes = figure.subplots(2, len(outcomes), sharex=True, squeeze=False)
    for (gap, violation), (protocol, outcome) in zip(axes.T, outcomes.items()):
        for index, name in enumerate(outcome.records):
            regrets, colour = outcome.regrets(name), f"C{index}"
            for panel, measure in ((gap, "optimality_gap"), (violation, "violation")):
                values = np.array([getattr(regret, measure) for regret in regrets])
                style = "-" if name in OURS else "--"
                panel.plot(outcome.curve + 1, values.mean(axis=0), style, color=colour, label=name)
                panel.fill_between(
                    outcome.curve + 1, values.min(0), values.max(0), color=colour, alpha=0.1, lw=0
                )
        gap.set_yscale("symlog", linthresh=1)
        gap.set(title=protocol, ylim=(0, None))
        violation.set(xlabel="round")
    axes[0, 0].set(ylabel="optimality gap (TAOG)")
    axes[1, 0].set(ylabel="violation (TACV)")
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="lower center", ncol=5, fontsize=8)
    figure.tight_layout(rect=(0, 0.1, 1, 1))  # room for the legend; Matplotlib 3.5 cannot place one outside
    figure.savefig(path, dpi=90)


def _scored(values: Array) -> Array:
    return values[np.isfinite(values)]
