import errno
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from cml_robot.demos.demonstration import Demonstration
from cml_robot.errors import CmlError, InputError
from cml_robot.geometry.point_cloud import PointCloud
from cml_robot.geometry.shapes import Mesh, Sphere
from cml_robot.scene.scene import Scene
from cml_robot.store import Store

WRITER = """
import os, sys
from cml_robot.demos.demonstration import Demonstration
from cml_robot.store import Store
takes = [Demonstration(["a", "b"], [0, 1], [[0, 0], [1, 1]], sys.argv[1])] * 2
"""


def take(name="", joints=("a", "b")):
    return Demonstration(joints, [0, 1, 2], [[0, 1], [2, 3], [4, 5]], name)


def test_tasks_come_back_in_order(home):
    scene = Scene([Sphere((1, 2, 3), 0.1, name="ball"), Mesh((0, 0, 0), np.eye(3), [[0, 1, 2]])], 0.02)
    assert Store().add_task("gießen 2", [take("x"), take("y")], scene) == 1
    assert Store().add_task("gießen 2", [take("z")]) == 2
    store = Store(home)
    first, second = store.tasks("gießen 2")
    assert store.skills() == ["gießen 2"]
    assert [demo.name for demo in first.demonstrations] == ["x", "y"]
    assert np.array_equal(second.demonstrations[0].positions, take().positions)
    assert (first.scene, second.scene) == (scene, None)


def test_a_task_keeps_its_scene_without_the_clouds():
    ball = Sphere((1, 2, 3), 0.1, name="ball")
    scene = Scene([ball, PointCloud(points=np.eye(3))])
    store = Store()
    store.add_task("wipe", [take()], scene)
    store.add_take("wipe", take())
    store.finish_task("wipe", scene)
    assert [task.scene for task in store.tasks("wipe")] == [Scene([ball])] * 2


def test_reading_an_empty_store_creates_nothing(tmp_path):
    store = Store(tmp_path / "none")
    assert (store.skills(), store.tasks("x"), store.prior_versions("x")) == ([], [], [])
    assert store.load_prior("x") is store.robot("x") is None
    assert not store.root.exists()


@pytest.mark.parametrize(
    "name", ["", ".", "..", "../x", "a/b", "a\\b", "/x", ".x", "x\n", "a\0b", "x" * 61, None]
)
def test_skill_names_cannot_escape(tmp_path, name):
    store = Store(tmp_path / "store")
    for call in (lambda: store.add_task(name, [take()]), lambda: store.load_prior(name)):
        with pytest.raises(InputError, match="cannot name a skill"):
            call()
    assert not list(tmp_path.iterdir())


def test_a_skill_remembers_its_robot():
    store = Store()
    store.add_task("pour", [take()])
    store.add_task("pour", [take(joints=("b", "a"))], robot="panda")
    store.add_task("pour", [take()])
    assert store.robot("pour") == "panda"
    with pytest.raises(InputError, match="belongs to the robot panda, not iiwa"):
        store.add_task("pour", [take()], robot="iiwa")
    with pytest.raises(InputError, match="a, b, not a, c"):
        store.add_task("pour", [take(), take(joints=("a", "c"))])
    assert len(store.tasks("pour")) == 3


def test_priors_are_versioned_and_restored(example_priors):
    store = Store()
    assert [store.save_prior("write", prior) for prior in example_priors] == [1, 2]
    assert store.load_prior("write").tasks == example_priors[1].tasks != example_priors[0].tasks
    assert store.restore_prior("write", 1) == 3
    assert store.load_prior("write").tasks == example_priors[0].tasks
    assert store.prior_versions("write") == [1, 2, 3]
    with pytest.raises(InputError, match="no prior of version 7; it has 1, 2, 3"):
        store.restore_prior("write", 7)


def test_concurrent_writers_lose_nothing():
    code = WRITER + "for _ in range(10): Store().add_task('pour', takes)"
    writers = [subprocess.Popen([sys.executable, "-c", code, name]) for name in "abc"]
    assert [writer.wait(120) for writer in writers] == [0, 0, 0]
    names = [demo.name for task in Store().tasks("pour") for demo in task.demonstrations]
    assert sorted(names) == sorted("abc" * 20)


def test_a_writer_that_dies_leaves_no_half_task_and_no_lock():
    store = Store()
    store.add_task("pour", [take("kept")])
    code = WRITER + "os.replace = lambda *_: os._exit(9)\nStore().add_task('pour', takes)"
    assert subprocess.run([sys.executable, "-c", code, "lost"]).returncode == 9
    assert len(store.tasks("pour")) == 1
    store.add_task("pour", [take("next")])
    assert [demo.name for task in store.tasks("pour") for demo in task.demonstrations] == ["kept", "next"]


def test_a_full_disk_is_reported_and_leaves_the_store_as_it_was(home, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    Store().add_task("pour", [take()])
    before = sorted(home.rglob("*"))
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(CmlError, match="No space left"):
        Store().add_task("pour", [take()])
    assert sorted(home.rglob("*")) == before


@pytest.mark.parametrize(("text", "cause"), [('{"format": 2}', "format 2"), ("[]", "damaged"), ("{", "read")])
def test_a_newer_or_damaged_record_is_named(home, text, cause):
    Store().add_task("pour", [take()])
    (home / "skills/pour/skill.json").write_text(text)
    with pytest.raises(InputError, match=cause) as caught:
        Store().add_task("pour", [take()])
    assert "skill.json" in str(caught.value)


def test_format_1_still_reads():
    store = Store(Path(__file__).parents[1] / "fixtures/store-1")
    (task,) = store.tasks("pour")
    assert store.robot("pour") == "arm"
    assert task.scene == Scene([Sphere((1, 2, 3), 0.1, name="ball")])
    assert np.array_equal(task.demonstrations[0].positions, take().positions)
