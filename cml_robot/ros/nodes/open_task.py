"""A skill's unfinished task as it is on disk, with its reference. Needs no ROS; all of it is slow work."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from cml_robot.demos.demonstration import Demonstration
from cml_robot.demos.turns import unwrapped
from cml_robot.errors import CmlError, InputError
from cml_robot.reference.fitting import fit_reference
from cml_robot.reference.reference import Reference
from cml_robot.robot.robot import Robot
from cml_robot.store.store import Store


@dataclass(frozen=True)
class OpenTask:
    """``number`` is None, and there is no reference, until the first take."""

    skill: str
    number: int | None = None
    takes: Mapping[int, Demonstration] = field(default_factory=dict)
    reference: Reference | None = None

    def reread(self, store: Store, robot: Robot, skill: str) -> OpenTask:
        """That skill's open task now: this very one if nobody has changed it."""
        stored = store.open_task(skill)
        number = stored.number if stored else None
        takes = stored.takes if stored else {}
        if (skill, number, list(takes)) == (self.skill, self.number, list(self.takes)):
            return self
        if not takes:
            return OpenTask(skill, number, takes)
        try:
            _, reference = fit(list(takes.values()), robot)
        except InputError as error:
            raise InputError(f"the stored task {number} of skill '{skill}': {error}") from None
        return OpenTask(skill, number, takes, reference)


def fit(takes: Sequence[Demonstration], robot: Robot) -> tuple[list[Demonstration], Reference]:
    """The takes as they are to be stored, and their reference."""
    takes = unwrapped(takes, robot)
    return takes, fit_reference(takes, robot)


def last_taught(store: Store, robot: Robot) -> str | None:
    """Of this robot's skills with an open task, the one that was given a take last."""
    changed = {}
    for skill in store.skills():
        with contextlib.suppress(CmlError, OSError):  # a damaged skill says so when it is chosen
            task = store.open_task(skill)
            if task and all(set(t.joint_names) == set(robot.joint_names) for t in task.takes.values()):
                changed[skill] = (task.folder / "takes").stat().st_mtime_ns
    return max(changed, key=changed.__getitem__, default=None)
