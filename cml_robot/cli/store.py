"""The commands that list, prune and move what is in the store."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cml_robot.errors import InputError

if TYPE_CHECKING:
    from cml_robot.store.store import Store, StoredTask


@click.command()
def skills() -> None:
    """List the stored skills."""
    from cml_robot.store.store import Store

    store = Store()
    for skill in store.skills():
        try:
            version = store.current_version(skill)
        except InputError as error:
            click.echo(f"{skill}: {error}")
            continue
        prior = "no prior" if version is None else f"prior version {version}"
        click.echo(f"{skill}: {len(store.tasks(skill))} task(s), {prior}")
    if not store.skills():
        click.echo(f"There are no skills in {store.root}. 'cml-robot teach' stores one.")


@click.command()
@click.argument("skill")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def show(skill: str, as_json: bool) -> None:
    """List SKILL's tasks and the versions of its prior."""
    store = store_with(skill)
    tasks: list[dict[str, Any]] = [
        {
            "task": task.number,
            "finished": task.finished,
            "takes": [_take_entry(task, number) for number in task.take_numbers],
        }
        for task in store.tasks(skill)
    ]
    priors = [_prior_entry(store, skill, version) for version in store.prior_versions(skill)]
    if as_json:
        click.echo(
            json.dumps({"skill": skill, "robot": store.robot(skill), "tasks": tasks, "priors": priors})
        )
        return
    click.echo(f"{skill}, for {store.robot(skill) or 'an unnamed robot'}")
    for task in tasks:
        click.echo(f"  task {task['task']}" + " (unfinished)" * (not task["finished"]))
        for take in task["takes"]:
            text = take.get("error") or f"{take['name'] or 'unnamed'} ({take['duration_s']:.1f} s)"
            among = f", among {', '.join(take['objects'])}" if "objects" in take else ""
            click.echo(f"    take {take['take']}: {text}{among}")
    for entry in priors:
        text = entry.get("error") or f"from {entry['tasks']} task(s)"
        current = " (current)" * (entry is priors[-1])
        click.echo(f"  prior version {entry['version']}: {text}{current}")


def _take_entry(task: StoredTask, number: int) -> dict[str, Any]:
    try:
        take = task.take(number)
    except InputError as error:
        return {"take": number, "name": None, "duration_s": None, "error": str(error)}
    entry = {"take": number, "name": take.name, "duration_s": take.duration}
    return entry | {"objects": [thing.name for thing in take.objects]} if take.objects else entry


def _prior_entry(store: Store, skill: str, version: int) -> dict[str, Any]:
    try:
        prior = store.load_prior(skill, version)
    except InputError as error:
        return {"version": version, "tasks": None, "error": str(error)}
    return {"version": version, "tasks": prior.tasks if prior else 0}


@click.command()
@click.argument("skill")
@click.argument("version", type=int)
def restore(skill: str, version: int) -> None:
    """Make an earlier VERSION of SKILL's prior the current one. No version is lost."""
    store = store_with(skill)
    click.echo(f"Version {version} is current again, as version {store.restore_prior(skill, version)}.")
    if store.prior_is_outdated(skill):
        click.echo("Warning: it may rest on removed takes, so the next learning starts afresh.", err=True)


@click.command(short_help="Delete a take or a task of a skill.")
@click.argument("skill")
@click.argument("task", type=int)
@click.argument("take", type=int, required=False)
def remove(skill: str, task: int, take: int | None) -> None:
    """Delete one TAKE of a TASK, or the whole task, by the numbers that `show` lists."""
    store = store_with(skill)
    if take is None:
        store.remove_task(skill, task)
    else:
        store.remove_take(skill, task, take)
    click.echo(
        "Removed." + " The prior forgets it at the next 'cml-robot learn'." * store.prior_is_outdated(skill)
    )


@click.command()
@click.argument("skill")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def export(skill: str, file: Path) -> None:
    """Write SKILL's takes, scenes and priors to one FILE."""
    from cml_robot.store.exchange import export_skill
    from cml_robot.util.durable import write_atomically

    data = export_skill(store_with(skill), skill, lambda text: click.echo(f"Warning: {text}", err=True))
    try:
        write_atomically(file.absolute(), data)
    except OSError as error:
        raise InputError(f"{file}: cannot be written: {error.strerror}") from None
    click.echo(f"Exported {skill} to {click.format_filename(file)}.")


@click.command("import")
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--as", "name", metavar="NAME", help="Store it under another name.")
@click.option("--robot", metavar="R", help="Its robot's profile or URDF, unless that is a shipped one.")
def import_(file: Path, name: str | None, robot: str | None) -> None:
    """Store an exported FILE as a new skill."""
    from cml_robot.store.exchange import import_skill
    from cml_robot.store.store import Store

    click.echo(f"Imported {import_skill(Store(), file, name, robot)}.")


def store_with(skill: str) -> Store:
    """The store, if it has this skill."""
    from cml_robot.store.store import Store
    from cml_robot.util.fields import suggest

    store = Store()
    if skill not in store.skills():
        hint = suggest(skill, store.skills()) if store.skills() else "'cml-robot teach' stores one"
        raise InputError(f"there is no skill '{skill}' in {store.root}; {hint}")
    return store
