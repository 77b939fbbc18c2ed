"""A ROS workspace with this package built in it."""

import shutil
import subprocess
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]


def colcon_build(folder):
    """Call it once the fixture ``start`` has compiled the checkout's kernels."""
    ignored = shutil.ignore_patterns(".*", "build", "install", "log", "out", "*.egg-info")
    shutil.copytree(CHECKOUT, folder / "src/cml_robot", ignore=ignored)
    subprocess.run(["colcon", "build"], cwd=folder, check=True, capture_output=True)
    # On a busy machine, the installed nodes would take minutes to compile those again.
    (installed,) = folder.glob("install/cml_robot/**/*-packages/cml_robot")
    source = folder / "src/cml_robot/cml_robot"
    for path in (*source.rglob("*_kernels.py"), *source.rglob("*.nb[ic]")):
        target = installed / path.relative_to(source)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(path, target)
