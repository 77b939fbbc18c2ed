"""A plan or a take as CSV text."""

from __future__ import annotations

import csv
import io

import numpy as np

from cml_robot.demos.demonstration import Demonstration
from cml_robot.export.samples import GRIPPER, gripper_commands, sample_times
from cml_robot.safety.plan import Plan
from cml_robot.util.arrays import Array


def plan_as_csv(plan: Plan, rate: int) -> bytes:
    """A row for each sample at ``rate`` Hz: time, positions, velocities, accelerations and any gripper command."""
    trajectory = plan.trajectory
    times = sample_times(plan, rate)
    header = ["time"]
    columns = [times]
    for derivative, suffix in enumerate(("", "_velocity", "_acceleration")):
        header += [f"{joint}{suffix}" for joint in trajectory.joint_names]
        columns.append(trajectory.sample(times, derivative))
    if plan.gripper:
        header.append(GRIPPER)
        columns.append(gripper_commands(plan, times))
    return _as_csv(header, columns)


def take_as_csv(take: Demonstration) -> bytes:
    """A row for each sample: time, positions and any gripper command."""
    header = ["time", *take.joint_names]
    columns = [take.times, take.positions]
    if take.gripper:
        header.append(GRIPPER)
        columns.append(gripper_commands(take, take.times))
    return _as_csv(header, columns)


def _as_csv(header: list[str], columns: list[Array]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(header)
    writer.writerows(row.tolist() for row in np.column_stack(columns))
    return text.getvalue().encode()
