"""Files that release 0.1.0 (commit 421c66d) stored, from generated takes of a small arm, open whole."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import cml_robot as cml
from cml_robot.cli.main import main

FOLDER = Path(__file__).parent / "fixtures/released"
SCENE_FINGERPRINT = "f8ac3ae4fde1fa6c8d087cbd517704a7"


@pytest.fixture(scope="module")
def arm():
    return cml.Robot.load(FOLDER / "arm.yaml")


@pytest.fixture(scope="module")
def plan():
    return cml.Plan.from_bytes((FOLDER / "plan.zip").read_bytes())


def test_a_plan_keeps_every_shape_region_and_gripper_event(plan):
    table, ball, post, wedge = plan.scene.obstacles
    assert table == cml.Box((0, 0, -0.07), (1.5, 1.5, 0.04), name="table", touchable_by=["base"])
    assert ball == cml.Sphere((0.5, 0, 0.5), 0.05, name="obstacle_1")
    assert post == cml.Cylinder((-0.4, 0, 0.2), 0.04, 0.3, orientation=(0, 0, 0.6, 0.8), name="post")
    assert isinstance(wedge, cml.Mesh) and wedge.touchable_by == ("hand", "finger") and len(wedge.faces) == 4
    assert [(type(region.shape), region.applies_to) for region in plan.scene.regions] == [
        (cml.Box, "arm"),
        (cml.Cylinder, "tool"),
        (cml.Sphere, "arm"),
    ]
    assert plan.scene.regions[0].shape.touchable_by == ("upper_arm",)
    assert plan.scene.clearance == 0.02
    assert [(round(at, 3), closes) for at, closes in plan.gripper] == [(1.279, True), (3.88, False)]
    assert cml.Plan.from_bytes(plan.to_bytes()).certificate == plan.certificate


def test_fingerprints_are_those_that_stored_plans_hold(arm, plan):
    holding = arm.holding([cml.Sphere((0, 0, -0.12), 0.02, name="ball")])
    assert plan.scene.fingerprint == SCENE_FINGERPRINT
    assert arm.fingerprint == "848cf266b8b686648fd660a701c9dd16"
    assert holding.fingerprint == "ff967b74aead92aee63d3283833d6cd6"
    assert arm.with_moving_gripper().fingerprint == plan.certificate.robot


def test_a_plan_is_still_certified_and_runs(arm, plan):
    again = cml.certify(arm.with_moving_gripper(), plan.trajectory, plan.scene)
    assert (again.link, again.obstacle) == (plan.certificate.link, plan.certificate.obstacle)
    assert again.clearance == pytest.approx(plan.certificate.clearance, abs=0.002)
    with cml.Simulator(arm, plan.scene.obstacles) as simulator:
        run = simulator.execute(plan)
    assert run.collisions == 0 and run.min_clearance > plan.scene.clearance


def test_a_plan_for_a_model_that_has_been_corrected_is_refused(plan, tmp_path):
    shutil.copy(FOLDER / "arm.urdf", tmp_path)
    (tmp_path / "arm.yaml").write_text("{urdf: arm.urdf, tool: hand, held_joints: {jaw: 0.02}}")
    corrected = cml.Robot.load(tmp_path / "arm.yaml")
    with cml.Simulator(corrected) as simulator, pytest.raises(cml.ExecutionError, match="earlier model"):
        simulator.execute(plan)


def test_a_prior_plans_as_before_and_knows_its_own_tasks(arm):
    store = cml.Store(FOLDER / "store")
    prior = store.load_prior("swing")
    plan = cml.plan(cml.Task(arm, prior=prior))
    assert prior.tasks == 3 and [closes for _, closes in plan.gripper] == [True, False]
    assert plan.trajectory.positions[[0, -1]] == pytest.approx(
        np.array([[-0.6, 0.5, 0], [0.6, 0.5, 0.4]]), abs=0.01
    )
    # A prior knows a task by a digest of its fitted takes. With another digest it would count the task twice.
    learner = cml.SkillLearner(arm, prior)
    for task in store.tasks("swing")[:2]:
        assert not learner.add(cml.fit_reference(task.demonstrations))


def test_a_store_keeps_its_scenes_and_what_is_open_delivered_and_removed(home):
    shutil.copytree(FOLDER / "store", home, dirs_exist_ok=True)
    store = cml.Store()
    tasks = store.tasks("swing")
    assert [(task.number, task.finished, task.delivered) for task in tasks] == [
        (1, True, True),
        (2, True, False),
        (4, False, False),
    ]
    assert tasks[0].scene.fingerprint == SCENE_FINGERPRINT
    store.add_take("swing", tasks[0].demonstrations[0], robot=str(FOLDER / "arm.yaml"))
    assert "afresh" in CliRunner().invoke(main, ["learn", "swing"], catch_exceptions=False).output
    assert store.load_prior("swing").tasks == 2
