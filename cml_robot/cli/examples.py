"""`cml-robot examples`."""

from __future__ import annotations

import shutil
from pathlib import Path

import click

from cml_robot.cli.outputs import writing
from cml_robot.errors import InputError
from cml_robot.util.assets import asset_path

_FOLDERS = ("examples", "sim")


@click.command(short_help="Copy the example scripts, tasks and settings to a folder.")
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
def examples(folder: Path) -> None:
    """Copy the shipped scripts, tasks, robot profiles and driver settings to FOLDER, to run and to edit.

    The manual's commands work there as they are written. Nothing is overwritten.
    """
    for name in _FOLDERS:
        if (folder / name).exists():
            raise InputError(f"{folder / name} exists already; choose another folder")
    with writing(folder):
        for name in _FOLDERS:
            # Without their permissions, since an installed copy may be read-only.
            skipped = shutil.ignore_patterns("__pycache__")
            shutil.copytree(asset_path(name), folder / name, ignore=skipped, copy_function=shutil.copyfile)
    click.echo(f"Copied {' and '.join(f'{name}/' for name in _FOLDERS)} to {click.format_filename(folder)}.")
