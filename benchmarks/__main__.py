"""``python -m benchmarks NAME [--quick] [--check]``."""

from __future__ import annotations

import os
import sys
from importlib import import_module
from pathlib import Path

import click

from benchmarks.results import BadInput, MissingInput, Results
from cml_robot.errors import InputError

NAMES = (
    *(
        "arm",
        "client",
        "durability",
        "faults",
        "generate",
        "jobs",
        "letters",
        "live",
        "mbm",
        "recording",
        "risk",
        "robots",
        "skills",
        "teaching",
    ),
    *("robust-few-shot", "two-dataset"),
)


@click.command()
@click.argument("name", type=click.Choice(NAMES))
@click.option("--quick", is_flag=True, help="A smaller run, whose checks allow for its noise.")
@click.option("--check", is_flag=True, help="Exit with status 1 if a target is missed or cannot be measured.")
@click.option(
    "--data",
    type=click.Path(path_type=Path),
    default=os.environ.get("CML_ROBOT_DATA", "../shared/data"),
    show_default=True,
    help="Folder of real data, which is not part of the repository.",
)
@click.option("--out", type=click.Path(path_type=Path), default="out/benchmarks", show_default=True)
@click.option(
    "--every", type=click.IntRange(1), metavar="N", help="arm, live, mbm: run one task, run or problem in N."
)
@click.option("--parts", metavar="A,B", help="arm, live, mbm: run only these parts, or robots.")
@click.option("--methods", metavar="A,B", help="arm, mbm: run only these methods. live: these intrusions.")
@click.option(
    "--baseline",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="arm, mbm: an earlier checkout of this project, against which speed is measured.",
)
@click.option("--mplib", metavar="PYTHON", help="mbm: an interpreter that has mplib.")
@click.option("--vamp", metavar="PYTHON", help="mbm: an interpreter that has VAMP.")
@click.option("--trajopt", metavar="PYTHON", help="arm: an interpreter that has tesseract-robotics.")
@click.option("--lerobot", metavar="PYTHON", help="generate: an interpreter that has LeRobot.")
@click.option("--judge-all", is_flag=True, help="mbm: have the referee judge the other methods' paths too.")
@click.option(
    "--images",
    type=click.Path(exists=True, path_type=Path),
    help="robust-few-shot: a folder or zip file with a folder of images for each class, in place of Omniglot.",
)
@click.option(
    "--size", type=click.IntRange(16), default=28, help="robust-few-shot: pixels along an image's edge."
)
@click.option("--filters", type=click.IntRange(1), default=16, help="robust-few-shot: in each convolution.")
@click.option(
    "--epsilon", type=click.FloatRange(0, 1), default=0.1, help="robust-few-shot: the attack's reach."
)
def main(name: str, quick: bool, check: bool, data: Path, out: Path, **options: object) -> None:
    """Run one benchmark, print its tables, and write them and its plots to OUT/NAME."""
    results = Results(out / name, data, quick, **options)
    try:
        import_module(f"benchmarks.{name.replace('-', '_')}").run(results)
    except (MissingInput, ModuleNotFoundError, InputError) as reason:
        results.not_measured(reason)
    except BadInput as reason:
        raise click.UsageError(str(reason)) from None
    sys.exit(1 if check and not results.all_met else 0)


if __name__ == "__main__":
    main()
