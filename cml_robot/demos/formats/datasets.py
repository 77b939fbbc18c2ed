"""Datasets of numbered episodes. Listing one must stay quick, so nothing here imports SciPy or Numba."""

from __future__ import annotations

from pathlib import Path

from cml_robot.demos.formats.hdf5 import Hdf5Dataset, hdf5_files
from cml_robot.demos.formats.lerobot import LeRobotDataset, lerobot_root


def open_dataset(path: Path) -> LeRobotDataset | Hdf5Dataset | None:
    """The dataset that a folder or a file is; None if it is something else."""
    if path.suffix.lower() == ".parquet" and not path.is_dir():
        return LeRobotDataset(path)
    if root := lerobot_root(path):
        return LeRobotDataset(root)
    files = hdf5_files(path)
    return Hdf5Dataset(path, files) if files else None
