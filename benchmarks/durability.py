"""Kill teaching and learning at random moments, and fill the disk. Nothing acknowledged may be lost."""

from __future__ import annotations

import os
import resource
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

import cml_robot as cml
from benchmarks.results import Results
from cml_robot.demo.letter import LetterPlacement, letter_demonstration

SKILL = "letter"
_SAVING = "saving"  # a writer says this, among the names of its takes, just before it stores a prior


def run(results: Results) -> None:
    """Both trials, each on a store of its own."""
    robot, rng = cml.Robot.load("panda"), np.random.default_rng(0)
    take = letter_demonstration(robot, LetterPlacement(), rng)
    count = 15 if results.quick else 100
    with tempfile.TemporaryDirectory() as folder:
        acknowledged, lost, versions = kill_writers(cml.Store(folder), robot, take, count)
    measured = f"{lost} of {acknowledged} takes lost; {versions} versions of the prior, all readable"
    is_met = acknowledged > 0 and versions > 0 and not lost
    results.target(f"{count} kills of two concurrent writers lose nothing", measured, is_met)
    with tempfile.TemporaryDirectory() as folder, small_disk(Path(folder)) as method:
        acknowledged, lost, refusal = fill(cml.Store(folder), take)
    results.target(
        f"a full disk ({method}) loses nothing", f"{lost} of {acknowledged} takes lost; '{refusal}'", not lost
    )


def kill_writers(
    store: cml.Store, robot: cml.Robot, take: cml.Demonstration, count: int
) -> tuple[int, int, int]:
    """Returns how many takes were acknowledged, how many of them are missing, and the number of priors."""
    rng, reference, names = np.random.default_rng(0), cml.fit_reference([take]), []
    for trial in range(count):
        reader, writer = os.pipe()
        children = []
        for label in "ab":
            children.append(os.fork())
            if not children[-1]:
                try:
                    _teach_and_learn(store, robot, take, reference, f"{trial}{label}", writer)
                finally:
                    os._exit(1)
        os.close(writer)
        with os.fdopen(reader) as acknowledgements:
            # The kill must fall in the work on any machine: in turn among the takes, and round the saving of a prior.
            for line in acknowledgements:
                names.append(line.strip())
                if trial % 2 == 0 or names[-1] == _SAVING:
                    break
            for child in children:
                time.sleep(rng.uniform(0, 0.06))
                os.kill(child, signal.SIGKILL)
                if os.waitpid(child, 0)[1] != signal.SIGKILL:
                    raise RuntimeError("a writer failed by itself")
            names += acknowledgements.read().split()
        store.load_prior(SKILL)
    names = [name for name in names if name != _SAVING]
    priors = [store.load_prior(SKILL, version) for version in store.prior_versions(SKILL)]
    return len(names), _missing(store, names), len(priors)


def _teach_and_learn(
    store: cml.Store,
    robot: cml.Robot,
    take: cml.Demonstration,
    reference: cml.Reference,
    label: str,
    pipe: int,
) -> None:
    for index in range(10_000):
        named = replace(take, name=f"{label}-{index}")
        if index % 3:
            store.add_take(SKILL, named)
        else:
            store.add_task(SKILL, [named])
        os.write(pipe, f"{named.name}\n".encode())
        if index % 3 == 2:
            store.finish_task(SKILL)
            learner = cml.SkillLearner(robot, store.load_prior(SKILL))
            learner.add(reference)
            prior = learner.train(0).prior
            os.write(pipe, f"{_SAVING}\n".encode())
            store.save_prior(SKILL, prior)


@contextmanager
def small_disk(folder: Path) -> Iterator[str]:
    """A real small file system if one may be mounted, else a limit on the size of files."""
    mount = ["mount", "-t", "tmpfs", "-o", "size=200k", "tmpfs", str(folder)]
    if os.geteuid() == 0 and not subprocess.run(mount, capture_output=True).returncode:
        try:
            yield "a 200 kB tmpfs"
        finally:
            subprocess.run(["umount", str(folder)], check=True)
        return
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        yield "a limit of 100 kB a file"
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def fill(store: cml.Store, take: cml.Demonstration) -> tuple[int, int, str]:
    """Store ever longer takes until one is refused. Returns the counts acknowledged and missing, and the refusal."""
    names: list[str] = []
    for size in range(1, 100):
        positions = np.tile(take.positions, (size, 1))
        try:
            store.add_take(
                SKILL, replace(take, times=np.arange(len(positions)), positions=positions, name=str(size))
            )
        except cml.CmlError as refusal:
            return len(names), _missing(store, names), str(refusal).rpartition(": ")[2]
        names.append(str(size))
    raise RuntimeError("the disk never filled")


def _missing(store: cml.Store, names: list[str]) -> int:
    return len(set(names) - {take.name for task in store.tasks(SKILL) for take in task.demonstrations})
