"""Task files whose skills come from a store."""

from __future__ import annotations

from pathlib import Path

from cml_robot.planning.task import Task
from cml_robot.planning.task_file import read_task_file
from cml_robot.store.store import Store


def read_task(file: str | Path, store: Store | None = None) -> Task | list[Task]:
    """Read a task file and fit its takes. The result is what ``plan`` takes: a list if the file has ``steps``.

    Args:
        store: Where a ``skill`` is looked up; by default the user's.
    """
    given = read_task_file(file, (store or Store()).load_prior)
    tasks = given.tasks()
    return tasks if given.has_steps else tasks[0]
