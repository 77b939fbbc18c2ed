"""What a report says about one task."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from cml_robot.errors import PlanningError
    from cml_robot.reference.reference import Reference
    from cml_robot.robot.robot import Robot
    from cml_robot.safety.plan import Plan
    from cml_robot.scene.scene import Scene
    from cml_robot.simulation.simulator import Execution


class Spot(NamedTuple):
    """Which link comes nearest to which obstacle, and when (s). Each is None if it is not known."""

    link: str | None
    obstacle: str | None
    time: float | None


@dataclass(frozen=True, eq=False)
class Outcome:
    """A task with its ``plan`` or its ``refusal``. All text is shown as text, never as markup.

    Attributes:
        execution: What the simulator measured, if it ran the plan.
        facts: Further rows of the report, as label and text.
        prior_errors: The tool's mean distance (m) from ``prior_measure`` in the plan with the prior, then in a plan
            without it, which is infinite if there was none. They answer "did the prior help?".
    """

    robot: Robot
    scene: Scene
    plan: Plan | None = None
    reference: Reference | None = None
    execution: Execution | None = None
    refusal: PlanningError | str | None = None
    title: str = ""
    facts: Mapping[str, str] = field(default_factory=dict)
    prior_errors: tuple[float, float] | None = None
    prior_measure: str = "what was shown"

    @property
    def tightest(self) -> Spot:
        """What the certificate names, or without a plan the refusal."""
        source = self.plan.certificate if self.plan else self.refusal
        return Spot(*(getattr(source, name, None) for name in Spot._fields))

    @property
    def notes(self) -> list[str]:
        """What the plan, the reference and the robot have to tell the user, each said once."""
        sources = [source for source in (self.plan, self.reference, self.robot) if source is not None]
        return list(dict.fromkeys(note for source in sources for note in source.notes))
