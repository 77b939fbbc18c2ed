"""`cml-robot plan`: its arguments, and the rule that no old trajectory outlives a failed run."""

from __future__ import annotations

from pathlib import Path

import click

from cml_robot.cli.outputs import clear_outputs
from cml_robot.cli.start_up import lasting_imports


class _PlanCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, list(args))
        except click.UsageError:
            # A mistyped option exits 2 as well, and a script may go on to send what it finds in DIR.
            lenient = self.context_class(self, resilient_parsing=True, ignore_unknown_options=True)
            out = self.make_parser(lenient).parse_args(args)[0].get("out")
            if isinstance(out, str) and Path(out).is_dir():
                clear_outputs(Path(out))
            raise


@click.command(cls=_PlanCommand)
@click.argument("task_file", metavar="TASK.yaml", type=click.Path(path_type=Path))
@click.option(
    "--out",
    required=True,
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="Folder for trajectory.json, certified.plan, report.json and report.html.",
)
@click.option("--simulate", is_flag=True, help="Also run the plan in PyBullet and report what was measured.")
@click.option(
    "--budget", type=click.FloatRange(0), default=5.0, show_default=True, help="Seconds to search for."
)
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="Of the restarts.")
@click.option(
    "--csv", is_flag=True, help="Also write the motion and the gripper's commands as certified.csv."
)
@click.option("--bag", is_flag=True, help="Also write them as a ROS 2 bag, certified_bag.")
@click.option(
    "--rate",
    type=click.IntRange(1, 1000),
    default=100,
    show_default=True,
    help="Samples a second in the CSV file and the bag.",
)
def plan(
    task_file: Path, out: Path, simulate: bool, budget: float, seed: int, csv: bool, bag: bool, rate: int
) -> None:
    """Plan a task file and certify the motion. Needs no ROS.

    DIR holds a trajectory.json afterwards only if the motion was certified.
    """
    clear_outputs(out)
    with lasting_imports():
        from cml_robot.cli.plan_job import Exports, plan_task_file

    plan_task_file(task_file, out, simulate, budget, seed, Exports(csv, bag, rate))
