"""The whole process of ``cml-robot generate`` on a pick-and-place job: time, memory, and LeRobot's own loader."""

from __future__ import annotations

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

import cml_robot as cml
from benchmarks.results import MissingInput, Results

EPISODES = 200
SECONDS = 300
GIGABYTES = 2
_QUICK_EPISODES = 10
_START_UP = 15  # s that a quick run is allowed on top of its share
_WORKERS = 2
_LOADER = """
import sys
import lerobot
from lerobot.datasets.lerobot_dataset import LeRobotDataset
dataset = LeRobotDataset("local/generated", root=sys.argv[1])
last = dataset[len(dataset) - 1]
print(lerobot.__version__, int(last["episode_index"]) + 1, len(dataset))
"""


def run(results: Results) -> None:
    """Generate from the first job that lies beside the data folder."""
    task = results.data("../jobs/moved-00.yaml")
    episodes = _QUICK_EPISODES if results.quick else EPISODES
    cml.plan(cml.read_task(task))  # compilation, once on each machine, does not count
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "dataset")
        elapsed, cpu, peak = _generate(task, out, episodes)
        record = json.loads((out / "meta/generated.json").read_text())
        frames = json.loads((out / "meta/info.json").read_text())["total_frames"]
        size = sum(path.stat().st_size for path in out.rglob("*") if path.is_file())
        figures = {
            "Episodes": len(record["episodes"]),
            "Layouts dropped": len(record["dropped"]),
            "Frames": frames,
            "Elapsed (s)": f"{elapsed:.0f}",
            "CPU (s)": f"{cpu:.0f}",
            "Memory of all processes (GB)": f"{peak / 1e9:.2f}",
            "Dataset (MB)": f"{size / 1e6:.1f}",
        }
        results.table(list(figures), [list(figures.values())])
        allowed = SECONDS * episodes / EPISODES + _START_UP * results.quick
        name = f"{episodes} episodes in {allowed:.0f} s with {_WORKERS} workers"
        results.target(name, f"{elapsed:.0f} s", elapsed <= allowed)
        results.target(f"at most {GIGABYTES} GB", f"{peak / 1e9:.2f} GB", peak <= GIGABYTES * 1e9)
        _open_with_lerobot(results, out, episodes, frames)


def _generate(task: Path, out: Path, episodes: int) -> tuple[float, float, int]:
    """Elapsed and CPU time in s, and the most bytes that the command and its workers held at once."""
    options = ["--out", str(out), "--episodes", str(episodes), "--workers", str(_WORKERS)]
    used_before = _children_seconds()
    began = time.perf_counter()
    peak = 0
    with subprocess.Popen([sys.executable, "-m", "cml_robot", "generate", str(task), *options]) as command:
        process = psutil.Process(command.pid)
        while command.poll() is None:
            with suppress(psutil.Error):  # one of them has just ended
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(each.memory_info().rss for each in family))
            time.sleep(0.2)
    if command.returncode:
        raise MissingInput(f"the command ended with status {command.returncode}")
    return time.perf_counter() - began, _children_seconds() - used_before, peak


def _open_with_lerobot(results: Results, out: Path, episodes: int, frames: int) -> None:
    python = results.options.get("lerobot")
    if python is None:
        raise MissingInput("LeRobot's loader; name an interpreter that has it with --lerobot")
    offline = {**os.environ, "HF_HUB_OFFLINE": "1", "HF_HOME": str(out.with_name("cache"))}
    ended = subprocess.run([python, "-c", _LOADER, str(out)], env=offline, capture_output=True, text=True)
    name = "LeRobot's own loader opens the dataset"
    if ended.returncode:
        results.target(name, ended.stderr.strip()[-300:], False)
        return
    version, *counts = ended.stdout.split()[-3:]
    measured = f"LeRobot {version} found {counts[0]} episodes and {counts[1]} frames"
    results.target(name, measured, counts == [str(episodes), str(frames)])


def _children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
