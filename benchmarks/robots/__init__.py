"""Do public arm descriptions load and plan as they are? docs/method/benchmarks/robots.md has the method."""

from __future__ import annotations

import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

import cml_robot as cml
from benchmarks.results import Results
from benchmarks.robots.advice import follow_advice
from benchmarks.robots.selection import invalidity, single_arms
from benchmarks.robots.trial import load_and_plan

_SAMPLE = 60
_QUICK_SAMPLE = 10
_TARGET = 0.9


@dataclass(frozen=True)
class _Outcome:
    """One arm's result: what it loaded as, or else the advised keys and the refusal that outlasts them."""

    name: str
    understood: str = ""
    keys: tuple[str, ...] = ()
    refusal: str | None = None


def run(results: Results) -> None:
    """Try the sample against the targets, and then, unless the run is quick, all the other valid arms."""
    collections = results.data("urdf_files").resolve()
    reasons = {file: invalidity(file, collections) for file in single_arms(collections)}
    valid = [file for file, reason in reasons.items() if reason is None]
    results.say(f"{len(valid)} of {len(reasons)} single arms have valid files. The others:")
    invalid = [(file.relative_to(collections), reason) for file, reason in reasons.items() if reason]
    results.table(("File", "Why not"), invalid)

    size = _QUICK_SAMPLE if results.quick else _SAMPLE
    sample = _try_all(results, "The sample", valid[:size], collections)
    refused = [outcome for outcome in sample if not outcome.understood]
    planned = len(sample) - len(refused)
    helped = sum(outcome.refusal is None for outcome in refused)
    if results.quick:
        results.target("most arms plan with no profile", f"{planned} of {size}", planned > size / 2)
    else:
        results.target("90% plan with no profile", f"{planned} of {size}", planned >= _TARGET * size)
    results.target("the rest get advice that works", f"{helped} of {len(refused)}", helped == len(refused))
    if not results.quick:
        _try_all(results, "All other valid arms", valid[size:], collections)


def _try_all(results: Results, title: str, files: list[Path], collections: Path) -> list[_Outcome]:
    started = time.process_time()
    outcomes = [_try(file, collections) for file in tqdm(files, desc=title, leave=False, disable=None)]
    planned = sum(bool(outcome.understood) for outcome in outcomes)
    helped = sum(bool(outcome.keys) and outcome.refusal is None for outcome in outcomes)
    results.say(
        f"{title}: {planned} of {len(files)} plan with no profile, and {helped} more by following the advice. "
        f"That took {time.process_time() - started:.0f} s of CPU time."
    )
    rows = [(each.name, each.understood, ", ".join(each.keys), each.refusal or "") for each in outcomes]
    results.table(("File", "Plans with no profile, as", "Advised keys", "Still refused"), rows)
    return outcomes


def _try(file: Path, collections: Path) -> _Outcome:
    name = str(file.relative_to(collections))
    try:
        robot = load_and_plan(file)
    except cml.CmlError as error:
        with tempfile.TemporaryDirectory() as folder:
            keys, refusal = follow_advice(file, str(error), collections, Path(folder))
        return _Outcome(name, keys=tuple(keys), refusal=refusal)
    return _Outcome(name, f"{len(robot.joint_names)} joints to {robot.tool_link}")
