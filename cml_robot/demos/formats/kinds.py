"""Naming a file that cannot be read for what it is."""

from __future__ import annotations

import mimetypes
import re
from pathlib import Path

from cml_robot.errors import InputError

_READABLE = "Takes are read from bags, LeRobot datasets, HDF5, CSV, .xlsx, .npy, .npz and .mat files"
_UNPACK = "unpack it first"
_PICKLE = "which is never opened because it can run code; save its arrays as .npz or CSV"
_AS_XLSX = "save it as .xlsx or CSV"
# How a file begins, what it then is, and the suffixes under which that is read.
_SIGNATURES: tuple[tuple[bytes, str, tuple[str, ...]], ...] = (
    (rb"version https://git-lfs", "a Git LFS pointer, not the data; fetch that with: git lfs pull", ()),
    (rb"PAR1\x15", "a Parquet file", (".parquet",)),
    (rb"\x89HDF", "an HDF5 file", (".hdf5", ".h5", ".hdf")),
    (rb"\x89MCAP", "an MCAP bag", (".mcap",)),
    (rb"#ROSBAG", "a ROS 1 bag", (".bag",)),
    (rb"SQLite format 3", "an SQLite database, as a ROS 2 bag is", (".db3",)),
    (rb"\x93NUMPY", "a NumPy array", (".npy",)),
    (rb"MATLAB \d\.\d MAT-file", "a MATLAB file", (".mat",)),
    (
        rb"\x28\xb5\x2f\xfd",
        "compressed with zstd. Unless it is a bag, unpack it",
        (".mcap.zstd", ".db3.zstd"),
    ),
    (rb"PK\x03\x04.{26}[^/]*/data\.pkl", f"a PyTorch file, {_PICKLE}", ()),
    (rb"PK\x03\x04.{26}mimetypeapplication/vnd\.oasis", f"an OpenDocument file; {_AS_XLSX}", ()),
    (
        rb"PK\x03\x04",
        "a ZIP archive. Unless it is a workbook or NumPy's, unpack it",
        (".xlsx", ".xlsm", ".npz"),
    ),
    (rb"\xd0\xcf\x11\xe0", f"an old or password-protected Office file; {_AS_XLSX}, with no password", ()),
    (rb"\x80[\x02-\x05]", f"a Python pickle, {_PICKLE}", ()),
    (
        rb"\x1f\x8b|BZh\d|\xfd7zXZ|7z\xbc\xaf|Rar!|.{257}ustar( +)?\x00",
        f"a compressed file or an archive; {_UNPACK}",
        (),
    ),
    (rb"ARROW1\x00", "an Arrow or Feather file; save it as Parquet", ()),
    (rb"RRF\d", f"a Rerun recording. {_READABLE}", ()),
    (rb"\x89PNG|\xff\xd8\xff|GIF8[79]a", f"an image. {_READABLE}", ()),
    (rb"\x00.{3}ftyp|\x1a\x45\xdf\xa3", f"a video. {_READABLE}", ()),
    (rb"%PDF", f"a PDF document. {_READABLE}", ()),
    (rb"\s*<(?i:!doctype html|html)", "a web page, as a failed download leaves", ()),
    (rb"\s*<(\?xml|robot\b)", f"XML, as a robot's description is. {_READABLE}", ()),
    (rb'\s*(\[\s*)?\{\s*"|\s*\[\s*\[', f"JSON. {_READABLE}", ()),
    (rb"header:\s+(seq|stamp):", "a topic echoed as YAML; save it with: ros2 topic echo --csv", ()),
)
_ZSTD_BAGS = (".mcap.zst", ".db3.zst")


def refuse_by_content(path: Path) -> None:
    """Refuse a file whose first bytes show a format that is not read, or not under this name."""
    if not path.is_file():  # a pipe can be read only once
        return
    with path.open("rb") as file:
        head = file.read(512)
    for signature, kind, suffixes in _SIGNATURES:
        if re.match(signature, head, re.DOTALL):
            if suffixes and path.name.lower().endswith((*suffixes, *_ZSTD_BAGS)):
                return
            rename = f"; to be read, its name must end in {' or '.join(suffixes)}" if suffixes else ""
            raise InputError(f"{path}: is {kind}{rename}")


def refuse_by_name(path: Path) -> None:
    """Refuse a file that would be tried as a table of text, if its name says that it is something else."""
    media = mimetypes.guess_type(path.name)[0] or ""
    if media.startswith(("image/", "video/", "audio/", "model/")):
        raise InputError(f"{path}: is named as a file of the type {media}. {_READABLE}")
    if ".tfrecord" in path.name:
        raise InputError(
            f"{path}: is a TFRecord file, as RLDS datasets have; convert the dataset to LeRobot's format"
        )
    if path.suffix.lower() in (".yaml", ".yml"):
        raise InputError(f"{path}: is YAML, as a task or a scene is. {_READABLE}")
