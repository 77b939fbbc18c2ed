"""``python -m benchmarks.letters.tuning A_reftraj.mat``: rewrite settings.json, from a seed that is never reported.

One pass of coordinate search from the first value of each list. A unit of violation costs ten of error; if it
cost nothing, ignoring the circle would win.
"""

from __future__ import annotations

import json
from pathlib import Path

import click
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.letters.methods import METHODS, NEURAL, OURS, SETTINGS, build
from benchmarks.letters.playing import Method, play
from benchmarks.letters.tasks import PROTOCOLS, Letter, Task, draw

_SEED = 100
_ROUNDS = 140
_WHOLE_PRIOR = {
    "rate": (1e-5, 1e-4, 1e-6),
    "gain": (10, 1),
    "regularisation": (3000, 300, 30_000, 300_000),
    "jitter": (1e-5, 1e-3, 1e-7),
}
_CHOICES = {
    "Ours: φ and covariance": _WHOLE_PRIOR,
    "Ours: constrained at once": _WHOLE_PRIOR,
    "Ours: φ alone": {"regularisation": (30, 300)},
    "Ours: covariance alone": {"gain": (10, 1), "jitter": (1e-3, 1e-2, 1e-4, 1e-5)},
    "Gaussian over past references": {
        "gain": (3, 1, 10),
        "variance": (0.01, 1e-4, 1e-3, 0.1, 1),
        "length": (0.08, 0.04, 0.16),
    },
    "KMP": {"length": (0.08, 0.02, 0.04, 0.06, 0.12, 0.16, 0.2, 0.25), "variance": (30, 1, 3, 10, 100, 1000)},
    "DMP": {"weights": (30, 60, 120)},
    "The paper's form": {
        "rate": (1e-3, 3e-4, 3e-3),
        "multiplier": (30, 100, 300),
        "regularisation": (1, 0.1, 10),
    },
    "MAML with a penalty": {"rate": (0.03, 0.01, 0.1), "multiplier": (30, 100, 300), "steps": (100, 30)},
    "Network from scratch": {"rate": (0.01, 3e-3, 0.03), "multiplier": (30, 100, 300), "steps": (100, 300)},
}
_FULL_SHOT = {"jitter": (1.0, 0.1)}  # ours, which with all the data wants a loose prior


def tune(name: str, protocol: str, tasks: list[Task]) -> dict[str, float]:
    """The best settings found. The slow networks are meta-trained once, and only their adaptation is varied."""
    choices = _FULL_SHOT if protocol == "full-shot" and name in OURS else _CHOICES[name]
    best = {key: values[0] for key, values in choices.items()}
    if protocol == "full-shot":
        past, held = tasks[:15], tasks[56:60]
    elif name in NEURAL:
        past, held = tasks[:40], tasks[54:60]
    else:  # as many past tasks as the reported rounds have
        past, held = tasks[:80], tasks[80:]

    def trained(settings: dict[str, float]) -> Method:
        method = build(name, protocol, _SEED, settings)
        play(method, past, scored=())
        return method

    network = trained(best) if name in NEURAL else None

    def score(settings: dict[str, float]) -> float:
        method = network or trained(settings)
        if network:
            vars(network).update(settings)
        paths = [method.answer(task) for task in held]
        return np.mean(
            [task.letter.error(path) + 10 * task.circle.violation(path) for task, path in zip(held, paths)]
        )

    least = score(best)
    for key, values in choices.items():
        for value in values[1:]:
            if (found := score({**best, key: value})) < least:
                best, least = {**best, key: value}, found
    click.echo(f"{protocol}, {name}: {best} scores {least:.2f}")
    return best


@click.command(help=__doc__)
@click.argument("reference", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def main(reference: Path) -> None:
    letter, chosen = Letter.read(reference), {}
    with threadpool_limits(1):
        for protocol in PROTOCOLS:
            tasks = draw(letter, protocol, _SEED, _ROUNDS)
            # The ReLU baselines are slow to tune, and keep their few-shot settings.
            kept = {name: found for name, found in chosen.get("few-shot", {}).items() if name in NEURAL}
            chosen[protocol] = {name: kept.get(name) or tune(name, protocol, tasks) for name in METHODS}
    SETTINGS.write_text(json.dumps(chosen, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
