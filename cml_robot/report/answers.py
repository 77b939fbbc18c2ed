"""The four questions at the top of a report, answered in words."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

from cml_robot.report.deviation import plan_deviation
from cml_robot.report.outcome import Outcome
from cml_robot.safety.risk import RiskBound

QUESTIONS = ("Is it safe?", "Where is it tightest?", "How far from what I showed?", "Did the prior help?")
_SAME_ERROR = 0.0005  # m; a smaller difference is not called help or harm


@dataclass(frozen=True)
class Answer:
    """A word or a figure, a sentence that explains it, and the CSS class that colours both."""

    headline: str
    detail: str
    tone: Literal["plain", "good", "warn", "bad"] = "plain"


_NO_PLAN = Answer("No plan", "There is no motion to compare.")


def answers(outcome: Outcome) -> list[Answer]:
    """One for each of ``QUESTIONS``."""
    return [_safety(outcome), _tightest(outcome), _deviation(outcome), _prior(outcome)]


def millimetres(metres: float) -> str:
    return f"{1000 * metres:.1f} mm"


def lower_bound(metres: float) -> str:
    """Format a proved distance, rounding down so that the text claims no more than the proof."""
    return f"{math.floor(1e4 * metres + 1e-9) / 10:.1f} mm"


def upper_percent(risk: RiskBound) -> str:
    """Rounded up, so that the text claims no more than the bound."""
    percent = math.ceil(1e5 * risk.bound) / 1e3 if risk.bound < 0.001 else math.ceil(1e4 * risk.bound) / 1e2
    return f"{percent:g}%"


def risk_statement(risk: RiskBound) -> str:
    return f"the collision risk is at most {upper_percent(risk)}, with {risk.confidence:.0%} confidence"


def _safety(outcome: Outcome) -> Answer:
    plan = outcome.plan
    scene = outcome.scene
    execution = outcome.execution
    if plan is None:
        return Answer("Refused", str(outcome.refusal or "There is no certified plan."), tone="bad")
    if execution is not None and execution.collisions:
        detail = f"Contacts in simulation: {execution.collisions}. Do not run this plan."
        return Answer("Collided", detail, tone="bad")
    if execution is not None and execution.failure:
        return Answer("Failed", f"In simulation, {execution.failure}. Do not run this plan.", tone="bad")

    headline = "Certified"
    if plan.risk:
        extent = ", outside the contact zones" if outcome.has_contact_zones else ""
        headline = f"Risk ≤ {upper_percent(plan.risk)}"
        detail = (
            f"Poses are uncertain: {risk_statement(plan.risk)}. "
            f"Certified at least {lower_bound(plan.certificate.clearance)} clear of the poses as given{extent}."
        )
    elif scene.obstacles:
        extent = "outside the contact zones" if outcome.has_contact_zones else "throughout"
        detail = (
            f"Proved at least {lower_bound(plan.certificate.clearance)} clear {extent}; "
            f"{millimetres(scene.clearance)} was asked for."
        )
    else:
        detail = "The scene has no obstacles."
    if outcome.has_contact_zones:
        detail += (
            " In contact zones, round each grasp and release, the hand may come up to the object, "
            "and the object and the fingers up to its support."
        )
    if scene.regions:
        detail += f" Proved to stay inside {', '.join(region.shape.name for region in scene.regions)}."
    if execution is not None and scene.obstacles:
        aside = ", those of the job aside" if outcome.has_contact_zones else ""
        detail += f" The simulation measured {millimetres(execution.min_clearance)} and no contact{aside}."
    return Answer(headline, detail, tone="good")


def _tightest(outcome: Outcome) -> Answer:
    spot = outcome.tightest
    if spot.obstacle is None:
        if outcome.has_contact_zones:
            return Answer("Nowhere", "No obstacle comes near the arm, contact zones aside.")
        if outcome.plan:
            return Answer("Nowhere", "No obstacle comes near the arm.")
        return Answer("Not known", "The refusal names no obstacle.")
    link = spot.link or "the arm"
    when = "" if spot.time is None else f", {spot.time:.2f} s into the motion"
    if outcome.plan is None:
        return Answer(spot.obstacle, f"In the way of {link}{when}.")
    if outcome.has_contact_zones:
        _, distance = outcome.tightest_outside_zones
        return Answer(spot.obstacle, f"About {millimetres(distance)} from {link}{when}, contact zones aside.")
    clearance = lower_bound(outcome.plan.certificate.clearance)
    return Answer(spot.obstacle, f"At least {clearance} from {link}{when}.")


def _deviation(outcome: Outcome) -> Answer:
    if outcome.plan is None:
        return _NO_PLAN
    if outcome.reference is None:
        return Answer("Nothing shown", "This task has no demonstration of its own.")
    count = len(outcome.reference.takes)
    shown = "the demonstration" if count == 1 else f"the nearest of {count} demonstrations"
    if outcome.is_moved:
        shown += " as moved to follow the objects"
    distance = plan_deviation(outcome.robot, outcome.plan, outcome.reference)
    return Answer(millimetres(distance), f"Mean distance of the tool from {shown}, after time warping.")


def _prior(outcome: Outcome) -> Answer:
    if outcome.plan is None:
        return _NO_PLAN
    if not outcome.plan.prior_used:
        return Answer("Not used", "The plan comes from this task's demonstrations alone.")
    if outcome.reference is None:
        return Answer("Yes", "The motion comes from the prior alone.", tone="good")
    if outcome.prior_errors is None:
        return Answer("Used", "The plan was adapted from the skill's prior.")
    with_prior, without = outcome.prior_errors
    if math.isinf(without):
        return Answer("Yes", "No plan was found without it.", tone="good")
    detail = (
        f"The tool's mean distance from {outcome.prior_measure} is {millimetres(with_prior)} with it "
        f"and {millimetres(without)} without."
    )
    if abs(with_prior - without) < _SAME_ERROR:
        return Answer("No change", detail)
    if with_prior < without:
        return Answer("Yes", detail, tone="good")
    return Answer("No", detail, tone="warn")
