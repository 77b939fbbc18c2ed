"""Appendix C.2 of Xu and Zhu: few-shot classifiers whose loss under attack stays within 1.3 times the clean loss."""

from __future__ import annotations

import multiprocessing
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from dataclasses import replace

import numpy as np
from tqdm import tqdm

from benchmarks.results import Results
from benchmarks.robust_few_shot.images import read_classes, split_classes
from benchmarks.robust_few_shot.methods import Boil, Constrained, Maml, ProtoNet, Setup
from benchmarks.robust_few_shot.network import Conv4
from benchmarks.robust_few_shot.trial import Size, b_scores, trial
from cml_robot.util.arrays import Array

OURS, RIVAL = "Constrained meta-learning", "MAML + penalty"
# Each setting's candidates, the first being the start. They are tried one setting after another.
FAMILIES: dict[str, tuple[Callable, dict[str, Sequence]]] = {
    OURS: (Constrained, {"rate": (0.15, 0.25), "penalty": (0.5, 0.7), "steps": (8,)}),
    "MAML": (Maml, {"rate": (0.2, 0.1, 0.4), "penalty": (0.5, 0.7, 0.3), "steps": (2, 4)}),
    "BOIL": (Boil, {"rate": (0.5, 0.2, 1.5), "penalty": (0.5, 0.7), "steps": (2,)}),
    "ProtoNet": (ProtoNet, {"rate": (0.2, 0.5, 0.08), "penalty": (0.5, 0.7, 0.3), "steps": (0,)}),
}
_TUNING, _FULL, _QUICK = Size(75, 2, 40), Size(200, 2, 150), Size(40, 2, 20)


def run(results: Results) -> None:
    options = results.options
    source = options["images"] or results.data("omniglot")
    training, validation, test = split_classes(read_classes(source, options["size"]))
    network = Conv4(training[0].shape[1], options["size"], options["filters"])
    size = _QUICK if results.quick else _FULL
    results.say(
        f"{source.name} at {options['size']} pixels: {len(training)} classes to train, {len(validation)} to tune and "
        f"{len(test)} to test. Conv-4 with {options['filters']} filters, ε = {options['epsilon']:g}, {size.rounds} "
        f"rounds of {size.steps} meta-steps, {size.tests} test tasks. Intervals are 95%, over the test tasks."
    )
    setups = {
        name: Setup(network, options["epsilon"], **{key: values[0] for key, values in grid.items()})
        for name, (_, grid) in FAMILIES.items()
    }
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        if not results.quick:
            setups = _tuned(pool, setups, training, validation)
        results.table(
            ["Settings", "Rate", "Penalty", "Steps"],
            [[name, s.rate, s.penalty, s.steps] for name, s in setups.items()],
        )
        jobs = {
            shots: {
                name: pool.submit(trial, *entry, shots, size, training, test)
                for name, entry in _entries(setups).items()
            }
            for shots in ((1,) if results.quick else (5, 1))
        }
        for shots, own in jobs.items():
            rows = {name: job.result() for name, job in tqdm(own.items(), f"{shots}-shot", disable=None)}
            _report(results, shots, rows)


def _tuned(
    pool: Executor, setups: dict[str, Setup], training: list[Array], validation: list[Array]
) -> dict[str, Setup]:
    """By the B-score of short 1-shot runs on the validation classes."""
    scores = {}
    for key in tqdm(("rate", "penalty", "steps"), "Tuning", disable=None):
        tried = {
            name: [replace(setups[name], **{key: value}) for value in grid[key]]
            for name, (_, grid) in FAMILIES.items()
        }
        for name, candidates in tried.items():
            for setup in candidates:
                if (name, setup) not in scores:
                    scores[name, setup] = pool.submit(
                        trial, FAMILIES[name][0], setup, 1, _TUNING, training, validation
                    )
        setups = {
            name: max(candidates, key=lambda setup, name=name: b_scores(scores[name, setup].result()).mean())
            for name, candidates in tried.items()
        }
    return setups


def _entries(setups: dict[str, Setup]) -> dict[str, tuple[Callable, Setup]]:
    entries = {
        OURS: (Constrained, setups[OURS]),
        "The same, with a clean validation loss": (Constrained, replace(setups[OURS], penalty=0.0)),
    }
    for name in ("MAML", "BOIL", "ProtoNet"):
        entries[f"{name} + penalty"] = FAMILIES[name][0], setups[name]
        entries[f"{name} + MOML"] = FAMILIES[name][0], replace(setups[name], penalty=None)
    return entries


def _report(results: Results, shots: int, rows: dict[str, Array]) -> None:
    results.table(
        [
            f"5-way {shots}-shot",
            "Clean accuracy (%)",
            "PGD accuracy (%)",
            "B-score (%)",
            "PGD loss / clean loss",
        ],
        [
            [
                name,
                *map(_interval, (own[:, 0], own[:, 1], b_scores(own))),
                f"{own[:, 3].sum() / own[:, 2].sum():.2f}",
            ]
            for name, own in rows.items()
        ],
    )
    lead = b_scores(rows[OURS]) - b_scores(rows[RIVAL])
    if results.quick:  # too short to rank the methods
        accuracy = rows[OURS][:, 0]
        results.target(
            "it learns: clean accuracy above 40%, chance being 20%",
            _interval(accuracy),
            accuracy.mean() > 0.4,
        )
    else:
        results.target(
            f"a {shots}-shot B-score no lower than {RIVAL}", f"a lead of {_interval(lead)}", lead.mean() >= 0
        )


def _interval(shares: Array) -> str:
    return f"{100 * shares.mean():.1f} ± {196 * shares.std(ddof=1) / np.sqrt(len(shares)):.1f}"
