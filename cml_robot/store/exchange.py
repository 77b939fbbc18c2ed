"""A whole skill as one file. Its members are numbered, never used as paths."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import numpy as np

from cml_robot.demos.demonstration import Demonstration
from cml_robot.errors import InputError
from cml_robot.robot.profile import shipped_profiles
from cml_robot.scene.mappings import scene_from_dict, scene_to_dict
from cml_robot.skills.prior import Prior
from cml_robot.store.store import Store
from cml_robot.util import archive
from cml_robot.util.arrays import Array
from cml_robot.util.fields import located, read_bytes

FORMAT_VERSION = 2  # adds "outdated", the priors that may rest on removed takes


def export_skill(store: Store, skill: str, warn: Callable[[str], object]) -> bytes:
    """The skill's tasks, with their takes and scenes, and every version of its prior.

    A damaged prior can be learned again, so it is left out and ``warn`` is told. A damaged take is refused.
    """
    members: dict[str, Array] = {}

    def member(value: Demonstration | Prior) -> int:
        members[str(len(members))] = np.frombuffer(value.to_bytes(), dtype=np.uint8)
        return len(members) - 1

    tasks = []
    for task in store.tasks(skill):
        try:
            scene = task.scene
            takes = task.demonstrations
        except InputError as error:
            raise InputError(f"{error}. Mend it, or delete it with 'cml-robot remove'.") from None
        tasks.append({"scene": scene and scene_to_dict(scene), "takes": [member(take) for take in takes]})
    priors = []
    outdated = []
    for version in store.prior_versions(skill):
        try:
            prior = store.load_prior(skill, version)
        except InputError as error:
            warn(f"prior version {version} is left out: {error}")
            continue
        assert prior is not None
        priors.append(member(prior))
        if store.prior_is_outdated(skill, version):
            outdated.append(priors[-1])
    if sum(data.size for data in members.values()) > archive.MAX_BYTES * 0.99:
        raise InputError(
            f"Skill {skill!r} is larger than {archive.MAX_BYTES >> 20} MiB; copy its folder instead."
        )
    # A robot's file means nothing on another machine, and an archive must not point at files there.
    robot = store.robot(skill) if store.robot(skill) in shipped_profiles() else None
    meta = {"name": skill, "robot": robot, "tasks": tasks, "priors": priors}
    if not outdated:  # a release that reads only version 1 then refuses no more than it would misread
        return archive.pack("skill", 1, meta, members)
    return archive.pack("skill", FORMAT_VERSION, {**meta, "outdated": outdated}, members)


def import_skill(store: Store, path: Path, name: str | None = None, robot: str | None = None) -> str:
    """Check the whole file, then store it as a new skill, and return that skill's name."""
    if path.is_file() and path.stat().st_size > archive.MAX_BYTES:
        raise InputError(f"{path}: larger than {archive.MAX_BYTES >> 20} MiB")
    data = read_bytes(path)
    with located(str(path)), archive.reading("skill"):
        meta, members = archive.unpack(data, "skill", FORMAT_VERSION)
        tasks = [
            (
                [Demonstration.from_bytes(members.pop(str(number)).tobytes()) for number in task["takes"]],
                None if task["scene"] is None else scene_from_dict(task["scene"], "a task's scene"),
            )
            for task in meta["tasks"]
        ]
        priors = [Prior.from_bytes(members.pop(str(number)).tobytes()) for number in meta["priors"]]
        outdated = [number in meta.get("outdated", ()) for number in meta["priors"]]
        name = meta["name"] if name is None else name
        robot = robot or (meta["robot"] if meta["robot"] in shipped_profiles() else None)
        if not tasks and not priors:
            raise InputError("the skill is empty")
    with store.new_skill(name) as draft:
        for takes, scene in tasks:
            draft.add_task(name, takes, scene, robot=robot)
        for prior, is_outdated in zip(priors, outdated):
            draft.save_prior(name, prior, robot=robot, fresh=not is_outdated)
            if is_outdated:
                draft.mark_outdated(name)
    return name
