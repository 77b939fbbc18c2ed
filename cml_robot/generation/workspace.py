"""The folder of a dataset, which keeps each layout's outcome until the whole can be written."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from cml_robot.errors import InputError
from cml_robot.generation.outcome import Outcome
from cml_robot.util.durable import discard, make_folder, staged, write_atomically

FORMAT_VERSION = 1
RECORD = "meta/generated.json"
_WORK = ".generating"
_ENTRIES = ("data", "README.md", "meta")  # in the order in which they appear; with the last, it is a dataset


class Workspace:
    """From ``claimed``. Whenever the process is killed, the folder is left so that the same run can go on."""

    def __init__(self, folder: Path, run: Mapping[str, Any]) -> None:
        self._folder = folder
        self._work = folder / _WORK
        self._built = self._work / "dataset"
        self.header: dict[str, Any] = {
            "generated": True,
            "generator": "cml-robot generate",
            "version": FORMAT_VERSION,
            "run": run,
        }

    @property
    def is_finished(self) -> bool:
        return (self._folder / RECORD).is_file()

    def record(self) -> dict[str, Any]:
        """What the finished dataset says of how it was made."""
        return _read_header(self._folder / RECORD)

    def outcomes(self) -> Iterator[Outcome]:
        """Those that are kept, by the number of their layout. A damaged one is passed over, and so made again."""
        for path in sorted(self._work.glob("*.zip")):
            with suppress(InputError):
                yield Outcome.from_bytes(path.read_bytes())

    def outcome(self, layout: int) -> Outcome:
        return Outcome.from_bytes(self._path(layout).read_bytes())

    def keep(self, outcome: Outcome) -> None:
        write_atomically(self._path(outcome.layout), outcome.to_bytes())

    def finish(self, build: Callable[[Path], None]) -> None:
        """Have the dataset built in another folder, then move it into this one."""
        if not self._built.exists():
            with staged(self._built) as scratch:
                build(scratch)
        for name in _ENTRIES:
            if (self._built / name).exists():
                if os.path.lexists(self._folder / name):
                    raise InputError(
                        f"{self._folder / name} is in the way; move it, and run the command again"
                    )
                (self._built / name).rename(self._folder / name)

    def _path(self, layout: int) -> Path:
        return self._work / f"{layout:07d}.zip"

    def _require_ours(self) -> None:
        if self.is_finished:
            self._require_same_run(self._folder / RECORD, "holds a dataset that was generated")
        elif not self._work.is_dir() and self._folder.exists() and any(self._folder.iterdir()):
            raise InputError(
                f"{self._folder}: is not empty, and was not made by this command; name a new folder"
            )

    def _begin(self) -> None:
        header = self._work / "run.json"
        if header.exists() and self._has_episodes():
            self._require_same_run(header, "holds an unfinished dataset that was begun")
        elif not header.exists() or _read_header(header)["run"] != self.header["run"]:
            for path in self._work.glob("*.zip"):
                discard(path)
            write_atomically(header, json.dumps(self.header, indent=1).encode())

    def _has_episodes(self) -> bool:
        return any(outcome.dropped is None for outcome in self.outcomes())

    def _require_same_run(self, header: Path, what: str) -> None:
        then = _read_header(header)["run"]
        differences = [
            "another task" if key == "task" else f"{key} {json.dumps(then.get(key))}, not {json.dumps(value)}"
            for key, value in self.header["run"].items()
            if then.get(key) != value
        ]
        if differences:
            raise InputError(
                f"{self._folder}: {what} with {'; '.join(differences)}. "
                "Give the same task and options, or name a new folder"
            )


@contextmanager
def claimed(folder: Path, run: Mapping[str, Any]) -> Iterator[Workspace]:
    """A folder that is new, empty or of the same run, for this process alone.

    Args:
        run: All that the dataset depends on, as JSON can hold it.
    """
    workspace = Workspace(folder, json.loads(json.dumps(run)))
    workspace._require_ours()
    work = folder / _WORK
    if workspace.is_finished and not work.exists():
        yield workspace
        return
    make_folder(work)
    lock = FileLock(str(work / "lock"))
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise InputError(f"{folder}: another `cml-robot generate` is writing there") from None
    try:
        workspace._require_ours()  # another process may have finished meanwhile
        if not workspace.is_finished:
            workspace._begin()
        yield workspace
        if workspace.is_finished or not workspace._has_episodes():
            discard(work)
    finally:
        lock.release()


def _read_header(path: Path) -> dict[str, Any]:
    try:
        header = json.loads(path.read_bytes())
        is_newer = header["version"] > FORMAT_VERSION
        header["run"] = dict(header["run"])
    except (ValueError, LookupError, TypeError):
        raise InputError(
            f"{path}: is damaged, or was not written by this command; name a new folder"
        ) from None
    if is_newer:
        raise InputError(f"{path}: was written by a newer release; upgrade cml_robot")
    return header
