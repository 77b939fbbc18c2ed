"""From a job's layouts to a LeRobot dataset that says how it was made."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from cml_robot.export.lerobot import write_dataset
from cml_robot.generation.job import Job, Settings
from cml_robot.generation.outcome import Outcome
from cml_robot.generation.workers import Runner
from cml_robot.generation.workspace import RECORD, Workspace
from cml_robot.util.durable import write_file

_CARD = """\
---
task_categories:
- robotics
tags:
- LeRobot
- generated
- synthetic
configs:
- config_name: default
  data_files: data/*/*.parquet
---

# Generated episodes

No person demonstrated these {episodes} episodes, and no physical robot ran them. `cml-robot generate` planned one
taught job in {layouts} random layouts, simulated each plan in PyBullet, and kept those that succeeded.

Joints are in radians or metres. `gripper_closed` runs from 0, open, to 1. Object poses are in the robot's base frame,
in metres. An action is the command for the time of the next frame.

`meta/generated.json` has the options, the layout of each episode, and the reason for each layout that was dropped.
"""


def remaining(settings: Settings, done: Mapping[int, Outcome]) -> list[int]:
    """The next layouts to run. No more than are sure to be needed, so the dataset has the first that succeed."""
    missing = (layout for layout in range(settings.layouts) if layout not in done)
    if settings.episodes is None:
        return list(missing)
    succeeded = sum(outcome.dropped is None for outcome in done.values())
    return list(itertools.islice(missing, max(settings.episodes - succeeded, 0)))


def run_remaining(
    settings: Settings, run: Runner, workspace: Workspace, done: dict[int, Outcome]
) -> Iterator[Outcome]:
    """Keep each outcome as it comes, add it to ``done`` without its frames, and yield it."""
    while layouts := remaining(settings, done):
        for outcome in run(layouts):
            workspace.keep(outcome)
            done[outcome.layout] = replace(outcome, frames={})
            yield outcome


def summary(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """What ``RECORD`` says of the layouts, which are given in order."""
    kept = [outcome for outcome in outcomes if outcome.dropped is None]
    return {
        "episodes": [
            {
                "episode_index": index,
                "layout": outcome.layout,
                "objects": dict(sorted(outcome.objects.items())),
                "clearance_m": outcome.clearance,
                "notes": list(outcome.notes),
            }
            for index, outcome in enumerate(kept)
        ],
        "dropped": [
            {
                "layout": outcome.layout,
                "objects": dict(sorted(outcome.objects.items())),
                "cause": outcome.dropped,
                "reason": outcome.reason,
            }
            for outcome in outcomes
            if outcome.dropped is not None
        ],
    }


def write(job: Job, workspace: Workspace, record: Mapping[str, Any], folder: Path) -> None:
    """Write the episodes that ``record``, a ``summary``, lists."""
    settings = job.settings
    episodes = (workspace.outcome(entry["layout"]).frames for entry in record["episodes"])
    write_dataset(folder, episodes, job.names, settings.fps, settings.instruction, job.robot.name)
    count = len(record["episodes"])
    write_file(
        folder / "README.md", _CARD.format(episodes=count, layouts=count + len(record["dropped"])).encode()
    )
    write_file(folder / RECORD, json.dumps({**workspace.header, **record}, indent=1).encode())
