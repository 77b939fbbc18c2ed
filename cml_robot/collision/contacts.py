"""The places where the arm is near something, as a query gives them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from cml_robot.collision import contact_kernels as layout
from cml_robot.util.arrays import Array

IMMOVABLE = 1e-6  # m per unit of any joint


class Contacts(NamedTuple):
    """K contacts, in the arrays that the kernel filled."""

    keys: Array  # (KEY_ROWS, K)
    findings: Array  # (K, FINDING_COLUMNS)
    gradient: Array  # (K, D), of the distance

    @property
    def sample(self) -> Array:
        """(K,): index into the queried positions."""
        return self.keys[layout.KEY_SAMPLE]

    @property
    def check(self) -> Array:
        """(K,): row of ``CollisionModel.checks``."""
        return self.keys[layout.KEY_CHECK]

    @property
    def kind(self) -> Array:
        """(K,): ``OBSTACLES``, ``SELF`` or ``REGION``."""
        return self.keys[layout.KEY_KIND]

    @property
    def hull(self) -> Array:
        """(K,): of the arm."""
        return self.keys[layout.KEY_HULL]

    @property
    def other(self) -> Array:
        """(K,): the solid, hull or region that is near."""
        return self.keys[layout.KEY_OTHER]

    @property
    def obstacle(self) -> Array:
        """(K,): the obstacle that the solid is part of; -1 for the other kinds."""
        return self.keys[layout.KEY_OBSTACLE]

    @property
    def distance(self) -> Array:
        """(K,), m; negative in overlap."""
        return self.findings[..., layout.DISTANCE]

    @property
    def normal(self) -> Array:
        """(K, 3): the way out."""
        return self.findings[..., layout.NORMAL : layout.NORMAL + 3]

    @property
    def point(self) -> Array:
        """(K, 3): on the arm."""
        return self.findings[..., layout.POINT : layout.POINT + 3]

    def select(self, rows: Array) -> Contacts:
        """Those picked by a mask or indices."""
        return Contacts(self.keys[:, rows], self.findings[rows], self.gradient[rows])

    def movable(self) -> Contacts:
        """Those whose distance some joint can change."""
        return self.select(np.abs(self.gradient).max(axis=1) > IMMOVABLE)
