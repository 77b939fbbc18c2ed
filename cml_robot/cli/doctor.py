"""The command that looks for what keeps a real arm from moving."""

from __future__ import annotations

import click

from cml_robot.cli.setting_options import SettingsCommand, settings_options
from cml_robot.ros.bringup.settings import Settings, read_settings
from cml_robot.ros.drivers.doctor import Finding, check_python, nodes_pythons


@click.command(cls=SettingsCommand, short_help="Check the installation and the arm's driver.")
@settings_options(simulator=False)
@click.option("--python", help="The Python to check; by default this one and that of `ros2 launch`.")
@click.option(
    "--wait",
    type=click.FloatRange(0, 600, min_open=True),
    default=5.0,
    show_default=True,
    help="Seconds to wait for the driver.",
)
def doctor(settings: str | None, python: str | None, wait: float, **given: str | None) -> None:
    """Check the installation and the arm's driver, and name the fix for each fault. Nothing moves.

    Give it the settings that you give `up --real`. The exit status is 0 only if all is well.
    """
    chosen = read_settings(settings, given)
    pythons = [python] if python else nodes_pythons()
    findings: list[Finding] = []
    for path in pythons:
        findings += _report(check_python(path))
    findings += _report(_check_graph(chosen, wait))
    click.echo(_summary(findings))
    raise SystemExit(1 if any(finding.fix for finding in findings) else 0)


def _check_graph(settings: Settings, wait: float) -> list[Finding]:
    try:
        from cml_robot.ros.drivers.doctor_graph import check_graph

        return check_graph(settings, wait)
    except ImportError as error:
        return [Finding("ROS", f"The driver was not checked: {error}.", "Source ROS 2, and run this again.")]
    except RuntimeError as error:  # rclpy's, about the middleware
        fix = "Check ROS_DOMAIN_ID, RMW_IMPLEMENTATION and the DDS configuration."
        return [Finding("ROS", f"It does not start: {error}", fix)]


def _report(findings: list[Finding]) -> list[Finding]:
    for finding in findings:
        click.echo(f"{_mark(finding):6}{finding.subject}: {finding.text}")
        if finding.fix:
            click.echo(f"      Fix: {finding.fix}")
    return findings


def _mark(finding: Finding) -> str:
    if finding.is_unchecked:
        return "?"
    return "WRONG" if finding.fix else "ok"


def _summary(findings: list[Finding]) -> str:
    unchecked = sum(finding.is_unchecked for finding in findings)
    faults = sum(bool(finding.fix) for finding in findings) - unchecked
    if unchecked:
        return f"{faults} to fix, and {unchecked} that could not be checked."
    return f"{faults} to fix." if faults else "All is well."
