"""What a report says about one task."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from cml_robot.report.tightest import Spot, tightest_outside_zones

if TYPE_CHECKING:
    from cml_robot.errors import PlanningError
    from cml_robot.reference.reference import Reference
    from cml_robot.robot.robot import Robot
    from cml_robot.safety.plan import Plan
    from cml_robot.safety.stages import Stage
    from cml_robot.scene.scene import Scene
    from cml_robot.simulation.simulator import Execution


class Step(NamedTuple):
    """A step of a sequence: its name, which may be empty, and when it begins (s)."""

    name: str
    start: float


@dataclass(frozen=True, eq=False)
class Outcome:
    """A task with its ``plan`` or its ``refusal``. All text is shown as text, never as markup.

    Attributes:
        execution: What the simulator measured, if it ran the plan.
        facts: Further rows of the report, as label and text.
        prior_errors: The tool's mean distance (m) from ``prior_measure`` in the plan with the prior, then in a plan
            without it, which is infinite if there was none. They answer "did the prior help?".
        steps: Of the plan. They are shown if there are several.
        is_moved: Whether ``reference`` was moved to follow the objects.
        replaced: The plans that ran before ``plan`` took over, in their order.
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
    steps: Sequence[Step] = ()
    is_moved: bool = False
    replaced: Sequence[Plan] = ()

    @property
    def is_job(self) -> bool:
        """Whether there is a plan in which the gripper works among objects."""
        return self.plan is not None and self.plan.is_job

    @cached_property
    def stages(self) -> list[Stage]:
        """What each part of the plan was certified with; none without a plan."""
        return [] if self.plan is None else self.plan.stages(self.robot)

    @property
    def has_contact_zones(self) -> bool:
        """Whether the certificate lets anything come closer than its clearance."""
        return self.is_job and any(stage.checker.zones for stage in self.stages)

    @cached_property
    def tightest_outside_zones(self) -> tuple[Spot, float]:
        """Of the plan, with the distance there in m."""
        assert self.plan is not None
        return tightest_outside_zones(self.stages, self.plan.trajectory)

    @property
    def tightest(self) -> Spot:
        """What the certificate names, or without a plan the refusal. Allowed contacts are left aside."""
        if self.has_contact_zones:
            spot, _ = self.tightest_outside_zones
            return spot
        source = self.plan.certificate if self.plan else self.refusal
        return Spot(*(getattr(source, name, None) for name in Spot._fields))

    @property
    def notes(self) -> list[str]:
        """What the plan, the reference and the robot have to tell the user, each said once."""
        sources = [source for source in (self.plan, self.reference, self.robot) if source is not None]
        return list(dict.fromkeys(note for source in sources for note in source.notes))
