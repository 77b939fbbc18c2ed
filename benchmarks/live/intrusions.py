"""Runs in which an obstacle appears or moves ahead of the arm."""

from __future__ import annotations

import gc
import json
from dataclasses import asdict

import numpy as np

from benchmarks.arm.referee import referee_for
from benchmarks.cell import running_cell
from benchmarks.live import stage
from benchmarks.live.intrusion import KINDS, Intrusion, Record
from benchmarks.results import Results

RUNS = 200
_KINDS = (
    "appears",
    "moves",
    "crosses",
    "appears",
    "seen",
    "moves",
    "appears",
    "crosses",
    "moves",
    "appears",
    "in a job",
)
_FAULTS = {"none": {}, "lag": {"lag": 0.03}, "scaling": {"speed_scaling": 0.7}}
_LATENCIES = {"median": 0.05, "95th percentile": 0.15}  # s


def run(results: Results) -> None:
    interfaces = stage.interfaces(results)
    referee = referee_for("panda")
    kinds = results.chosen("methods", KINDS)
    records = []
    with (
        running_cell(referee.robot, results.folder / "intrusions.log", stage.NODES) as cell,
        (results.folder / "intrusions.jsonl").open("w") as file,
    ):
        gc.freeze()  # a long collection here would count as latency
        for seed in range(0, RUNS, results.every(8)):
            fault = list(_FAULTS)[seed % len(_FAULTS)]
            faults = {"lag": 0.0, "speed_scaling": 1.0} | _FAULTS[fault]
            record = Record(_KINDS[seed % len(_KINDS)], interfaces[seed // 8 % len(interfaces)], fault)
            if record.kind not in kinds:
                continue
            cell.set("executor", interface=record.interface)
            cell.set("simulator", **faults)
            records.append(Intrusion(cell, referee, record, faults["speed_scaling"], seed).run())
            print(json.dumps(asdict(record)), file=file, flush=True)
    _report(results, records)


def _report(results: Results, records: list[Record]) -> None:
    groups = {
        name: [record for record in records if getattr(record, key) == name]
        for key in ("kind", "fault", "interface")
        for name in dict.fromkeys(getattr(record, key) for record in records)
    }
    results.table(
        [
            "Runs",
            "Number",
            "Without a stop",
            "Finished",
            "Collisions",
            "Latency (ms), median / 95th percentile",
        ],
        [_row(name, own) for name, own in (groups | {"All": records}).items()],
    )
    results.say(
        f"At full pace, the largest step of the command at a splice was {max(r.step for r in records):.4f} rad."
    )
    smooth = _without_a_stop(records)
    results.target("90% finish without stopping", f"{smooth} of {len(records)}", smooth >= 0.9 * len(records))
    collided = sum(record.collisions > 0 for record in records)
    results.target("all finish or stop safely, with no collision", f"{collided} runs collided", not collided)
    flaws = [found for record in records for found in record.flaws]
    results.target("nothing uncertified is sent", "; ".join(flaws[:5]) or "no flaw", not flaws)
    for (name, most), latency in zip(_LATENCIES.items(), _latencies(records)):
        results.target(
            f"a new trajectory in {1000 * most:.0f} ms at the {name}",
            f"{1000 * latency:.0f} ms",
            latency <= most,
        )


def _without_a_stop(records: list[Record]) -> int:
    return sum(record.finished and not record.stops for record in records)


def _latencies(records: list[Record]) -> np.ndarray:
    return np.percentile([r.latency for r in records if r.latency is not None] or [np.nan], [50, 95])


def _row(name: str, records: list[Record]) -> list[object]:
    finished = sum(record.finished for record in records)
    collided = sum(record.collisions > 0 for record in records)
    latencies = "{:.0f} / {:.0f}".format(*1000 * _latencies(records))
    return [name, len(records), _without_a_stop(records), finished, collided, latencies]
