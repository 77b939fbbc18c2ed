"""The work of `cml-robot teach`."""

from __future__ import annotations

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from cml_robot.cli.progress import announcing_compilation, working
from cml_robot.demos.reading import read_demonstrations
from cml_robot.errors import InputError
from cml_robot.reference.fitting import fit_reference
from cml_robot.reference.reference import Reference
from cml_robot.reference.transfer import ShownJob
from cml_robot.robot.robot import Robot
from cml_robot.scene.mappings import as_objects
from cml_robot.scene.objects import SceneObject
from cml_robot.skills.layout import describe_events
from cml_robot.store.store import Store
from cml_robot.util.fields import located, read_yaml


def teach_task(
    store: Store,
    skill: str,
    files: Sequence[str],
    robot_name: str,
    objects_file: Path | None,
    options: Mapping[str, Any],
) -> None:
    """Read and check the takes, store them as one task, and say what they show of the objects."""
    objects = () if objects_file is None else _read_objects(objects_file)
    with announcing_compilation(), working("Reading and aligning the takes"):
        robot = Robot.load(robot_name)
        takes = read_demonstrations(files, robot, **options)
        if objects:
            takes = [replace(take, objects=objects) for take in takes]
        reference = fit_reference(takes, robot)
        with located(str(objects_file or files[0])):
            job = _describe_job(robot, reference) if reference.objects else None
    for note in reference.notes:
        click.echo(f"Warning: {note}", err=True)
    number = store.add_task(skill, takes, robot=robot_name)
    click.echo(f"Stored task {number} of {skill} with {len(takes)} take{'s' * (len(takes) > 1)}.")
    if job:
        click.echo(job)
    elif reference.objects:
        click.echo("Warning: the tool comes near none of the objects, so it will follow none.", err=True)
    click.echo(f"Next, `cml-robot learn {shlex.quote(skill)}` updates the skill's prior.")


def _read_objects(path: Path) -> tuple[SceneObject, ...]:
    """The file's ``objects``. Its other keys are not read, so that a task file will do."""
    content = read_yaml(path)
    if not isinstance(content, Mapping) or not content.get("objects"):
        raise InputError(
            f"{path}: it needs 'objects', a list of where they stood when the takes were recorded"
        )
    if content.get("taught_objects"):
        click.echo(f"Warning: {path}: its 'objects' are stored, not its 'taught_objects'.", err=True)
    return as_objects(content["objects"], f"{path}: objects", path.parent)


def _describe_job(robot: Robot, reference: Reference) -> str | None:
    """In words, so that a wrong pose is noticed at once. None if it works at no object."""
    job = ShownJob.of_reference(robot, reference, reference.objects)
    followed = dict.fromkeys(key.anchor for key in job.keys if key.anchor is not None)
    if not followed:
        return None
    return f"It follows {', '.join(followed)}. The gripper {describe_events(reference.gripper, job.roles)}."
