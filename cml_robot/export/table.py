"""A plan as CSV text."""

from __future__ import annotations

import csv
import io

import numpy as np

from cml_robot.export.samples import GRIPPER, gripper_commands, sample_times
from cml_robot.safety.plan import Plan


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
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(header)
    writer.writerows(row.tolist() for row in np.column_stack(columns))
    return text.getvalue().encode()
