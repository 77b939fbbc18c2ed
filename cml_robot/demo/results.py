"""What the demo measures, prints and writes."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from cml_robot.demo.scenario import Scenario
from cml_robot.errors import ExecutionError, InputError
from cml_robot.reference.reference import Reference
from cml_robot.report.answers import lower_bound
from cml_robot.report.html import write_report
from cml_robot.report.outcome import Outcome
from cml_robot.safety.plan import Plan
from cml_robot.scene.scene import Scene
from cml_robot.simulation.simulator import Execution


@dataclass(eq=False)
class RoundResult:
    """What came of one round. Errors are in m, and infinite where no plan was found.

    Attributes:
        reference, reference_seconds: Of the round's demonstration, if it has one.
        outcome: What the run has done to the objects, in words.
        prior_tasks: How many tasks the prior had learned when the round was planned.
        replaced: The plans that ran before ``plan`` took over.
    """

    number: int
    scene: Scene
    reference: Reference | None = None
    reference_seconds: float | None = None
    plan: Plan | None = None
    refusal: str | None = None
    execution: Execution | None = None
    error: float = math.inf
    error_without_prior: float = math.inf
    outcome: str = ""
    prior_tasks: int = 0
    replaced: list[Plan] = field(default_factory=list)

    @property
    def prior_used(self) -> bool:
        return bool(self.plan and self.plan.prior_used)

    @property
    def summary(self) -> str:
        if self.plan is None or self.execution is None:
            return f"refused: {self.refusal}"
        planned = f"planned in {self.plan.plan_seconds:.2f} s"
        if self.outcome:
            source = "one demonstration" if self.reference else f"the prior of {self.prior_tasks} task(s)"
            failure = f"failed: {self.execution.failure}; " if self.execution.failure else ""
            result = f"{failure}{self.outcome}; {planned} from {source}"
            if self.replaced:
                result += f"; replanned {len(self.replaced)} time(s) on the way"
        else:
            with_prior = f"{_mm(self.error)} with the prior" + ("" if self.plan.prior_used else " (not used)")
            result = f"error {with_prior}, {_mm(self.error_without_prior)} without; {planned}"
        return (
            f"{result}; "
            f"clearance {lower_bound(self.plan.certificate.clearance)} certified, "
            f"{_mm(self.execution.min_clearance)} measured"
        )

    def to_dict(self) -> dict[str, Any]:
        errors = {"error_m": self.error, "error_without_prior_m": self.error_without_prior}
        record = _outcome([self])
        if self.execution is not None and self.execution.objects:
            poses = self.execution.objects
            record["executed"]["objects"] = {name: pose._asdict() for name, pose in poses.items()}
            record["executed"]["failure"] = self.execution.failure
        return record | {
            "prior_used": self.prior_used,
            "replannings": len(self.replaced),
            **{key: value if math.isfinite(value) else None for key, value in errors.items()},
        }


def prepare_folder(folder: Path) -> None:
    """Fail before the demo rather than after it, and leave no older report to be taken for this run's."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name in ("report.json", "report.html"):
            (folder / name).write_bytes(b"")
            (folder / name).unlink()
    except OSError as error:
        raise InputError(f"cannot write the report to {folder}: {error.strerror}") from None


def write_reports(folder: Path, scenario: Scenario, rounds: list[RoundResult]) -> Path:
    """Write report.json and report.html, and return the latter's path."""
    record = _outcome(rounds) | {"rounds": [round_.to_dict() for round_ in rounds]}
    (folder / "report.json").write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
    page = folder / "report.html"
    write_report(page, [_report_section(scenario, round_) for round_ in rounds], scenario.title)
    return page


def exit_status(rounds: list[RoundResult]) -> int:
    """0, or 3 if a round was refused. Raises ``ExecutionError`` after a collision or a failed job."""
    if any(round_.execution and round_.execution.collisions for round_ in rounds):
        raise ExecutionError("the simulator measured a collision")
    for round_ in rounds:
        if round_.execution and round_.execution.failure:
            raise ExecutionError(f"the job failed in round {round_.number}: {round_.execution.failure}")
    return 0 if all(round_.plan for round_ in rounds) else 3


def _report_section(scenario: Scenario, round_: RoundResult) -> Outcome:
    is_compared = round_.prior_used and bool(scenario.error_measure)
    return Outcome(
        scenario.robot,
        round_.scene,
        round_.plan,
        round_.reference,
        round_.execution,
        round_.refusal,
        title=f"Round {round_.number}",
        facts={
            "Demonstrations": "one, generated" if round_.reference else "none; the prior's were generated"
        },
        prior_errors=(round_.error, round_.error_without_prior) if is_compared else None,
        prior_measure=scenario.error_measure,
        replaced=round_.replaced,
    )


def _outcome(rounds: list[RoundResult]) -> dict[str, Any]:
    """The fields of report.json: least clearances, mean times and all collisions."""
    plans = [round_.plan for round_ in rounds if round_.plan]
    runs = [round_.execution for round_ in rounds if round_.execution]
    reasons = [f"round {round_.number}: {round_.refusal}" for round_ in rounds if round_.plan is None]
    record: dict[str, Any] = {"status": "certified"}
    if reasons:
        record = {"status": "refused", "reason": "; ".join(reasons)}
    if fits := [round_.reference_seconds for round_ in rounds if round_.reference_seconds is not None]:
        record["reference_seconds"] = float(np.mean(fits))
    if plans:
        record["clearance_m"] = float(min(plan.certificate.clearance for plan in plans))
        record["plan_seconds"] = float(np.mean([plan.plan_seconds for plan in plans]))
    if runs:
        record["executed"] = {
            "min_clearance_m": min(run.min_clearance for run in runs),
            "collisions": sum(run.collisions for run in runs),
        }
    return record


def _mm(metres: float) -> str:
    return f"{1000 * metres:.1f} mm" if math.isfinite(metres) else "no plan"
