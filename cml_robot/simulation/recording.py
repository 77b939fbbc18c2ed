"""What was measured during a run, and whether its job succeeded."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from cml_robot.scene.objects import SceneObject
from cml_robot.simulation.bullet_records import Pose
from cml_robot.simulation.hand import FARTHEST_FALL, Closing, Hand
from cml_robot.simulation.measuring import FAR, Gap, Measurement, Survey
from cml_robot.simulation.objects import Objects
from cml_robot.util.arrays import Array

_SUPPORT_ZONE = 0.045  # m from where an object is taken or put, within which it may touch its support
_MOST_SLIP = 0.02  # m


@dataclass(frozen=True, eq=False)
class Execution:
    """What was measured during one motion. The arm includes the object that it carries."""

    min_clearance: float  # m
    collisions: int  # times that the arm went from free to touching
    times: np.ndarray  # (N,) s
    positions: np.ndarray  # (N, D) rad or m
    clearances: np.ndarray | None = None  # (N,) m
    objects: Mapping[str, Pose] = field(default_factory=dict)  # where each one with a shape ended
    failure: str | None = None  # among objects, the first thing that went wrong, be it a collision
    notes: tuple[str, ...] = ()  # what the simulator had to assume


def join_executions(parts: Sequence[Execution]) -> Execution:
    """The measurement of a motion that stopped and went on, from those of its parts. The pauses are left out."""
    starts = np.cumsum([0.0, *(part.times[-1] for part in parts[:-1])])
    clearances = [part.clearances for part in parts if part.clearances is not None]
    return Execution(
        min_clearance=min(part.min_clearance for part in parts),
        collisions=sum(part.collisions for part in parts),
        times=np.concatenate([start + part.times for start, part in zip(starts, parts)]),
        positions=np.concatenate([part.positions for part in parts]),
        clearances=np.concatenate(clearances) if len(clearances) == len(parts) else None,
        objects=parts[-1].objects,
        failure=next((part.failure for part in parts if part.failure), None),
        notes=tuple(dict.fromkeys(note for part in parts for note in part.notes)),
    )


class Recording:
    """One run of a simulator, from its ``record``.

    Args:
        read: Gives the joint positions (D,) and the survey as the arm now stands.
        far: How far the surveys look, m. Larger clearances are reported as this.
    """

    def __init__(
        self, read: Callable[[], tuple[Array, Survey]], hand: Hand, objects: Objects, far: float = FAR
    ) -> None:
        self._read = read
        self._far = far
        self._hand = hand
        self._objects = objects
        self._began = hand.time
        self._earlier_closings = set(hand.closings) - {hand.carry}
        self._expected: dict[Closing, SceneObject | None] = {}
        self._times: list[float] = []
        self._positions: list[Array] = []
        self._surveys: list[Survey] = []

    def add(self, time: float) -> Measurement:
        """Measure the arm as it now stands. ``time`` is in s, from any origin."""
        positions, survey = self._read()
        self._times.append(time)
        self._positions.append(positions)
        self._surveys.append(survey)
        return survey.measurement()

    def expect(self, thing: SceneObject | None) -> None:
        """Say which object the closing that has just begun is meant to take, if any is known."""
        self._expected.setdefault(self._hand.closings[-1], thing)

    def finish(self) -> Execution:
        """The result, with times counted from the first that was added."""
        times = np.array(self._times) - self._times[0]
        gaps = [survey.gaps(partial(_is_support, survey)) for survey in self._surveys]
        clearances = np.array([min([self._far, *(gap.distance for gap in each)]) for each in gaps])
        contact_begins = np.flatnonzero(np.diff(np.r_[0, clearances <= 0]) > 0)

        closings = [closing for closing in self._hand.closings if closing not in self._earlier_closings]
        failures = [failure for closing in closings for failure in self._failures(closing)]
        if len(contact_begins):
            first = contact_begins[0]
            hit = min(gaps[first], key=lambda gap: gap.distance)
            failures.append((times[first], f"{hit.part} hit {hit.other} at {times[first]:.2f} s"))
        return Execution(
            min_clearance=float(clearances.min()),
            collisions=len(contact_begins),
            times=times,
            positions=np.array(self._positions),
            clearances=clearances,
            objects={name: self._objects.pose(name) for name in self._objects.bodies},
            failure=min(failures)[1] if failures and self._objects.bodies else None,
            notes=tuple(self._notes()),
        )

    def _failures(self, closing: Closing) -> Iterator[tuple[float, str]]:
        """What went wrong with one closing, each with the time in s by which it had."""
        began = closing.began - self._began
        expected = self._expected.get(closing)
        if closing.body is None:
            is_judged = closing.in_earnest or closing in self._expected
            if is_judged and (expected is None or expected.shape is not None):
                missed = "" if expected is None else f", and missed {expected.name}"
                yield began, f"the gripper closed on air at {began:.2f} s{missed}"
            return
        name = closing.body.given.name
        if expected is not None and expected.name != name:
            yield began, f"the gripper took {name} instead of {expected.name} at {began:.2f} s"
        if closing.lost is not None:
            lost = closing.lost - self._began
            yield lost, f"the gripper dropped {name} at {lost:.2f} s"
        if closing.slip > _MOST_SLIP:
            yield np.inf, f"{name} slipped {1000 * closing.slip:.0f} mm in the gripper"
        fall = self._hand.fall(closing)
        if closing.let_go is not None and fall > FARTHEST_FALL:
            let_go = closing.let_go.time - self._began
            yield let_go, f"{name} fell or rolled {1000 * fall:.0f} mm after it was let go at {let_go:.2f} s"

    def _notes(self) -> Iterator[str]:
        anchored = [name for name, body in self._objects.bodies.items() if body.stood_on_nothing]
        if anchored:
            yield f"The simulator held {', '.join(anchored)} in place, as nothing in the scene does."
        for thing in self._expected.values():
            if thing is not None and thing.shape is None:
                yield f"The simulator cannot tell whether {thing.name} was carried, as it has no shape."


def _is_support(survey: Survey, gap: Gap) -> bool:
    """Whether the carried object is being lifted off the other thing, or put down on it."""
    assert survey.carry is not None
    places = [place for place in (survey.carry.taken, survey.carry.let_go) if place is not None]
    return any(
        gap.other in place.supports and np.linalg.norm(survey.centre - place.centre) < _SUPPORT_ZONE
        for place in places
    )
