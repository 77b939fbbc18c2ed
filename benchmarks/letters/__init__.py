"""The letter benchmark: 100 tasks in sequence under three protocols. See docs/method/benchmarks/letters.md."""

from __future__ import annotations

import resource
from time import process_time

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.letters import leader
from benchmarks.letters.methods import BOTH, METHODS, NEURAL, build
from benchmarks.letters.playing import play
from benchmarks.letters.reporting import Outcome, check_accuracy, check_cost, plot, tabulate
from benchmarks.letters.tasks import PROTOCOLS, Letter, draw
from benchmarks.results import Results


def run(results: Results) -> None:
    """Play every method through every protocol, and check the targets."""
    letter, began = Letter.read(results.data("letters/A_reftraj.mat")), process_time()
    outcomes = {}
    with threadpool_limits(1):
        for protocol in PROTOCOLS:
            outcomes[protocol] = _outcome(letter, protocol, results.quick)
            tabulate(results, protocol, outcomes[protocol])
        leader.compare(results, letter)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    plot(outcomes, results.folder / "learning-curves.png")
    for protocol, outcome in outcomes.items():
        check_accuracy(results, protocol, outcome)
    check_cost(results, outcomes, peak)
    results.say(f"The run took {process_time() - began:.0f} s of CPU time.")


def _outcome(letter: Letter, protocol: str, quick: bool) -> Outcome:
    seeds, rounds, window = (1, 30, 10) if quick else (3, 100, 20)
    last, curve = np.arange(rounds - window, rounds), np.arange(1, rounds, 7)
    outcome = Outcome(last, curve, np.full((seeds, rounds), np.nan), {})
    for seed in range(seeds):
        tasks = draw(letter, protocol, seed, rounds)
        for name in METHODS:  # ours comes first, so its time includes fitting each task to all its data
            slow = name in NEURAL
            if slow and (seed or (quick and protocol != "few-shot")):
                continue
            scored = {*curve, *(last[::2] if slow and protocol == "full-shot" else last)}
            record = play(build(name, protocol, seed), tasks, None if name == BOTH else scored)
            outcome.records.setdefault(name, []).append(record)
        for index in {*curve, *last}:
            outcome.optima[seed, index] = tasks[index].optimum
    return outcome
