"""Algorithm 1 beside Algorithm 2. A round of it revisits every past task, so the sequence is a short one."""

from __future__ import annotations

import numpy as np

from benchmarks.letters.methods import PHI_ALONE, build
from benchmarks.letters.ours import adapted_path, letter_network
from benchmarks.letters.playing import Method, play
from benchmarks.letters.tasks import COUNTS, Letter, Path2d, Task, draw
from benchmarks.results import Results
from cml_robot.meta.adaptation import MetaParameters
from cml_robot.meta.leader import PerturbedLeader

_PROTOCOL = "few-shot"


class Leader:
    """Follow the perturbed leader, with the network and λ of "φ alone". It learns φ from gradients only."""

    def __init__(self, seed: int, count: int, iterations: int = 5) -> None:
        network = letter_network(count)
        no_covariance = np.zeros((2 * count, 0))
        parameters = MetaParameters(network, network.initial_weights(seed), 30.0, no_covariance, 1e-3)
        self._leader = PerturbedLeader(parameters, radius=1.0, rate=100.0, seed=seed, iterations=iterations)
        self._rng = np.random.default_rng(seed)

    def answer(self, task: Task) -> Path2d:
        return adapted_path(self._leader.parameters, task)

    def learn(self, task: Task) -> None:
        self._leader.round(*task.split(self._rng))


def compare(results: Results, letter: Letter) -> None:
    """Both algorithms on the same draws, learning φ alone."""
    rounds = 4 if results.quick else 16
    tasks = draw(letter, _PROTOCOL, 0, rounds)
    optima = np.array([task.optimum for task in tasks])
    methods: dict[str, Method] = {
        "Algorithm 1, the perturbed leader": Leader(0, COUNTS[_PROTOCOL]),
        "Algorithm 2, φ alone": build(PHI_ALONE, _PROTOCOL, 0),
    }
    rows = []
    for name, method in methods.items():
        record = play(method, tasks)
        gaps = np.maximum(record.errors - optima, 0.0)
        halves = [f"{half.mean():.1f}" for half in np.split(gaps, 2)]
        rows.append([name, *halves, f"{record.violations.max():.2f}", f"{record.total:.1f}"])
    results.say(f"### The two algorithms, on the first {rounds} few-shot rounds of one seed")
    results.table(["Method", "Gap, first half", "Gap, second half", "Worst", "CPU s in all"], rows)
