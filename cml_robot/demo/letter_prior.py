"""Rebuilds the demo's prior from generated letters: ``python -m cml_robot.demo.letter_prior models/letter_a.prior``."""

from __future__ import annotations

from pathlib import Path

import click
import numpy as np
from tqdm import tqdm

from cml_robot.demo.letter import LetterPlacement, letter_demonstration
from cml_robot.reference.fitting import fit_reference
from cml_robot.robot.robot import Robot
from cml_robot.skills.learner import SkillLearner

_SEED = 2023  # not the demo's, whose letters must be new to the prior
_TAKES = 8


@click.command()
@click.argument("path", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--tasks", default=40, show_default=True)
@click.option("--steps", default=300, show_default=True)
def main(path: Path, tasks: int, steps: int) -> None:
    """Train a prior for the letter A on a Panda, and write it to PATH."""
    robot = Robot.load("panda")
    rng = np.random.default_rng(_SEED)
    learner = SkillLearner(robot)
    for _ in tqdm(range(tasks), "Generating letters", disable=None):
        placement = LetterPlacement.random(rng)
        learner.add(fit_reference([letter_demonstration(robot, placement, rng) for _ in range(_TAKES)]))
    with tqdm(desc="Learning", total=steps, disable=None) as bar:
        path.write_bytes(learner.train(steps, progress=bar.update).prior.to_bytes())


if __name__ == "__main__":
    main()
