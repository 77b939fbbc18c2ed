"""The work of `cml-robot generate`: read, run the layouts with progress, write, and say what was dropped."""

from __future__ import annotations

import re
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click
from joblib import cpu_count
from tqdm import tqdm

from cml_robot.cli.generate_source import read_source, source_fingerprint
from cml_robot.cli.outputs import writing
from cml_robot.cli.progress import announcing_compilation, working
from cml_robot.errors import InputError, PlanningError
from cml_robot.export.lerobot import import_arrow
from cml_robot.generation import dataset
from cml_robot.generation.job import Job, Settings
from cml_robot.generation.layouts import Range
from cml_robot.generation.outcome import Outcome
from cml_robot.generation.workers import Runner, on_cluster, on_cores
from cml_robot.generation.workspace import RECORD, Workspace, claimed
from cml_robot.util.fields import located

_MOST_REASONS = 8  # that are printed
_LOG_INTERVAL = 10.0  # s between reports of progress that go to a file
_FIGURE = re.compile(r"(?<![\w.])-?\d+(\.\d+)?")


@announcing_compilation()
def generate_dataset(
    source: str,
    scene_file: Path | None,
    out: Path,
    options: Mapping[str, Any],
    workers: int | None,
    scheduler: str | None,
) -> None:
    """Write the dataset, or go on with it. ``options`` are the fields of ``Settings``, as the command takes them."""
    import_arrow()  # a missing library is named before the long part
    with working("Reading the task"):
        given = read_source(source, scene_file)
        steps = given.tasks()
        instruction = _instruction(options["instruction"], given.steps[0].skill or Path(source).stem)
        ranges = {name: Range(*limits) for name, limits in sorted(options["vary"].items())}
        settings = Settings(**{**options, "vary": ranges, "instruction": instruction})
        run = {"task": source_fingerprint(given), **vars(settings)}
        with located(given.where):
            job = Job(steps, settings)
    for note in (*given.notes, *job.notes):
        _say(f"Note: {note}")

    with writing(out), claimed(out, run) as workspace:
        if workspace.is_finished:
            _say("This dataset is complete already.")
            record = workspace.record()
        else:
            outcomes = _run_layouts(job, given.where, workspace, workers, scheduler)
            record = dataset.summary(outcomes)
            if record["episodes"]:
                with working("Writing the dataset"):
                    workspace.finish(partial(dataset.write, job, workspace, record))
    _announce(record, settings, out)


def _instruction(text: str | None, default: str) -> str:
    if text is not None and not text.strip():
        raise InputError("--instruction is empty")
    # A command line may hold bytes that are no text.
    return (text or default).encode(errors="replace").decode()


def _run_layouts(
    job: Job, where: str, workspace: Workspace, workers: int | None, scheduler: str | None
) -> list[Outcome]:
    """All the outcomes in order, without their frames."""
    settings = job.settings
    done = {outcome.layout: replace(outcome, frames={}) for outcome in workspace.outcomes()}
    if done:
        _say(f"Going on after the {_counted(len(done), 'layout')} of an earlier run.")
    if left := len(dataset.remaining(settings, done)):
        with _runner(job, left, workers, scheduler) as run, _progress(settings, done) as bar, located(where):
            dropped = sum(outcome.dropped is not None for outcome in done.values())
            for outcome in dataset.run_remaining(settings, run, workspace, done):
                dropped += outcome.dropped is not None
                bar.set_postfix_str(f"{dropped} dropped", refresh=False)
                bar.update(int(settings.episodes is None or outcome.dropped is None))
    return [done[layout] for layout in sorted(done)]


def _runner(
    job: Job, left: int, workers: int | None, scheduler: str | None
) -> AbstractContextManager[Runner]:
    if scheduler is not None:
        return on_cluster(job, scheduler, _say)
    with working("Preparing the kernels"):
        job.warm_up()
    return on_cores(job, min(workers or cpu_count(), left))


def _progress(settings: Settings, done: Mapping[int, Outcome]) -> tqdm:
    """Shown in a log too, as a run may take hours."""
    succeeded = sum(outcome.dropped is None for outcome in done.values())
    counts_layouts = settings.episodes is None
    return tqdm(
        desc="Layouts" if counts_layouts else "Episodes",
        unit="layout" if counts_layouts else "episode",
        total=settings.episodes or settings.layouts,
        initial=len(done) if counts_layouts else succeeded,
        mininterval=0.1 if sys.stderr.isatty() else _LOG_INTERVAL,
        miniters=0,
        smoothing=0.05,
        ncols=90,
        nrows=9,
    )


def _announce(record: Mapping[str, Any], settings: Settings, out: Path) -> None:
    episodes = record["episodes"]
    dropped = record["dropped"]
    tried = _counted(len(episodes) + len(dropped), "layout")
    for count, note in _commonest([note for episode in episodes for note in episode["notes"]]):
        _say(f"Note, on {_counted(count, 'episode')}: {note}")
    if dropped:
        click.echo(f"Dropped {len(dropped)} of {tried}:")
        reasons = _commonest([f"{entry['cause']}: {entry['reason']}" for entry in dropped])
        for count, reason in reasons:
            click.echo(f"{count:6}  {reason}")
        if others := len(dropped) - sum(count for count, _ in reasons):
            click.echo(f"{others:6}  for other reasons")
    if not episodes:
        raise PlanningError(
            "no layout succeeded, so no dataset was written. Try the task with `cml-robot plan --simulate`, "
            "or a smaller --shift and --turn"
        )
    click.echo(f"Generated {_counted(len(episodes), 'episode')} from {tried}.")
    click.echo(f"Dataset: {click.format_filename(out)}")
    click.echo(f"Layouts and reasons: {click.format_filename(out / RECORD)}")
    if len(episodes) < (settings.episodes or 0):
        raise PlanningError(
            f"the dataset has only {len(episodes)} of the {settings.episodes} episodes that were asked for; "
            "allow more --layouts in a new folder"
        )


def _commonest(messages: Sequence[str]) -> list[tuple[int, str]]:
    """Counts of those that differ only in their figures, each with its first example."""
    kinds = [_FIGURE.sub("", message) for message in messages]
    return [(count, messages[kinds.index(kind)]) for kind, count in Counter(kinds).most_common(_MOST_REASONS)]


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _say(line: str) -> None:
    click.echo(line, err=True)
