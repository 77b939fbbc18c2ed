"""Draws the manual's pictures again, apart from the benchmarks' plots. It needs Graphviz and Chromium on the path."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import animation

TOOLS = Path(__file__).parent
IMAGES = TOOLS.parent / "images"
TASKS = TOOLS.parents[1] / "sim/tasks"


def cml_robot(*arguments: object, folder: Path) -> None:
    subprocess.run([sys.executable, "-m", "cml_robot", *map(str, arguments)], cwd=folder, check=True)


def screenshot(page: Path, picture: Path, profile: Path) -> None:
    quiet = [
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
    ]
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
    view = ["--headless", "--disable-gpu", "--disable-quic", "--hide-scrollbars", "--window-size=1200,1020"]
    files = [f"--user-data-dir={profile}", f"--screenshot={picture}", page.as_uri()]
    subprocess.run(["chromium", *quiet, *as_root, *view, *files], check=True, capture_output=True)


if __name__ == "__main__":
    for graph in TOOLS.glob("*.dot"):
        subprocess.run(["dot", "-Tsvg", graph, "-o", IMAGES / f"{graph.stem}.svg"], check=True)
    cml_robot("inspect", "letter/*.csv", "--robot", "panda", "--out", IMAGES / "inspect.png", folder=TASKS)
    with tempfile.TemporaryDirectory() as scratch:
        cml_robot("plan", "pick.yaml", "--out", scratch, "--simulate", folder=TASKS)
        screenshot(Path(scratch, "report.html"), IMAGES / "report.png", Path(scratch, "profile"))
    animation.draw(IMAGES / "pick.gif")
