"""The files that `cml-robot plan` leaves in its output folder."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from cml_robot.errors import InputError
from cml_robot.util.durable import write_atomically

TRAJECTORY = "trajectory.json"
PLAN = "certified.plan"
REPORT = "report.json"
PAGE = "report.html"
# Not "trajectory.csv", which may well be a user's own recording, and would be removed with the rest.
TABLE = "certified.csv"
BAG = "certified_bag"
_BAG_FILES = ("metadata.yaml", f"{BAG}.db3")


@contextmanager
def writing(out: Path) -> Iterator[None]:
    """Turn a failure to write into an error for the user."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{error.filename or out}: cannot be written: {error.strerror}") from None


def clear_outputs(out: Path) -> None:
    with writing(out):
        for name in (TRAJECTORY, PLAN, TABLE, REPORT, PAGE):
            (out / name).unlink(missing_ok=True)
        if (out / BAG).is_dir():
            for name in _BAG_FILES:
                (out / BAG / name).unlink(missing_ok=True)
            with suppress(OSError):  # whatever else lies in it is the user's
                (out / BAG).rmdir()


def write_json(path: Path, content: Any) -> None:
    """Write the file whole or not at all."""
    text = json.dumps(content, indent=1, allow_nan=False) + "\n"
    write_atomically(path, text.encode())
