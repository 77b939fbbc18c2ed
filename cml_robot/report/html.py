"""Writes the report: one HTML file that needs no network."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from cml_robot.report.answers import QUESTIONS, answers, millimetres
from cml_robot.report.motion import shown_motion
from cml_robot.report.outcome import Outcome
from cml_robot.report.plots import clearance_plot, joint_plots, speed_plot
from cml_robot.report.template_cache import TemplateCache
from cml_robot.report.view import arm_data, view_data

_OPTIONS: dict[str, Any] = {"autoescape": True, "trim_blocks": True, "lstrip_blocks": True}


def write_report(path: str | Path, outcomes: Sequence[Outcome], title: str) -> None:
    """Write a report of these outcomes. With several, a table at the top compares them and chooses one."""
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("page")),
        bytecode_cache=TemplateCache(_OPTIONS),
        undefined=StrictUndefined,
        **_OPTIONS,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    robots = {outcome.robot.fingerprint: outcome.robot for outcome in outcomes}
    page = environment.get_template("report.html").render(
        title=title,
        sections=[_section(outcome, number) for number, outcome in enumerate(outcomes, start=1)],
        arms={fingerprint: arm_data(robot) for fingerprint, robot in robots.items()},
    )
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(page, encoding="utf-8", errors="replace")


def _section(outcome: Outcome, number: int) -> dict[str, Any]:
    motion = shown_motion(outcome)
    facts = {"Robot": outcome.robot.name, "Obstacles": str(len(outcome.scene.fixed_obstacles))}
    if outcome.scene.objects:
        facts["Objects"] = str(len(outcome.scene.objects))
    if outcome.plan is not None:
        facts["Duration"] = f"{outcome.plan.trajectory.duration:.2f} s"
        facts["Planning time"] = f"{outcome.plan.plan_seconds:.3f} s"
        if risk := outcome.plan.risk:
            facts["Clearance asked for"] = millimetres(outcome.scene.clearance)
            facts["Risk allowed"] = f"{100 * outcome.scene.risk:g}%"
            facts["Contact in fresh scenes"] = f"{risk.collisions:,} of {risk.scenes:,}"
    return {
        "title": outcome.title or f"Run {number}",
        "answers": dict(zip(QUESTIONS, answers(outcome), strict=True)),
        "facts": {**facts, **outcome.facts},
        "notes": outcome.notes,
        "motion": motion.label,
        "style": motion.style,
        "simulated": outcome.execution is not None,
        "clearance": clearance_plot(outcome, motion),
        "has_contact_zones": outcome.has_contact_zones,
        "speed": speed_plot(outcome, motion),
        "joints": joint_plots(outcome, motion),
        "view": {"arm": outcome.robot.fingerprint, **view_data(outcome, motion)},
    }
