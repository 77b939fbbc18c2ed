"""HDF5 datasets: one file of groups ``data/demo_N``, or a file ``episode_N.hdf5`` for each episode."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cml_robot.demos.formats.episode import Episode
from cml_robot.demos.formats.hdf5_layouts import ALOHA_RATE, is_aloha, read_episode, sample_count
from cml_robot.demos.formats.kinds import refuse_by_content
from cml_robot.demos.formats.request import Request
from cml_robot.demos.limits import check_counts
from cml_robot.demos.selection import chosen_episodes
from cml_robot.demos.table import Table
from cml_robot.errors import InputError
from cml_robot.util.extras import import_extra

_SUFFIXES = (".hdf5", ".h5", ".hdf")
_DEMO = re.compile(r"demo_([0-9]{1,9})")
_EPISODE = re.compile(r"episode_?([0-9]{1,9})")


def hdf5_files(path: Path) -> list[Path]:
    """The file itself if it is HDF5, or the episodes in a folder."""
    if not path.is_dir():
        return [path] if path.suffix.lower() in _SUFFIXES else []
    files = sorted(file for file in path.glob("episode*") if file.suffix.lower() in _SUFFIXES)
    return [file for file in files if _EPISODE.fullmatch(file.stem)]


class Hdf5Dataset:
    """The episodes in ``files``, which ``path`` is or holds."""

    def __init__(self, path: Path, files: list[Path]) -> None:
        self.path = path
        self._files = {int(match[1]) if (match := _EPISODE.fullmatch(f.stem)) else 0: f for f in files}
        if len(self._files) < len(files):
            raise InputError(f"{path}: two of its files have the same episode number; name the files")

    def episodes(self) -> list[Episode]:
        """All of them, from the shapes of their arrays."""
        return [Episode(number, sample_count(group), rate) for number, _, group, rate in self._groups(None)]

    def tables(self, request: Request) -> list[Table]:
        """One for each chosen episode. Images and the other episodes are not read."""
        tables = []
        samples = 0
        for _, label, group, rate in self._groups(request):
            with _damage_named(self.path):
                tables.append(read_episode(label, group, rate, request))
            samples += len(tables[-1].values)
            check_counts(self.path, samples)
        return tables

    def _groups(self, request: Request | None) -> Iterator[tuple[int, str, Any, float | None]]:
        """The number, label, open group and rate of each chosen episode, or without a request of all."""

        def choose(present: Any) -> list[int]:
            return (
                chosen_episodes(self.path, present, request.options.episodes) if request else sorted(present)
            )

        if not self.path.is_dir():
            with _opened(self.path) as file:
                data = file.get("data")
                if hasattr(data, "keys") and (not len(data) or any(map(_DEMO.fullmatch, data))):
                    demos = {int(match[1]): name for name in data if (match := _DEMO.fullmatch(name))}
                    rate = _simulated_rate(data)
                    for number in choose(demos):
                        yield number, f"{self.path}, episode {number}", data[demos[number]], rate
                    return
        for number in choose(self._files):
            with _opened(self._files[number]) as file:
                yield number, str(self._files[number]), file, ALOHA_RATE if is_aloha(file) else None


def _simulated_rate(data: Any) -> float | None:
    """From ``env_args``: robosuite's control frequency, or Isaac Lab's time step and decimation."""
    try:
        arguments = json.loads(data.attrs["env_args"])
        if "sim_args" in arguments:
            rate = 1 / (arguments["sim_args"]["dt"] * arguments["sim_args"]["decimation"])
        else:
            rate = float(arguments["env_kwargs"]["control_freq"])
    except (
        KeyError,
        TypeError,
        ValueError,
        ArithmeticError,
        RecursionError,
    ):  # the option 'rate' is then asked for
        return None
    return rate if 0 < rate < math.inf else None


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    h5py = import_extra("h5py", "hdf5", f"reading {path}")
    refuse_by_content(path)
    with _damage_named(path), h5py.File(path, "r") as file:
        yield file


@contextmanager
def _damage_named(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (OSError, KeyError, RuntimeError, ValueError, TypeError) as error:  # as h5py maps HDF5's errors
        raise InputError(f"{path}: is not a complete HDF5 file: {error!s:.200}") from None
