"""One method through one sequence of tasks."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from time import process_time
from typing import Protocol

import numpy as np

from benchmarks.letters.tasks import Path2d, Task
from cml_robot.util.arrays import Array


class Method(Protocol):
    def answer(self, task: Task) -> Path2d:
        """A path from ``task.shown`` and ``task.circle`` alone."""

    def learn(self, task: Task) -> None:
        """Take in the whole task, once it has been answered."""


@dataclass(frozen=True, eq=False)
class Record:
    """Each round's error, violation and CPU seconds to answer, (T,) and NaN if not scored; and the seconds in all."""

    errors: Array
    violations: Array
    seconds: Array
    total: float


def play(method: Method, tasks: Sequence[Task], scored: Collection[int] | None = None) -> Record:
    """Answer, then learn, in each round. Rounds outside ``scored`` are only learned from."""
    rows, first = np.full((len(tasks), 3), np.nan), process_time()
    for index, task in enumerate(tasks):
        if scored is None or index in scored:
            began = process_time()
            path = method.answer(task)
            seconds = process_time() - began
            rows[index] = task.letter.error(path), task.circle.violation(path), seconds
        method.learn(task)
    return Record(*rows.T, process_time() - first)
