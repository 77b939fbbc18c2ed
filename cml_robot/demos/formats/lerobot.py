"""LeRobot datasets. Version 2 has a Parquet file for each episode, and version 3 has many episodes in each."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from cml_robot.demos.formats import parquet
from cml_robot.demos.formats.episode import Episode
from cml_robot.demos.formats.lerobot_meta import INFO, Entry, Metadata
from cml_robot.demos.formats.request import Request
from cml_robot.demos.limits import check_counts
from cml_robot.demos.selection import chosen_episodes
from cml_robot.demos.servos import JOINTS
from cml_robot.demos.table import POSE, ObjectsAt, Table
from cml_robot.errors import InputError
from cml_robot.util.arrays import Array
from cml_robot.util.fields import located

_STATES = ("observation.state", "state")
_TIME = "timestamp"
_OBJECTS = "observation.environment_state"
_V2_FILE = re.compile(r"episode_(\d+)")
_V3_FILE = re.compile(r"chunk-(\d+)/file-(\d+)")


def lerobot_root(path: Path) -> Path | None:
    """The dataset that this folder is, or whose ``data`` folder it is."""
    if (path / INFO).is_file():
        return path
    return path.absolute().parent if _is_data_folder(path.absolute()) else None


def _is_data_folder(folder: Path) -> bool:
    return folder.name == "data" and (folder.parent / INFO).is_file()


class LeRobotDataset:
    """A dataset's folder, or one Parquet file, which takes its names and rate from the dataset that it lies in."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._is_whole = path.is_dir()
        around = (folder.parent for folder in list(path.absolute().parents)[:2] if _is_data_folder(folder))
        self._metadata = Metadata(path if self._is_whole else next(around, None))
        self._holders: dict[int, list[Path]] = {}  # known only if the files had to be searched

    def episodes(self) -> list[Episode]:
        """All of them, from the metadata where it lists them."""
        entries = sorted(self._entries.items())
        return [Episode(number, entry.samples, self._metadata.rate, entry.task) for number, entry in entries]

    def tables(self, request: Request) -> list[Table]:
        """One for each chosen episode. Only the files and row groups that hold them are read."""
        numbers = chosen_episodes(self.path, self._entries, request.options.episodes)
        check_counts(self.path, sum(self._entries[number].samples for number in numbers))
        by_file: dict[Path, set[int]] = {}
        for number in numbers:
            by_file.setdefault(self._file_of(number), set()).add(number)
        features = self._features(next(iter(by_file)), request.options.feature)
        found: dict[int, dict[str, Array]] = {}
        for file, held in by_file.items():
            found |= parquet.read_episodes(file, [*features, _TIME, _OBJECTS], held)
            for number in sorted(held - set(found)):
                raise InputError(f"{file}: lacks episode {number}, which the dataset's metadata places there")
        first, *others = (self._table(number, features, found[number], request) for number in numbers)
        tasks = {self._entries[number].task for number in numbers}
        if len(tasks) > 1:
            note = (
                f"the episodes show {len(tasks)} different tasks; the option 'episodes' chooses those of one"
            )
            first = replace(first, notes=(*first.notes, note))
        return [first, *others]

    @cached_property
    def _files(self) -> list[Path]:
        files = sorted((self.path / "data").rglob("*.parquet")) if self._is_whole else [self.path]
        if not files:
            raise InputError(f"{self.path}: is a LeRobot dataset whose folder 'data' holds no Parquet files")
        return files

    @cached_property
    def _entries(self) -> dict[int, Entry]:
        entries = self._metadata.entries() if self._is_whole else {}
        return entries or self._search_files()

    def _search_files(self) -> dict[int, Entry]:
        entries = {}
        for file in self._files:
            for number, samples in parquet.episode_lengths(file).items():
                entries[number] = Entry(samples)
                self._holders.setdefault(number, []).append(file)
        return entries

    @cached_property
    def _files_by_name(self) -> dict[tuple[int, ...], Path]:
        """By episode, or by chunk and file. The metadata's own template is not followed: it could lead anywhere."""
        matches = (
            (_V2_FILE.fullmatch(file.stem) or _V3_FILE.fullmatch(f"{file.parent.name}/{file.stem}"), file)
            for file in self._files
        )
        return {tuple(map(int, match.groups())): file for match, file in matches if match}

    def _file_of(self, number: int) -> Path:
        if not self._holders:
            named = self._files_by_name.get(self._entries[number].place or (number,))
            if named:
                return named
            self._search_files()
        holders = self._holders.get(number, [])
        if not holders:
            raise InputError(
                f"{self.path}: lists episode {number}, but no file under 'data' holds it; the download may be "
                "incomplete. The option 'episodes' chooses others"
            )
        if len(holders) > 1:
            raise InputError(
                f"{holders[0]} and {holders[1]} both hold episode {number}; name one of the files"
            )
        return holders[0]

    def _features(self, file: Path, wanted: Sequence[str] | None) -> list[str]:
        """The columns of the file that hold the motion."""
        with parquet.opened(file) as content:
            is_list = parquet.numeric_columns(content)
        states = [name for name in _STATES if name in is_list]
        is_flat = not any(is_list.values())  # a plain table, with a column for each joint
        features = list(wanted or states[:1] or (is_list if is_flat else ()))
        if not features or not set(features) <= set(is_list):
            lacking = next((name for name in features if name not in is_list), _STATES[0])
            raise InputError(
                f"{file}: has no {lacking}; set the option 'feature' to one or more of {', '.join(is_list):.400}"
            )
        return [name for name in features if name not in (_TIME, parquet.EPISODE)]

    def _table(self, number: int, features: list[str], columns: dict[str, Array], request: Request) -> Table:
        label = f"{self.path}, episode {number}"
        names: list[str] = []
        notes: list[str] = []
        for feature in features:
            if feature not in columns:
                raise InputError(f"{label}: has no {feature}, which the other episodes have")
            width = columns[feature].shape[1]
            own = self._metadata.names(feature)
            if len(own) > 1 and len(own) != width:
                raise InputError(f"{label}: {feature} has {width} values, but {INFO} gives {len(own)} names")
            if len(own) != width:
                own = [feature] if width == 1 else [""] * width
            names += own
        if "" in names and not request.options.columns:
            if tuple(request.joints) == JOINTS and names == [""] * (len(JOINTS) + 1):
                names = [*JOINTS, "gripper"]
            # A state may just as well be a tool's pose.
            notes.append(f"nothing names the values of {features[0]}, so they are taken for joints in order")
        blocks = [columns[feature] for feature in features]
        if _TIME in columns:
            # Outside a dataset nothing says that the stamps are seconds.
            names.insert(0, "time (s)" if self._metadata.rate else "time")
            blocks.insert(0, columns[_TIME][:, :1])
        values = np.hstack(blocks or [np.zeros((0, 0))])
        if len(values) != self._entries[number].samples:
            notes.append(
                f"it has {len(values)} samples, and the metadata says {self._entries[number].samples}"
            )
        return Table(
            label,
            tuple(names),
            values,
            rate=self._metadata.rate,
            notes=tuple(notes),
            is_episode=True,
            objects=self._objects(label, columns, request),
        )

    def _objects(self, label: str, columns: dict[str, Array], request: Request) -> ObjectsAt | None:
        """Where the first frame has them, if its values are named NAME.x to NAME.qw, as `cml-robot generate` does."""
        from cml_robot.scene.objects import SceneObject  # slow to import, and not needed for a list

        names = self._metadata.names(_OBJECTS)
        poses = columns.get(_OBJECTS)
        if (
            poses is None
            or poses.shape[1] != len(names)
            or not request.joints
            or request.options.object_poses == "none"
        ):
            return None
        first = dict(zip(names, poses[0].tolist()))
        objects = []
        for name in (name.removesuffix(".qw") for name in names if name.endswith(".qw")):
            row = [first.get(f"{name}.{part}", np.nan) for part in POSE]
            with located(f"{label}: object '{name}'"):
                objects.append(SceneObject(name, row[:3], row[3:]))
        return lambda time: (objects, ())
