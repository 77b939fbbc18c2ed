"""The store. Everything about a skill is in one folder, and each take and prior is a file of its own::

    skills/<skill>/skill.json                       format version, robot, joint names
    skills/<skill>/tasks/000001/task.json           format version, scene
    skills/<skill>/tasks/000001/takes/000001.npz    Demonstration.to_bytes()
    skills/<skill>/tasks/000001/open                present while the task still accepts takes
    skills/<skill>/tasks/000002.removed             empty; keeps the number from being reused (takes too)
    skills/<skill>/priors/000001.npz                Prior.to_bytes(); the highest number is the current one
    skills/<skill>/outdated                         present if takes were removed since the prior began
    skills/<skill>/priors/000001.outdated           the same for a version that a fresh one has replaced
    skills/<skill>/tasks/000001/delivered           present once a learner node holds the task
    received/<skill>/prior.npz                      the last prior from a learner node
    locks/<skill>.lock

Writers of a skill take turns by its lock. Readers take none, since entries appear whole by a rename.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from cml_robot.demos.demonstration import Demonstration
from cml_robot.errors import CmlError, InputError
from cml_robot.scene.mappings import scene_from_dict, scene_to_dict
from cml_robot.scene.scene import Scene
from cml_robot.util.assets import data_home
from cml_robot.util.durable import discard, make_folder, retire, staged, write_file

if TYPE_CHECKING:
    from cml_robot.skills.prior import Prior

_FORMAT = 1
_SKILL_NAME = re.compile(r"\w([\w .-]{0,58}\w)?")
_LOCK_SECONDS = 60
_Value = TypeVar("_Value")


@dataclass(frozen=True)
class StoredTask:
    """One task of a skill. Its contents are read when asked for, so that listing tasks stays cheap."""

    number: int
    folder: Path

    @property
    def demonstrations(self) -> list[Demonstration]:
        return list(self.takes.values())

    @property
    def takes(self) -> dict[int, Demonstration]:
        """The demonstrations by take number, oldest first."""
        return {number: self.take(number) for number in self.take_numbers}

    @property
    def take_numbers(self) -> list[int]:
        return list(_numbered(self.folder / "takes"))

    def take(self, number: int) -> Demonstration:
        return _read(self.folder / "takes" / f"{number:06d}.npz", Demonstration.from_bytes)

    @property
    def finished(self) -> bool:
        """False while `Store.add_take` still appends to this task."""
        return not (self.folder / "open").exists()

    @property
    def delivered(self) -> bool:
        """Whether a learner node has confirmed that it holds this task."""
        return (self.folder / "delivered").exists()

    @property
    def scene(self) -> Scene | None:
        path = self.folder / "task.json"
        scene = _read_record(path, "scene")["scene"]
        return None if scene is None else scene_from_dict(scene, str(path))


class Store:
    """Skills with their tasks and priors, under ``root`` (default: `data_home`).

    What a method has stored is on disk when it returns. Any number of processes may share a store.
    """

    def __init__(self, root: str | Path | None = None) -> None:
        self.root = data_home() if root is None else Path(root).expanduser().absolute()

    def skills(self) -> list[str]:
        """Return the names of the stored skills, in order."""
        records = (self.root / "skills").glob("*/skill.json")
        return sorted(path.parent.name for path in records if _SKILL_NAME.fullmatch(path.parent.name))

    def robot(self, skill: str) -> str | None:
        """Return the robot that the skill was stored for, as `Robot.load` takes it, if one was named."""
        record = self._skill_record(skill)
        return record["robot"] if record else None

    def add_task(
        self,
        skill: str,
        demonstrations: Iterable[Demonstration],
        scene: Scene | None = None,
        *,
        robot: str | None = None,
    ) -> int:
        """Store one task, whole or not at all, and return its number.

        ``robot`` is a profile's name or a file, as for `Robot.load`. A skill keeps the first robot and
        joints that it is given, and refuses others.
        """
        takes = list(demonstrations)
        if not takes:
            raise InputError(f"Skill {skill!r}: a task to store needs at least one demonstration.")
        record = _task_record(scene)
        with self._writing(skill, [take.joint_names for take in takes], robot) as folder:
            number = _next_number(folder / "tasks")
            with staged(folder / "tasks" / f"{number:06d}") as task:
                write_file(task / "task.json", record)
                for index, take in enumerate(takes, start=1):
                    write_file(task / "takes" / f"{index:06d}.npz", take.to_bytes())
        return number

    def add_take(
        self, skill: str, demonstration: Demonstration, *, robot: str | None = None
    ) -> tuple[int, int]:
        """Append a take to the skill's open task, opening one if need be. Return (task, take) numbers."""
        data = demonstration.to_bytes()
        with self._writing(skill, [demonstration.joint_names], robot) as folder:
            task = self.open_task(skill)
            if task is None:
                number = _next_number(folder / "tasks")
                with staged(folder / "tasks" / f"{number:06d}") as path:
                    write_file(path / "task.json", _task_record(None))
                    write_file(path / "open", b"")
                    write_file(path / "takes" / "000001.npz", data)
                return number, 1
            take = _next_number(task.folder / "takes")
            with staged(task.folder / "takes" / f"{take:06d}.npz") as path:
                write_file(path, data)
            return task.number, take

    def open_task(self, skill: str) -> StoredTask | None:
        """Return the task that `add_take` appends to, if there is one."""
        return next((task for task in reversed(self.tasks(skill)) if not task.finished), None)

    def finish_task(self, skill: str, scene: Scene | None = None) -> int | None:
        """Close the open task, with the scene it was shown in. Return its number, or None if none is open."""
        if not self._skill_record(skill):
            return None
        with self._locked(skill):
            task = self.open_task(skill)
            if task is None:
                return None
            with staged(task.folder / "task.json") as path:
                write_file(path, _task_record(scene))
            discard(task.folder / "open")
            return task.number

    def mark_delivered(self, skill: str, task: int) -> None:
        """See `StoredTask.delivered`."""
        with self._locked(skill):
            write_file(self._task_folder(skill, task) / "delivered", b"")

    def keep_received_prior(self, skill: str, prior: Prior) -> None:
        """Keep the last prior that a learner node sent, apart from this store's own versions."""
        with self._locked(skill), staged(self.root / "received" / skill / "prior.npz") as path:
            write_file(path, prior.to_bytes())

    def received_prior(self, skill: str) -> Prior | None:
        """Return what `keep_received_prior` was last given, if anything."""
        path = self.root / "received" / self._folder(skill).name / "prior.npz"
        return _read_prior(path) if path.exists() else None

    def remove_take(self, skill: str, task: int, take: int) -> None:
        """Delete a take. A task goes with its last take. Neither number is used again."""
        with self._locked(skill):
            folder = self._task_folder(skill, task)
            takes = _numbered(folder / "takes")
            path = _pick(takes, take, f"Task {task} of {skill!r} has no take")
            if StoredTask(task, folder).finished:  # no prior learns from an open task
                self._outdate(skill)
            retire(path if len(takes) > 1 else folder)

    def remove_task(self, skill: str, task: int) -> None:
        """Delete a task with all its takes. Its number is not used again."""
        with self._locked(skill):
            folder = self._task_folder(skill, task)
            if StoredTask(task, folder).finished:
                self._outdate(skill)
            retire(folder)

    def prior_is_outdated(self, skill: str, version: int | None = None) -> bool:
        """Whether the current prior, or that version, may rest on takes that have been removed since."""
        if (self._folder(skill) / "outdated").exists():
            return True
        return version is not None and self._outdated_marker(skill, version).exists()

    def mark_outdated(self, skill: str) -> None:
        """See `prior_is_outdated`. It holds until a ``fresh`` prior is saved."""
        with self._locked(skill):
            self._outdate(skill)

    @contextmanager
    def new_skill(self, skill: str) -> Iterator[Store]:
        """Yield a store in which to build a skill, which then appears in this one whole or not at all."""
        with self._locked(skill) as folder:
            if folder.exists():
                raise InputError(f"There is already a skill {skill!r}; choose another name.")
            draft = Store(self.root / "drafts" / skill)
            make_folder(draft.root)
            discard(draft.root)  # what a killed import left
            try:
                yield draft
                with staged(self.root / "skills" / skill, f".{skill}.incoming") as path:
                    draft._folder(skill).rename(path)
            finally:
                discard(draft.root)

    def _outdate(self, skill: str) -> None:
        if self.prior_versions(skill):
            write_file(self._folder(skill) / "outdated", b"")

    def _outdated_marker(self, skill: str, version: int) -> Path:
        return self._folder(skill) / "priors" / f"{version:06d}.outdated"

    def tasks(self, skill: str) -> list[StoredTask]:
        """Return the skill's tasks, oldest first; none for an unknown skill."""
        return [StoredTask(number, path) for number, path in self._entries(skill, "tasks").items()]

    def save_prior(self, skill: str, prior: Prior, *, robot: str | None = None, fresh: bool = False) -> int:
        """Store a prior as the skill's current one, and return its version. Earlier versions stay.

        ``fresh`` says that it was learned from the stored tasks alone, and so is not outdated.
        """
        data = prior.to_bytes()
        with self._writing(skill, [prior.joint_names], robot) as folder:
            if fresh and self.prior_is_outdated(skill):
                for earlier in self.prior_versions(skill):
                    write_file(self._outdated_marker(skill, earlier), b"")
            version = _next_number(folder / "priors")
            with staged(folder / "priors" / f"{version:06d}.npz") as path:
                write_file(path, data)
            if fresh:
                discard(folder / "outdated")
        return version

    def load_prior(self, skill: str, version: int | None = None) -> Prior | None:
        """Return a version of the skill's prior: by default the current one, if it has one."""
        if version is None:
            version = self.current_version(skill)
        return None if version is None else self._prior(skill, version)

    def current_version(self, skill: str) -> int | None:
        """Return the version of the current prior, if there is one."""
        return max(self.prior_versions(skill), default=None)

    def prior_versions(self, skill: str) -> list[int]:
        """Return the versions, oldest first. The last is the current one."""
        return list(self._entries(skill, "priors"))

    def restore_prior(self, skill: str, version: int) -> int:
        """Make an earlier prior current by storing it again, and return its new version."""
        prior = self._prior(skill, version)
        if self.prior_is_outdated(skill, version):
            self.mark_outdated(skill)
        return self.save_prior(skill, prior)

    def _prior(self, skill: str, version: int) -> Prior:
        versions = self._entries(skill, "priors")
        if version not in versions:
            known = ", ".join(map(str, versions)) or "none"
            raise InputError(f"Skill {skill!r} has no prior of version {version}; it has {known}.")
        return _read_prior(versions[version])

    def _folder(self, skill: str) -> Path:
        if not isinstance(skill, str) or not _SKILL_NAME.fullmatch(skill):
            raise InputError(
                f"{skill!r} cannot name a skill. Use up to 60 letters, digits and '_', "
                "with spaces, '.' or '-' only between them."
            )
        return self.root / "skills" / skill

    def _task_folder(self, skill: str, task: int) -> Path:
        return _pick(self._entries(skill, "tasks"), task, f"Skill {skill!r} has no task")

    def _skill_record(self, skill: str) -> dict[str, Any] | None:
        path = self._folder(skill) / "skill.json"
        return _read_record(path, "robot", "joint_names") if path.exists() else None

    def _entries(self, skill: str, kind: str) -> dict[int, Path]:
        return _numbered(self._folder(skill) / kind) if self._skill_record(skill) else {}

    @contextmanager
    def _writing(self, skill: str, joint_lists: Sequence[Sequence[str]], robot: str | None) -> Iterator[Path]:
        """Lock the skill, create it if need be, check that it is this robot's, and yield its folder."""
        if robot is not None and Path(robot).is_file():
            robot = str(Path(robot).resolve())
        with self._locked(skill) as folder:
            self._claim(skill, joint_lists, robot)
            yield folder

    @contextmanager
    def _locked(self, skill: str) -> Iterator[Path]:
        from filelock import FileLock, Timeout  # slow to import, and only writers need it

        folder = self._folder(skill)
        try:
            make_folder(self.root / "locks")
            with FileLock(str(self.root / "locks" / f"{skill}.lock"), timeout=_LOCK_SECONDS):
                yield folder
        except Timeout as error:
            raise CmlError(f"Another process has been writing {folder} for {_LOCK_SECONDS} s.") from error
        except OSError as error:
            raise CmlError(f"Cannot write to the store at {self.root}: {error.strerror or error}.") from error

    def _claim(self, skill: str, joint_lists: Sequence[Sequence[str]], robot: str | None) -> None:
        known = self._skill_record(skill)
        joints = known["joint_names"] if known else list(joint_lists[0])
        for names in joint_lists:
            if sorted(names) != sorted(joints):
                raise InputError(
                    f"Skill {skill!r} moves the joints {', '.join(joints)}, not {', '.join(names)}."
                )
        if known and robot is not None and known["robot"] not in (None, robot):
            raise InputError(f"Skill {skill!r} belongs to the robot {known['robot']}, not {robot}.")
        if not known or (robot is not None and known["robot"] is None):
            with staged(self._folder(skill) / "skill.json") as path:
                write_file(path, _record(robot=robot, joint_names=joints))


def _numbered(folder: Path) -> dict[int, Path]:
    try:
        paths = list(folder.iterdir()) if folder.is_dir() else []
    except OSError as error:
        raise InputError(f"Cannot read {folder}: {error.strerror}.") from error
    found = [path for path in paths if re.fullmatch(r"[0-9]{6,}(\.npz)?", path.name)]
    return dict(sorted((int(path.stem), path) for path in found))


def _next_number(folder: Path) -> int:
    removed = [int(path.stem) for path in folder.glob("*.removed") if re.fullmatch("[0-9]+", path.stem)]
    return max([0, *_numbered(folder), *removed]) + 1


def _pick(entries: dict[int, Path], number: int, missing: str) -> Path:
    if number not in entries:
        raise InputError(f"{missing} {number}; it has {', '.join(map(str, entries)) or 'none'}.")
    return entries[number]


def _task_record(scene: Scene | None) -> bytes:
    # A cloud is one large picture of a moment, and would slow every later step of learning.
    return _record(scene=None if scene is None else scene_to_dict(scene.without_clouds))


def _record(**content: Any) -> bytes:
    return json.dumps({"format": _FORMAT, **content}, indent=1).encode() + b"\n"


def _read(path: Path, parse: Callable[[bytes], _Value]) -> _Value:
    try:
        return parse(path.read_bytes())
    except (OSError, ValueError, InputError) as error:
        raise InputError(f"Cannot read {path}: {error}") from error


def _read_record(path: Path, *keys: str) -> dict[str, Any]:
    record = _read(path, json.loads)
    if isinstance(record, dict) and record.get("format", _FORMAT) != _FORMAT:
        raise InputError(f"{path} has format {record['format']}; this version of cml_robot reads {_FORMAT}.")
    if not isinstance(record, dict) or not {"format", *keys} <= set(record):
        raise InputError(f"{path} is damaged: it should hold format, {', '.join(keys)}.")
    return record


def _read_prior(path: Path) -> Prior:
    from cml_robot.skills.prior import Prior  # may bring torch, which storing demonstrations does not need

    return _read(path, Prior.from_bytes)
