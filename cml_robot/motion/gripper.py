"""When a gripper closes and opens."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from cml_robot.util.arrays import finite_array


class GripperEvent(NamedTuple):
    """The gripper begins to close or to open. ``at`` is a time in s, or in a reference or prior a phase."""

    at: float
    closes: bool


def as_events(pairs: Iterable[Any]) -> tuple[GripperEvent, ...]:
    """Checked events, in order, from (at, closes) pairs."""
    events = (
        GripperEvent(float(finite_array(at, (), "a gripper event's time")), bool(closes))
        for at, closes in pairs
    )
    return tuple(sorted(events, key=lambda event: event.at))
