"""Reading a large dataset, and fitting long, dense demonstrations: time and memory, and how they grow."""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
from scipy.interpolate import CubicSpline

import cml_robot as cml
from benchmarks.results import Results
from cml_robot.motion.warping import resample_evenly, warp
from cml_robot.util.arrays import Array
from cml_robot.util.extras import import_extra


def _generated(count: int, seconds: float) -> tuple[list[cml.Demonstration], Array]:
    """Noisy takes at 1 kHz of a 7-joint motion with a new waypoint every 2 s, and that motion."""
    rng, times = np.random.default_rng(0), np.arange(0, seconds, 1e-3)
    knots = np.linspace(0, seconds, int(seconds / 2) + 1)
    points = rng.uniform(-0.6, 0.6, (len(knots), 7))
    takes = []
    for _ in range(count):
        clock = np.interp(times, knots, knots + np.r_[0, rng.uniform(-0.4, 0.4, len(knots) - 2), 0])
        path = CubicSpline(knots, points + rng.normal(0, 0.02, points.shape), bc_type="clamped")(clock)
        takes.append(cml.Demonstration("abcdefg", times, path + rng.normal(0, 1e-4, path.shape)))
    return takes, CubicSpline(knots, points, bc_type="clamped")(times[::10])


def _write_dataset(root: Path, version: int, count: int, frames: int = 600) -> None:
    """A generated LeRobot dataset of six joints, in one data file for version 3 and one an episode for version 2."""
    arrow = import_extra("pyarrow", "lerobot", "this benchmark")
    parquet = import_extra("pyarrow.parquet", "lerobot", "this benchmark")
    data, meta = root / "data/chunk-000", root / "meta"
    data.mkdir(parents=True)
    meta.mkdir()
    features = {"observation.state": {"names": list("abcdef")}}
    (meta / "info.json").write_text(
        json.dumps({"codebase_version": f"v{version}.0", "fps": 30, "features": features})
    )
    times = np.arange(frames, dtype=np.float32) / 30
    phases = np.random.default_rng(0).uniform(0, 6, (count, 6))
    tables = []
    for number, phase in enumerate(phases):
        states = arrow.FixedSizeListArray.from_arrays(np.sin(times[:, None] + phase).astype("f4").ravel(), 6)
        tables.append(
            arrow.table({"observation.state": states, "timestamp": times, "episode_index": [number] * frames})
        )
    rows = [{"episode_index": number, "tasks": ["wave"], "length": frames} for number in range(count)]
    if version == 2:
        (meta / "episodes.jsonl").write_text("\n".join(map(json.dumps, rows)))
        for number, table in enumerate(tables):
            parquet.write_table(table, data / f"episode_{number:06d}.parquet")
        return
    (meta / "episodes/chunk-000").mkdir(parents=True)
    placed = [{**row, "data/chunk_index": 0, "data/file_index": 0} for row in rows]
    parquet.write_table(arrow.Table.from_pylist(placed), meta / "episodes/chunk-000/file-000.parquet")
    parquet.write_table(arrow.concat_tables(tables), data / "file-000.parquet", row_group_size=frames)


def _seconds_to_read(root: Path, episodes: int | None) -> float:
    began = time.process_time()
    cml.read_demonstrations(root, episodes=episodes)
    return time.process_time() - began


def _datasets(results: Results) -> None:
    """List 1,000 episodes with the whole command, and read one of them and all."""
    for version in (2, 3):
        with tempfile.TemporaryDirectory() as folder:
            root = Path(folder)
            _write_dataset(root, version, 1000)
            began = time.perf_counter()
            command = [sys.executable, "-m", "cml_robot", "inspect", folder]
            lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
            listing = time.perf_counter() - began
            _seconds_to_read(root, 0)  # imports
            one, every = _seconds_to_read(root, 500), _seconds_to_read(root, None)
        is_listed = sum(line.startswith("episode ") for line in lines) == 1000
        results.target(
            f"LeRobot v{version}: 1,000 episodes listed in 2 s", f"{listing:.2f} s", is_listed and listing < 2
        )
        results.target(
            f"LeRobot v{version}: one episode read without the others, taken as in a tenth of their time",
            f"{one:.3f} s of CPU for one, {every:.2f} s for all",
            one < every / 10,
        )


def run(results: Results) -> None:
    """Measure reading, and then fitting."""
    _datasets(results)
    _fitting(results)


def _fitting(results: Results) -> None:
    """Fit the base case, ten times the takes, and ten times their length."""
    seconds = 12 if results.quick else 60
    cml.fit_reference(_generated(2, 6)[0])  # imports and compilation
    rows = []
    for count, length in ((10, seconds), (100, seconds), (10, 10 * seconds)):
        takes, truth = _generated(count, length)
        began = time.process_time()
        reference = cml.fit_reference(takes)
        spent = time.process_time() - began
        tracemalloc.start()
        cml.fit_reference(takes)
        peak = tracemalloc.get_traced_memory()[1] + sum(
            take.positions.nbytes + take.times.nbytes for take in takes
        )
        tracemalloc.stop()
        samples = 100 * length
        error = warp(
            resample_evenly(reference.positions, samples), resample_evenly(truth, samples), band=300
        )[0]
        rows.append((count, length, spent, peak / 1e6, error))
    results.table(
        [
            "Takes",
            "Seconds each",
            "CPU s",
            "Memory with the takes (MB)",
            "Distance from the true motion (rad)",
        ],
        [
            [count, length, f"{spent:.2f}", f"{peak:.0f}", f"{error:.3f}"]
            for count, length, spent, peak, error in rows
        ],
    )
    (*_, spent, peak, _), *larger = rows
    results.target("under 5 s and 1 GB", f"{spent:.2f} s and {peak:.0f} MB", spent < 5 and peak < 1000)
    for count, length, more_time, more_memory, _ in larger:
        growth = more_time / spent, more_memory / peak
        name = f"{count} takes of {length} s: linear growth, taken as at most 12 times"
        results.target(
            name, "{:.1f} times the time and {:.1f} times the memory".format(*growth), max(growth) <= 12
        )
