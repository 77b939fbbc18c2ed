"""What a reader is told besides the file's name."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from cml_robot.demos.options import ReadOptions
from cml_robot.util.arrays import Array


@dataclass(frozen=True, eq=False)
class Request:
    """The user's options, and the names by which a file may refer to the robot. Without a robot these are empty.

    Attributes:
        joints: The arm's, in order.
        fingers: Its other joints.
        base_links: The base-from-link poses (4, 4) of the links that never move, the base first.
        hand_links: The link-from-tool poses (4, 4) of the tool, and then of the links that it is fixed to.
    """

    options: ReadOptions
    joints: Sequence[str] = ()
    fingers: Sequence[str] = ()
    base_links: Mapping[str, Array] = field(default_factory=dict)
    hand_links: Mapping[str, Array] = field(default_factory=dict)
