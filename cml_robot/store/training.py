"""Training a stored skill, the same for `cml-robot learn` and the learner node.

`buffer_tasks` reads what there is to learn from, and `train_skill` learns it and stores the prior. They are
two steps so that a caller can say what it found before the slow one.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from cml_robot.demos.turns import unwrapped
from cml_robot.errors import InputError
from cml_robot.reference.fitting import fit_reference
from cml_robot.robot.robot import Robot
from cml_robot.skills.learner import SkillLearner, TrainingResult
from cml_robot.skills.prior import Prior
from cml_robot.store.store import Store, StoredTask


@dataclass
class SkillBuffer:
    """A learner, and how much of a stored skill it holds. Keeping one saves fitting every task again.

    Attributes:
        version: The skill's current prior when the learner last read or stored one; None if it had none.
        fresh: Whether the learner set that prior aside, and has not stored its own yet.
        takes: The take numbers of each task that was read, by task number.
    """

    store: Store
    skill: str
    learner: SkillLearner
    version: int | None
    fresh: bool
    takes: dict[int, list[int]] = field(default_factory=dict)

    @classmethod
    def open(
        cls,
        store: Store,
        skill: str,
        robot: Robot,
        *,
        seed: int = 0,
        fresh: bool = False,
        initial: Prior | None = None,
    ) -> SkillBuffer:
        """Start from the current prior; or from ``initial`` if there is none, it is outdated, or ``fresh``."""
        version = store.current_version(skill)
        fresh = fresh or store.prior_is_outdated(skill)
        prior = initial
        if version is not None and not fresh:
            try:
                prior = store.load_prior(skill, version)
            except InputError as error:
                raise InputError(
                    f"{error}. 'cml-robot restore' goes back to an earlier version, "
                    "and 'cml-robot learn --fresh' starts again from the stored tasks."
                ) from None
        return cls(store, skill, SkillLearner(robot, prior, seed), version, fresh)

    def is_stale(self) -> bool:
        """Whether another prior has been stored, or a take removed, since this was opened."""
        is_replaced = self.version != self.store.current_version(self.skill)
        is_outdated = self.store.prior_is_outdated(self.skill) and not self.fresh
        return is_replaced or is_outdated or self.holds_removed_takes()

    def holds_removed_takes(self) -> bool:
        stored = {task.number: task.take_numbers for task in self.store.tasks(self.skill)}
        return any(stored.get(number) != takes for number, takes in self.takes.items())


@dataclass
class Intake:
    """What `buffer_tasks` found.

    Attributes:
        added: How many tasks it put in the buffer.
        new: How many of those the prior lacks.
        unfinished: The numbers of the tasks that still accept takes.
        faults: Why each task that cannot be used was left out.
    """

    added: int = 0
    new: int = 0
    unfinished: list[int] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)


def buffer_tasks(
    buffer: SkillBuffer, watch: Callable[[list[StoredTask]], Iterable[StoredTask]] = iter
) -> Intake:
    """Add the finished tasks that the buffer has not read. ``watch`` wraps them, to show progress or to stop.

    An unfinished task waits: with its next take it would look like another task, and the prior would hold both.
    """
    intake = Intake()
    learner = buffer.learner
    unread = [task for task in buffer.store.tasks(buffer.skill) if task.number not in buffer.takes]
    for task in watch(unread):
        if not task.finished:
            intake.unfinished.append(task.number)
            continue
        try:
            buffer.takes[task.number] = task.take_numbers
            reference = fit_reference(unwrapped(task.demonstrations, learner.robot), learner.robot)
            intake.new += learner.add(reference, task.scene)
            intake.added += 1
        except InputError as error:
            intake.faults.append(f"task {task.number} is left out: {error}")
    return intake


def train_skill(
    buffer: SkillBuffer,
    steps: int,
    stop: Callable[[], bool] | None = None,
    progress: Callable[[], object] | None = None,
) -> TrainingResult:
    """Train as `SkillLearner.train` does. A prior that is kept is stored, as ``buffer.version``."""
    result = buffer.learner.train(steps, stop, progress)
    if result.kept:
        buffer.version = buffer.store.save_prior(buffer.skill, result.prior, fresh=buffer.fresh)
        buffer.fresh = False
        if buffer.holds_removed_takes():  # they were removed during the training
            buffer.store.mark_outdated(buffer.skill)
    return result
