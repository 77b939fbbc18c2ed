"""The work of `cml-robot learn`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import click
import numpy as np
from tqdm import tqdm

from cml_robot.cli.progress import announcing_compilation
from cml_robot.errors import InputError
from cml_robot.robot.robot import Robot
from cml_robot.store.store import Store
from cml_robot.store.training import SkillBuffer, buffer_tasks, train_skill


@announcing_compilation()
def learn_skill(
    store: Store, skill: str, robot_name: str, steps: int, seed: int, curve: Path | None, fresh: bool
) -> None:
    """Train on the skill's finished tasks, store the prior, and say how it went."""
    if store.prior_is_outdated(skill):
        click.echo("Takes have been removed, so the prior is learned afresh.")
    buffer = SkillBuffer.open(store, skill, Robot.load(robot_name), seed=seed, fresh=fresh)
    intake = buffer_tasks(
        buffer, lambda tasks: tqdm(tasks, "Reading tasks", unit="task", leave=False, disable=None)
    )
    for fault in intake.faults:
        click.echo(f"Warning: {fault}", err=True)
    for number in intake.unfinished:
        click.echo(
            f"Warning: task {number} is unfinished, so it is left out. "
            "Finish it with n in 'cml-robot record', or by calling /cml/new_task.",
            err=True,
        )
    with tqdm(desc="Learning", total=steps, unit="step", leave=False, disable=None) as bar:
        result = train_skill(buffer, steps, progress=bar.update)
    if result.curve:
        fifths = np.array_split(result.curve, min(5, len(result.curve)))
        click.echo(
            "Learning curve (mean validation loss): " + " -> ".join(f"{part.mean():.3g}" for part in fifths)
        )
        click.echo(
            f"Loss on held-out tasks: {result.loss_after:.3g}, against {result.loss_before:.3g} before the steps."
        )
    if result.steps_undone:
        click.echo("Warning: the gradient steps did harm on held-out tasks, so they were undone.", err=True)
    if result.kept:
        click.echo(f"Stored prior version {buffer.version} of {skill}, from {result.prior.tasks} task(s).")
    else:
        click.echo(f"Prior version {buffer.version} of {skill} stays; it holds every finished task already.")
    if job := result.prior.job:
        residual = ", and its shape depends on their layout" if job.kernel else ""
        click.echo(f"It follows {', '.join(job.layout.followed)}{residual}.")
    if curve:
        _plot(result.curve, curve)


def _plot(losses: Sequence[float], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 3.5), tight_layout=True)
    axes = figure.add_subplot(xlabel="Meta-gradient step", ylabel="Validation loss")
    axes.plot(losses, ".", color="0.7", label="one task and split")
    axes.plot(
        [np.mean(losses[max(0, end - 25) : end]) for end in range(1, len(losses) + 1)], label="mean of 25"
    )
    axes.legend()
    try:
        figure.savefig(path)
    except (OSError, ValueError) as error:
        raise InputError(f"--curve {path}: {error}") from None
