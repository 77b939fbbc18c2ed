import os
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[1]


@pytest.fixture(scope="session")
def data_dir():
    """The folder of real demonstrations, recordings and robots, which is not part of the repository."""
    folder = Path(os.environ.get("CML_ROBOT_DATA") or CHECKOUT.parent / "shared" / "data")
    if not folder.is_dir():
        pytest.skip(f"no real data at {folder}; set CML_ROBOT_DATA to its folder")
    return folder.resolve()


@pytest.fixture(scope="session")
def panda():
    from cml_robot.robot.robot import Robot

    return Robot.load("panda")


@pytest.fixture(scope="session", autouse=True)
def _session_home(tmp_path_factory):
    """Fixtures wider than one test start before `home`, and must not reach the user's store either."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CML_ROBOT_HOME", str(tmp_path_factory.mktemp("home")))
        yield


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """An empty store for each test."""
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("CML_ROBOT_HOME", str(folder))
    return folder


@pytest.fixture(scope="session")
def example_task():
    """The shipped example: the Panda writes a letter, with an obstacle in the way."""
    from cml_robot.planning.task_file import read_task_file
    from cml_robot.reference.fitting import fit_reference
    from cml_robot.util.assets import asset_path

    given = read_task_file(asset_path("sim/tasks/letter.yaml"), load_prior=lambda skill: None)
    return given.task(fit_reference(given.demonstrations))


@pytest.fixture(scope="session")
def example_plan(example_task):
    from cml_robot.planning import plan

    return plan(example_task)


@pytest.fixture(scope="session")
def example_priors(example_task):
    """Two briefly trained priors of the example's skill, the second from more tasks."""
    import numpy as np

    from cml_robot.demo.letter import LetterPlacement, letter_demonstration
    from cml_robot.reference.fitting import fit_reference
    from cml_robot.skills.learner import SkillLearner

    robot, rng = example_task.robot, np.random.default_rng(0)
    # The learner counts the same takes once, so each task needs its own.
    references = [example_task.reference] + [
        fit_reference([letter_demonstration(robot, placement, rng) for _ in range(2)])
        for placement in (LetterPlacement.random(rng), LetterPlacement.random(rng))
    ]
    priors = []
    for count in (2, 3):
        learner = SkillLearner(robot)
        for reference in references[:count]:
            learner.add(reference)
        priors.append(learner.train(steps=2).prior)
    return priors


@pytest.fixture(scope="session")
def pick_plan():
    """The shipped job: the Panda carries a block over a divider, and puts it on a tray."""
    import cml_robot as cml
    from cml_robot.util.assets import asset_path

    return cml.plan(cml.read_task(asset_path("sim/tasks/pick.yaml")))
