"""An option for each setting, and a help that stays short in spite of them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import click

from cml_robot.ros.bringup.setting_kinds import Switch
from cml_robot.ros.bringup.setting_table import SECTIONS, SETTINGS, Setting
from cml_robot.ros.bringup.settings import FILE_HELP

_EXPLAINED = "cml_robot.explain_settings"  # a key of the context's meta


def flag(name: str) -> str:
    """The option of a setting."""
    return f"--{name.replace('_', '-')}"


class SettingsCommand(click.Command):
    """Its ``--help`` only names the settings, by section. ``--help-all`` explains each."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        super().format_options(ctx, formatter)
        offered = {parameter.name for parameter in self.params}
        sections = {
            title: settings
            for title, section in SECTIONS.items()
            if (settings := [setting for setting in section if setting.name in offered])
        }
        if ctx.meta.get(_EXPLAINED):
            for title, settings in sections.items():
                with formatter.section(title):
                    formatter.write_dl([_explanation(setting) for setting in settings])
        else:
            with formatter.section("Settings, which --help-all explains"):
                for title, settings in sections.items():
                    _write_flags(formatter, title, settings)


def settings_options(simulator: bool) -> Callable[[Any], Any]:
    """Add ``--settings``, ``--help-all`` and an option for each setting. One that is not given is None.

    Args:
        simulator: Whether to offer the simulator's settings too.
    """

    def add(command: Any) -> Any:
        for setting in reversed(SETTINGS.values()):
            if simulator or not setting.needs_simulator:
                command = _option(setting)(command)
        command = click.option(
            "--help-all",
            is_flag=True,
            is_eager=True,
            expose_value=False,
            callback=_explain_settings,
            help="Explain every setting and exit.",
        )(command)
        return click.option("--settings", metavar="FILE", help=FILE_HELP)(command)

    return add


def _option(setting: Setting) -> Any:
    bare: dict[str, Any] = {}
    if isinstance(setting.kind, Switch):
        bare = {"is_flag": False, "flag_value": "true"}
    return click.option(flag(setting.name), hidden=True, **bare)


def _explain_settings(context: click.Context, _: click.Parameter, is_wanted: bool) -> None:
    if is_wanted:
        context.meta[_EXPLAINED] = True
        click.echo(context.get_help())
        context.exit()


def _explanation(setting: Setting) -> tuple[str, str]:
    note = " Real arms only." if setting.needs_driver else ""
    return f"{flag(setting.name)} {setting.kind.placeholder}", setting.meaning + note


def _write_flags(formatter: click.HelpFormatter, title: str, settings: list[Setting]) -> None:
    """Click's own wrapping would break a flag at its hyphens."""
    import textwrap

    heading = f"  {title:11}"
    flags = " ".join(flag(setting.name) for setting in settings)
    lines = textwrap.wrap(
        flags,
        formatter.width,
        initial_indent=heading,
        subsequent_indent=" " * len(heading),
        break_on_hyphens=False,
    )
    formatter.write("\n".join(lines) + "\n")
