"""What `cml-robot generate` is to vary: a task file, or a skill among objects."""

from __future__ import annotations

import shlex
from pathlib import Path

from cml_robot.errors import InputError
from cml_robot.planning.task_file import StepFile, TaskFile, read_task_file
from cml_robot.robot.robot import Robot
from cml_robot.scene.mappings import scene_from_dict
from cml_robot.scene.scene import Scene
from cml_robot.store.store import Store
from cml_robot.util.arrays import Array, fingerprint
from cml_robot.util.fields import read_yaml, suggest


def read_source(source: str, scene_file: Path | None) -> TaskFile:
    """A file of that name, or else the skill of that name."""
    store = Store()
    path = Path(source)
    if not path.is_file() and source in store.skills():
        return _skill(store, source, scene_file)
    if not path.exists() and not path.suffix and path.name == source:
        hint = suggest(source, store.skills()) if store.skills() else "'cml-robot teach' stores one"
        raise InputError(f"there is no file '{source}', and no such skill in {store.root}; {hint}")
    if scene_file is not None:
        raise InputError(f"{source}: a task file has its own objects; --objects is for a skill")
    return read_task_file(path, store.load_prior)


def source_fingerprint(given: TaskFile) -> str:
    """Equal for tasks with the same contents, wherever their files lie."""
    parts: list[Array | str] = [given.robot.fingerprint, given.scene.fingerprint]
    parts += [repr([thing.name for thing in given.scene.objects]), "" if given.start is None else given.start]
    for step in given.steps:
        parts += [repr(sorted(step.settings.items())), step.prior.to_bytes().hex() if step.prior else ""]
        for take in step.demonstrations:
            parts += [take.times, take.positions, repr(take.gripper), repr(take.objects)]
    return fingerprint(*parts)


def _skill(store: Store, skill: str, scene_file: Path | None) -> TaskFile:
    prior = store.load_prior(skill)
    if prior is None:
        raise InputError(f"the skill '{skill}' has no prior yet; run: cml-robot learn {shlex.quote(skill)}")
    if not prior.objects:
        raise InputError(f"the skill '{skill}' follows no objects; teach it with --objects")
    if scene_file is None:
        scene = (
            Scene(objects=store.tasks(skill)[0].demonstrations[0].objects) if store.tasks(skill) else Scene()
        )
    else:
        scene = scene_from_dict(read_yaml(scene_file), str(scene_file), scene_file.parent)
    robot = Robot.load(store.robot(skill) or "panda")
    step = StepFile([], skill, prior, notes=(), settings={})
    where = str(scene_file or f"the skill '{skill}' (--objects can give it other objects)")
    return TaskFile(where, robot, scene, None, [step], has_steps=False, says_holding=False)
