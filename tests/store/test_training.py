import numpy as np
import pytest
from click.testing import CliRunner

from cml_robot.cli.main import main
from cml_robot.demo.letter import LetterPlacement, letter_demonstration
from cml_robot.store import Store
from cml_robot.store.training import SkillBuffer, buffer_tasks, train_skill


@pytest.fixture(scope="module")
def takes(panda):
    rng = np.random.default_rng(0)
    return [letter_demonstration(panda, LetterPlacement.random(rng), rng) for _ in range(3)]


def learn():
    return CliRunner().invoke(main, ["learn", "write", "--steps", "0"], catch_exceptions=False)


def test_an_unfinished_task_is_learned_once_when_it_is_finished(takes):
    store = Store()
    store.add_take("write", takes[0])
    refused = learn()
    assert refused.exit_code == 2 and "task 1 is unfinished" in refused.output
    store.add_task("write", takes[2:])
    assert "from 1 task(s)" in learn().output

    store.add_take("write", takes[1])
    store.add_take("write", takes[2])
    store.remove_take("write", 1, 3)
    assert not store.prior_is_outdated("write")
    store.finish_task("write")
    assert "from 2 task(s)" in learn().output


def test_a_kept_buffer_reads_each_task_once_and_notices_other_writers(panda, takes):
    store = Store()
    buffer = SkillBuffer.open(store, "write", panda)
    for count, take in enumerate(takes[:2], start=1):
        store.add_task("write", [take])
        assert not buffer.is_stale()
        assert buffer_tasks(buffer).added == 1
        assert train_skill(buffer, 0).prior.tasks == count
    store.restore_prior("write", 1)
    assert buffer.is_stale()

    buffer = SkillBuffer.open(store, "write", panda)
    intake = buffer_tasks(buffer)
    assert (intake.added, intake.new) == (2, 1)
    store.remove_task("write", 1)
    assert buffer.is_stale()


def test_a_task_that_is_removed_during_training_is_forgotten_at_the_next(panda, takes):
    store = Store()
    for take in takes[:2]:
        store.add_task("write", [take])
    buffer = SkillBuffer.open(store, "write", panda, fresh=True)
    buffer_tasks(buffer)
    store.remove_task("write", 2)
    train_skill(buffer, 0)
    assert "from 1 task(s)" in learn().output
