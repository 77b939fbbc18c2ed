"""The command group, and the exit status of each kind of error."""

from __future__ import annotations

from typing import Any

import click

from cml_robot.cli.check_robot import check_robot
from cml_robot.cli.doctor import doctor
from cml_robot.cli.examples import examples
from cml_robot.cli.generate import generate
from cml_robot.cli.inspect import inspect
from cml_robot.cli.nodes import demo, up
from cml_robot.cli.plan import plan
from cml_robot.cli.record import record
from cml_robot.cli.run import run
from cml_robot.cli.skills import learn, teach
from cml_robot.cli.store import export, import_, remove, restore, show, skills
from cml_robot.errors import CmlError, InputError, PlanningError


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except PlanningError as error:
            click.echo(f"Refused: {error}", err=True)
            ctx.exit(3)
        except CmlError as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(2 if isinstance(error, InputError) else 1)


@click.group(
    cls=_Commands,
    commands=[
        plan,
        inspect,
        check_robot,
        teach,
        record,
        learn,
        generate,
        skills,
        show,
        restore,
        remove,
        export,
        import_,
        examples,
        demo,
        up,
        run,
        doctor,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="cml_robot")
def main() -> None:
    """Show a robot arm a job once. It does it wherever the objects now are, proved clear before it moves.

    Exit status: 0 done, 2 bad input, 3 no certified plan, 1 any other failure.
    """
