"""Faults injected into runs of the whole node graph, while it plans and trains."""

from __future__ import annotations

import gc
import importlib.util
import json
import os
import time
from collections.abc import Iterable
from dataclasses import asdict
from typing import TYPE_CHECKING

import numpy as np

from benchmarks.arm.referee import referee_for
from benchmarks.faults import cases, judge
from benchmarks.results import MissingInput, Results

if TYPE_CHECKING:
    from benchmarks.faults.trial import Record


def run(results: Results) -> None:
    if importlib.util.find_spec("rclpy") is None:
        raise MissingInput("this benchmark needs ROS 2")
    interfaces = ["topic"]
    if importlib.util.find_spec("control_msgs"):
        interfaces.append("action")
    else:
        results.not_measured("the runs by action need control_msgs")
    _measure(results, interfaces)


def _measure(results: Results, interfaces: list[str]) -> None:
    from benchmarks.cell import SKILL, running_cell
    from benchmarks.faults.trial import Trial

    referee = referee_for("panda")
    nodes = {
        "executor": {"state_timeout": cases.STATE_TIMEOUT},
        "adaptation": {"budget": 1.0},
        "fitter": {"skill": SKILL},
        "learner": {"steps": 10**8},  # it never finishes
        "simulator": {},
    }
    records = []
    loads = []
    with (
        running_cell(referee.robot, results.folder / "nodes.log", nodes) as cell,
        (results.folder / "runs.jsonl").open("w") as file,
    ):
        cell.wait_for(lambda: cell.events("learning_started"))
        gc.freeze()  # a long collection here would count as latency
        began = time.monotonic()
        used = cell.learner_seconds()
        for seed, (fault, interface) in enumerate(cases.schedule(interfaces, results.quick)):
            trial = Trial(cell, referee, fault, interface, seed)
            records.append(trial.run())
            loads.append(os.getloadavg()[0])
            print(json.dumps(asdict(records[-1])), file=file, flush=True)
        seconds = time.monotonic() - began
        learner_share = (cell.learner_seconds() - used) / seconds
    durations = [record.duration for record in records]
    results.say(
        f"{len(records)} runs by {' and '.join(interfaces)} in {seconds:.0f} s, on {os.cpu_count()} cores at a "
        f"load average of {np.mean(loads):.1f} (at most {max(loads):.1f}). Plans last {min(durations):.1f} to "
        f"{max(durations):.1f} s; {sum(record.refused_plans for record in records)} were refused and drawn "
        f"again. The learner used {learner_share:.0%} of a core."
    )
    _tabulate(results, records, interfaces)
    _check(results, records)
    strict = judge.rejects_spoiled_copies(referee, trial.plan)
    results.target("the judge rejects a plan too fast, through a ball, or off the path", str(strict), strict)


def _tabulate(results: Results, records: list[Record], interfaces: list[str]) -> None:
    groups = {fault.name: [r for r in records if r.fault == fault.name] for fault in cases.FAULTS}
    groups |= {f"All by {name}": [r for r in records if r.interface == name] for name in interfaces}
    results.say("Latencies are median / 95th percentile / maximum, in ms.")
    results.table(
        ["Fault", "Runs", "Stopped", "Refused", "With a collision", "From cause seen", "End to end"],
        [
            [
                name,
                len(group),
                *(sum(r.outcome == outcome for r in group) for outcome in (cases.STOPPED, cases.REFUSED)),
                sum(r.collisions > 0 for r in group),
                _spread(r.latency for r in group),
                "" if name.startswith("All") else _spread(r.end_to_end for r in group),
            ]
            for name, group in groups.items()
        ],
    )
    stops = [record for record in records if record.latency is not None]
    busy = {
        "Any time": stops,
        "The learner trained": [r for r in stops if r.training],
        "A call of `/cml/plan` was open": [r for r in stops if r.plan_called],
        "The planner's solver ran, and the learner trained": [r for r in stops if r.solving and r.training],
    }
    results.table(
        ["Stops while", "Number", "Share", "From cause seen"],
        [
            [name, len(group), f"{len(group) / max(1, len(stops)):.0%}", _spread(r.latency for r in group)]
            for name, group in busy.items()
        ],
    )
    braked = [record for record in records if record.sent > 1]
    results.say(
        f"Of {len(braked)} runs that braked, {sum(r.stamped for r in braked)} had a stamp on their first stop, "
        f"and {sum(r.sent > 2 for r in braked)} needed another."
    )
    for name in interfaces:
        free = [r for r in records if r.interface == name and r.sent and not r.collisions]
        worst = max(free, key=lambda record: record.strayed)
        results.say(
            f"By {name}, a free arm left the path by at most {worst.strayed:.3f} rad ({worst.fault})."
        )


def _check(results: Results, records: list[Record]) -> None:
    for number, r in enumerate(records):
        if r.flaws or r.collisions or not r.as_expected or (r.latency or 0) > judge.REACTION:
            notes = [f"{r.outcome} ({r.reason})", f"latency {r.latency} s", *r.flaws]
            if r.collisions:
                notes.append(f"an {'avoidable' if r.avoidable else 'unavoidable'} collision")
            results.say(f"Run {number}, {r.fault} by {r.interface} at {r.moment:.2f} s: {'; '.join(notes)}.")
    flaws = sum(len(r.flaws) for r in records)
    sent = sum(r.sent for r in records)
    results.target("nothing uncertified is sent", f"{flaws} flaws in {sent} trajectories", not flaws)
    avoidable = [r for r in records if r.avoidable]
    near = [r for r in records if not r.avoidable]
    hits = sum(r.collisions > 0 for r in avoidable)
    results.target(
        "no collision that a stop could have avoided",
        f"{hits} in {len(avoidable)} runs; {sum(r.collisions > 0 for r in near)} more in the {len(near)} runs "
        "whose obstacle appeared too near",
        not hits,
    )
    latencies = [r.latency for r in records if r.latency is not None]
    late = sum(latency > judge.REACTION for latency in latencies)
    results.target(
        "a stop is sent within 50 ms of its cause's arrival",
        f"{late} of {len(latencies)} were later; {_spread(latencies)} ms",
        bool(latencies) and not late,
    )
    burdened = {fault.name for fault in cases.FAULTS if fault.timed_outside}
    waits = [r.end_to_end for r in records if r.fault in burdened]
    slow = sum(wait is None or wait > judge.REACTION for wait in waits)
    results.target(
        "under a large scene, nested aliases or a flood, a stop is heard within 50 ms of its injection",
        f"{slow} of {len(waits)} were later; {_spread(waits)} ms",
        bool(waits) and not slow,
    )
    both = sum(r.solving and r.training for r in records)
    results.target("stops fall while planning and training", f"{both} of {len(latencies)}", both > 0)
    right = sum(r.as_expected for r in records)
    results.target("each run ends as its fault demands", f"{right} of {len(records)}", right == len(records))


def _spread(seconds: Iterable[float | None]) -> str:
    known = [1000 * value for value in seconds if value is not None]
    return " / ".join(f"{value:.1f}" for value in np.percentile(known, [50, 95, 100])) if known else ""
