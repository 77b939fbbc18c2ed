"""The command that shows what recordings hold."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cml_robot.cli.outputs import writing
from cml_robot.cli.reading_options import reading_options
from cml_robot.errors import InputError

if TYPE_CHECKING:
    from cml_robot.demos.demonstration import Demonstration
    from cml_robot.reference.reference import Reference
    from cml_robot.robot.robot import Robot

_MOST_DRAWN = 20  # episodes of a dataset, unless more are asked for


@click.command(short_help="Describe and draw the takes in bags, datasets or tables.")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option(
    "--robot", "robot_name", metavar="R", help="Profile or URDF.  [default: all joints in the file]"
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON, and draw only if --out is given.")
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE.png",
    help="Where to draw.  [default: takes.png, or the next free takes-N.png]",
)
@reading_options
def inspect(
    files: tuple[str, ...], robot_name: str | None, as_json: bool, out: Path | None, **options: Any
) -> None:
    """Describe the takes in the files as read, and draw them with their mean and spread.

    A dataset of more than 20 episodes is only listed, unless --episodes or --out is given.
    """
    if len(files) == 1 and options["episodes"] is None and out is None and _list_if_large(files[0], as_json):
        return
    from cml_robot.cli.progress import announcing_compilation, working
    from cml_robot.demos.reading import read_demonstrations
    from cml_robot.robot.robot import Robot

    click.get_current_context().with_resource(announcing_compilation())
    with working("Reading"):
        robot = Robot.load(robot_name) if robot_name else None
        takes = read_demonstrations(files, robot, **options)
    if as_json:
        click.echo(json.dumps({"demonstrations": [_entry(take) for take in takes]}))
        if out is None:
            return
    else:
        _summarise(takes)
    reference = _reference(takes, robot)
    out = out or _free_picture_name()
    with working("Drawing"):
        _draw(takes, reference, out)
    click.echo(f"Drew {out}", err=as_json)


def _list_if_large(name: str, as_json: bool) -> bool:
    """List a large dataset from its metadata, without the slow imports of the readers. False for anything else."""
    from cml_robot.demos.formats.datasets import open_dataset

    try:
        dataset = open_dataset(Path(name)) if Path(name).exists() else None
        episodes = dataset.episodes() if dataset else []
    except OSError:  # reading it will say why
        return False
    if len(episodes) <= _MOST_DRAWN:
        return False
    entries = [
        {
            "name": f"{name}, episode {episode.number}",
            "episode": episode.number,
            "samples": episode.samples,
            "duration_s": max(episode.samples - 1, 0) / episode.rate if episode.rate else None,
            "task": episode.task,
        }
        for episode in episodes
    ]
    if as_json:
        click.echo(json.dumps({"demonstrations": entries}))
        return True
    for entry in entries:
        duration = "" if entry["duration_s"] is None else f", {entry['duration_s']:.2f} s"
        task = f", {entry['task']!r}" if entry["task"] else ""
        click.echo(f"episode {entry['episode']}: {entry['samples']} samples{duration}{task}")
    click.echo(
        f"{name} has {len(entries):,} episodes. To check and draw some, add for example --episodes 0-4."
    )
    return True


def _free_picture_name() -> Path:
    path = Path("takes.png")
    number = 1
    while path.exists():
        number += 1
        path = Path(f"takes-{number}.png")
    return path


def _entry(take: Demonstration) -> dict[str, Any]:
    return {
        "name": take.name,
        "joint_names": list(take.joint_names),
        "samples": len(take.times),
        "duration_s": take.duration,
        "first": take.positions[0].tolist(),
        "last": take.positions[-1].tolist(),
        "gripper": [{"time_s": at - float(take.times[0]), "closes": closes} for at, closes in take.gripper],
        "notes": list(take.notes),
        "objects": [
            {"name": thing.name, "position": list(thing.position), "orientation": list(thing.orientation)}
            for thing in take.objects
        ],
    }


def _summarise(takes: Sequence[Demonstration]) -> None:
    for index, take in enumerate(takes):
        if not index or take.joint_names != takes[index - 1].joint_names:
            click.echo(f"Joints: {', '.join(take.joint_names)}")
        rate = (len(take.times) - 1) / take.duration
        click.echo(f"{take.label}: {len(take.times)} samples, {take.duration:.2f} s, {rate:.4g} Hz")
        for word, row in (("from", take.positions[0]), ("to", take.positions[-1])):
            click.echo(f"  {word:4}" + "".join(f" {value:7.3f}" for value in row))
        for at, closes in take.gripper:
            click.echo(f"  the gripper {'closes' if closes else 'opens'} at {at - take.times[0]:.2f} s")
        for thing in take.objects:
            click.echo(f"  {thing.name} stands at" + "".join(f" {value:.3f}" for value in thing.position))


def _reference(takes: Sequence[Demonstration], robot: Robot | None) -> Reference | None:
    from cml_robot.cli.progress import working
    from cml_robot.reference.fitting import fit_reference

    try:
        with working("Aligning"):
            reference = fit_reference(takes, robot)
    except InputError as error:
        for take in takes:
            for note in take.notes:
                click.echo(f"Warning: {take.label}: {note}", err=True)
        click.echo(f"Warning: these takes cannot be taught: {error}", err=True)
        return None
    for note in reference.notes:
        click.echo(f"Warning: {note}", err=True)
    return reference


def _draw(takes: Sequence[Demonstration], reference: Reference | None, out: Path) -> None:
    """A row per joint: the takes as recorded, and beside them aligned, with the reference."""
    from matplotlib.figure import Figure

    names = list(reference.joint_names if reference else takes[0].joint_names)[:30]
    figure = Figure(figsize=(12, 1.4 * len(names) + 1.5 + len(takes[:20]) / 15), constrained_layout=True)
    axes = figure.subplots(len(names), 2 if reference else 1, sharex="col", sharey="row", squeeze=False)
    for joint, (name, row) in enumerate(zip(names, axes)):
        row[0].set_ylabel(name.replace("$", r"\$"), fontsize=8)
        for index, take in enumerate(takes):
            if name in take.joint_names:
                step = math.ceil(len(take.times) / 2000)
                values = take.positions[::step, take.joint_names.index(name)]
                label = f"{index + 1}: {Path(take.label).name}".replace("$", r"\$") if index < 20 else None
                row[0].plot(take.times[::step] - take.times[0], values, f"C{index % 10}", lw=1, label=label)
        if reference is not None:
            phases = reference.phases
            mean = reference.positions[:, joint]
            spread = 2 * reference.covariance[:, joint, joint] ** 0.5
            row[1].fill_between(phases, mean - spread, mean + spread, color="0.85")
            row[1].plot(phases, reference.takes[:, :, joint].T, color="0.5", lw=0.6)
            row[1].plot(phases, mean, "k", lw=2)
            for at, closes in reference.gripper:
                row[1].axvline(at, color="C3" if closes else "C2", ls=":")
    grip = "; gripper closes (red), opens (green)" if reference and reference.gripper else ""
    titles = (("As recorded", "time (s)"), (f"Aligned, with mean ± 2σ{grip}", "phase"))
    for top, bottom, (title, unit) in zip(axes[0], axes[-1], titles):
        top.set_title(title, fontsize=10)
        bottom.set_xlabel(unit)
    axes[0, 0].legend(fontsize=6, ncol=4, loc="lower center", bbox_to_anchor=(0.5, 1.25), frameon=False)
    with writing(out):
        out.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(out, format="svg" if out.suffix.lower() == ".svg" else "png", dpi=100)
