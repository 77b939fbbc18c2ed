"""The space that a moving obstacle may pass through.

A controller may stretch time, so no proof can count on when the arm arrives. All of that space is kept clear.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from cml_robot.errors import InputError
from cml_robot.geometry.solids import Solid
from cml_robot.util.arrays import Array, finite_array, positive

KEYS = ("velocity", "max_speed", "horizon")
_FASTEST = 100.0  # m/s
_BEYOND_ANY_ARM = 50.0  # m from the base, where an endless lane ends


def checked(velocity: Any, max_speed: Any, horizon: Any) -> dict[str, Any]:
    """The three fields in their normal form. At least one of the first two is given."""
    velocity = None if velocity is None else tuple(finite_array(velocity, (3,), "velocity").tolist())
    max_speed = None if max_speed is None else positive(max_speed, "max_speed")
    horizon = None if horizon is None else positive(horizon, "horizon")
    speed = math.hypot(*velocity or ())
    if max(speed, max_speed or 0.0) > _FASTEST:
        raise InputError(f"it moves at more than {_FASTEST:g} m/s; speeds are in metres a second")
    if max_speed is not None and speed > max_speed * (1 + 1e-9):
        raise InputError(f"its velocity of {speed:.3g} m/s is above its max_speed of {max_speed:g}")
    if max_speed is not None and not speed and horizon is None:
        raise InputError("with a max_speed and no direction it could get anywhere, so it needs a horizon")
    return dict(zip(KEYS, (velocity, max_speed, horizon)))


def extent(
    velocity: Sequence[float] | None,
    max_speed: float | None,
    horizon: float | None,
    position: Sequence[float],
) -> tuple[Array, float]:
    """How far it may travel along its velocity, (3,) in the base frame, and how far in any direction; both in m."""
    speed = math.hypot(*velocity or ())
    farthest = math.hypot(*position) + _BEYOND_ANY_ARM
    if velocity is None or not speed:
        return np.zeros(3), min((max_speed or 0.0) * (horizon or 0.0), farthest)
    length = min((max_speed or speed) * (horizon or math.inf), farthest)
    return np.array(velocity) / speed * length, 0.0


def swept(solid: Solid, travel: Array, growth: float) -> Solid:
    """All that a solid covers on its way along ``travel`` (3,), grown by ``growth`` m."""
    return Solid(np.concatenate([solid.vertices, solid.vertices + travel]), solid.disc, solid.radius + growth)
