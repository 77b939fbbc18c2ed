"""What the demo measures, prints and writes."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial import cKDTree

from cml_robot.errors import InputError
from cml_robot.reference.reference import Reference
from cml_robot.report.answers import lower_bound
from cml_robot.report.html import write_report
from cml_robot.report.outcome import Outcome
from cml_robot.robot.robot import Robot
from cml_robot.safety.plan import Plan
from cml_robot.scene.scene import Scene
from cml_robot.simulation.simulator import Execution
from cml_robot.util.arrays import Array


@dataclass(eq=False)
class Round:
    """One letter. Errors are in m, and infinite where no plan was found."""

    number: int
    scene: Scene
    reference: Reference
    reference_seconds: float
    plan: Plan | None = None
    refusal: str | None = None
    execution: Execution | None = None
    error: float = math.inf
    error_without_prior: float = math.inf

    @property
    def summary(self) -> str:
        if self.plan is None or self.execution is None:
            return f"refused: {self.refusal}"
        with_prior = f"{_mm(self.error)} with the prior" + ("" if self.plan.prior_used else " (not used)")
        return (
            f"error {with_prior}, {_mm(self.error_without_prior)} without; "
            f"planned in {self.plan.plan_seconds:.2f} s; "
            f"clearance {lower_bound(self.plan.certificate.clearance)} certified, "
            f"{_mm(self.execution.min_clearance)} measured"
        )

    def to_dict(self) -> dict[str, Any]:
        errors = {"error_m": self.error, "error_without_prior_m": self.error_without_prior}
        return _outcome([self]) | {
            "prior_used": bool(self.plan and self.plan.prior_used),
            **{key: value if math.isfinite(value) else None for key, value in errors.items()},
        }


def letter_error(robot: Robot, plan: Plan, letter: Array) -> float:
    """Mean distance (m), by length of path, from the tool to the letter (N, 3), leaving out the approach."""
    joints = plan.trajectory.sample(np.linspace(plan.approach_seconds, plan.trajectory.duration, 2000))
    written = _evenly(robot.tool_pose(joints)[:, :3, 3], 400)
    return float(cKDTree(_evenly(letter, 10_000)).query(written)[0].mean())


def prepare_folder(folder: Path) -> None:
    """Fail before the demo rather than after it, and leave no older report to be taken for this run's."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name in ("report.json", "report.html"):
            (folder / name).write_bytes(b"")
            (folder / name).unlink()
    except OSError as error:
        raise InputError(f"cannot write the report to {folder}: {error.strerror}") from None


def write_reports(folder: Path, robot: Robot, rounds: list[Round]) -> Path:
    """Write report.json and report.html, and return the latter's path."""
    record = _outcome(rounds) | {"rounds": [round_.to_dict() for round_ in rounds]}
    (folder / "report.json").write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
    runs = [
        Outcome(
            robot,
            round_.scene,
            round_.plan,
            round_.reference,
            round_.execution,
            round_.refusal,
            title=f"Round {round_.number}",
            facts={"Demonstrations": "one, generated"},
            prior_errors=(round_.error, round_.error_without_prior)
            if round_.plan and round_.plan.prior_used
            else None,
            prior_measure="the intended letter",
        )
        for round_ in rounds
    ]
    write_report(folder / "report.html", runs, "A Panda writes the letter A")
    return folder / "report.html"


def _outcome(rounds: list[Round]) -> dict[str, Any]:
    """The fields of report.json: least clearances, mean times and all collisions."""
    plans = [round_.plan for round_ in rounds if round_.plan]
    runs = [round_.execution for round_ in rounds if round_.execution]
    reasons = [f"round {round_.number}: {round_.refusal}" for round_ in rounds if round_.plan is None]
    record: dict[str, Any] = (
        {"status": "refused", "reason": "; ".join(reasons)} if reasons else {"status": "certified"}
    )
    record["reference_seconds"] = float(np.mean([round_.reference_seconds for round_ in rounds]))
    if plans:
        record["clearance_m"] = float(min(plan.certificate.clearance for plan in plans))
        record["plan_seconds"] = float(np.mean([plan.plan_seconds for plan in plans]))
    if runs:
        record["executed"] = {
            "min_clearance_m": min(run.min_clearance for run in runs),
            "collisions": sum(run.collisions for run in runs),
        }
    return record


def _evenly(path: Array, count: int) -> Array:
    """``count`` points at equal distances along a polyline (N, 3)."""
    lengths = np.r_[0, np.linalg.norm(np.diff(path, axis=0), axis=1).cumsum()]
    wanted = np.linspace(0, lengths[-1], count)
    return np.column_stack([np.interp(wanted, lengths, axis) for axis in path.T])


def _mm(metres: float) -> str:
    return f"{1000 * metres:.1f} mm" if math.isfinite(metres) else "no plan"
