"""Jobs in a scene that stands still, and that a noisy camera sees at 15 Hz. Replanning is off."""

from __future__ import annotations

import gc
import time

import numpy as np

import cml_robot as cml
from benchmarks.cell import Cell, running_cell
from benchmarks.live import stage
from benchmarks.results import Results
from cml_robot.demo.pick import PickLayout, pick_obstacle
from cml_robot.ros.runtime import names

JOBS = 20
LONGEST_STOP = 0.05  # s


def run(results: Results) -> None:
    """A divider is known from the camera alone. Each job is stopped once by ``/cml/stop``, and resumed."""
    robot = cml.Robot.load("panda")
    interfaces = stage.interfaces(results)
    needless = []
    latencies = []
    failures = []
    with running_cell(robot, results.folder / "static.log", stage.NODES | {"executor": {}}) as cell:
        gc.freeze()
        stage.use_camera(cell, True)
        seeds = range(0, JOBS, results.every(7))
        for seed in seeds:
            rng = np.random.default_rng(seed)
            layout = PickLayout.random(rng)
            cell.set("executor", interface=interfaces[seed % len(interfaces)])
            staged = stage.job(cell, robot, rng, [pick_obstacle(layout, rng)], layout)
            latency, answer = _stop_and_resume(cell, rng.uniform(0.1, 0.9) * staged.motion.duration)
            latencies.append(latency)
            needless += [
                event["reason"] for event in cell.events("stop_sent") if names.STOP not in event["reason"]
            ]
            measured = cell.events("run_measured")
            x, y, _ = measured[-1]["objects"]["block"]["position"]
            is_done = answer.success and np.hypot(x - layout.tray[0], y - layout.tray[1]) < 0.02
            if not is_done or any(event["collisions"] for event in measured):
                failures.append(
                    f"job {seed}: {answer.message}, {sum(event['collisions'] for event in measured)} collisions"
                )
            stage.clear(cell)
    done = f"{len(seeds) - len(failures)} of {len(seeds)}"
    results.target(
        "every job ends with the block on the tray, and no collision",
        "; ".join([done, *failures]),
        not failures,
    )
    results.target("no needless stop", "; ".join(needless) or "none", not needless)
    measured = f"median {1000 * np.median(latencies):.0f} ms, at most {1000 * max(latencies):.0f} ms"
    results.target("/cml/stop is sent within 50 ms", measured, max(latencies) <= LONGEST_STOP)


def _stop_and_resume(cell: Cell, moment: float) -> tuple[float, object]:
    """Returns the time from the call until the stop was heard of, in s, and the answer to the resuming."""
    cell.forget()
    run = cell.begin(names.EXECUTE)
    cell.wait_for(lambda: cell.commanded or run.done())
    if not cell.commanded:
        raise RuntimeError(f"the job was refused: {run.result().message}")
    stage.pause(cell, moment)
    called = time.monotonic()
    cell.call(names.STOP)
    latency = time.monotonic() - called
    cell.wait_for(run.done)
    answer = cell.call(names.RESUME)
    cell.wait_for(lambda: cell.events("run_measured"))
    stage.pause(cell, 0.3)
    return latency, answer
