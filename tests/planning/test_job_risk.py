"""The risk bound of a job covers the carried object, and does not count its resting on a support."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import cml_robot as cml
from benchmarks.jobs.referee import job_referee, stretches_of
from cml_robot.demo.pick import TABLE, PickLayout, pick_demonstration, pick_obstacle
from cml_robot.safety.sample_collisions import stage_collisions
from cml_robot.scene.samples import FRESH, SceneSample

LAYOUT = PickLayout(block=(0.45, 0.26), angle=0.5, tray=(0.54, -0.24))
DIVIDER = pick_obstacle(LAYOUT, np.random.default_rng(0))


@pytest.fixture(scope="module")
def task(panda):
    take = pick_demonstration(panda, PickLayout(), np.random.default_rng(0))
    return cml.Task(panda, cml.fit_reference([take]), [TABLE, DIVIDER], objects=LAYOUT.objects, risk=0.1)


def uncertain(thing, std):
    return replace(thing, shape=replace(thing.shape, position_std=std))


def test_the_carried_object_keeps_its_distance_from_an_uncertain_obstacle(panda, task):
    wanted = replace(task, obstacles=[TABLE, replace(DIVIDER, position_std=[0, 0, 0.03])])
    nominal = cml.plan(task)
    plan = cml.plan(wanted, budget=30)
    assert plan.risk.bound <= 0.1

    def hits(plan, deviations):
        raised = replace(DIVIDER, position=np.add(DIVIDER.position, [0, 0, 0.03 * deviations]))
        return job_referee("panda").faults(stretches_of(plan), LAYOUT.objects[0].shape, [raised], 0.0)

    # A tenth of the scenes lie beyond 1.28 deviations.
    assert hits(nominal, 1.28) == {"the carried item is too close to an obstacle"}
    assert not hits(plan, 1.28)
    sample = SceneSample(wanted.scene, FRESH, 2000, seed=7)
    assert 0 < stage_collisions(plan.stages(panda), plan.trajectory, sample).rate < 0.1


def test_an_uncertain_object_is_carried_with_room_for_its_error(task):
    block, tray = LAYOUT.objects
    objects = [uncertain(block, [0.003, 0.003, 0.003]), uncertain(tray, [0.01, 0.01, 0.002])]
    plan = cml.plan(replace(task, objects=objects), budget=30)
    assert plan.risk.collisions > 0 and plan.risk.bound <= 0.1
    grown = replace(DIVIDER, size=np.add(DIVIDER.size, 2 * 0.005))
    assert not job_referee("panda").faults(stretches_of(plan), block.shape, [grown], 0.01)


def test_an_object_that_the_open_fingers_would_often_hit_is_refused(task):
    block, tray = LAYOUT.objects
    with pytest.raises(cml.PlanningError, match=r"risk may be 0.1.*finger with block"):
        cml.plan(replace(task, objects=[uncertain(block, [0.025, 0.025, 0]), tray]), budget=30)


def test_an_uncertain_object_is_not_put_down_beside_a_wall(task):
    block, tray = LAYOUT.objects
    wall = cml.Box((0.54 + 0.025 + 0.004 + 0.005, -0.24, 0.07), (0.01, 0.1, 0.04), name="wall")
    tray = replace(tray, symmetry=1)  # or the block would be turned to make room
    beside = replace(task, obstacles=[TABLE, wall], objects=[block, tray])
    cml.plan(beside)
    with pytest.raises(
        cml.PlanningError, match=r"block may be \d+ mm from its stated pose, and is only 4 mm from wall"
    ):
        cml.plan(replace(beside, objects=[uncertain(block, [0.003, 0.003, 0]), tray]))


def test_an_objects_error_turns_with_it():
    block = uncertain(LAYOUT.objects[0], [0.01, 0, 0])
    scene = cml.Scene([replace(DIVIDER, position_std=0.01)], objects=[block])
    sample = SceneSample(scene, FRESH, 50, seed=0)
    turn = np.eye(4)
    turn[:3, :3] = Rotation.from_euler("z", np.pi / 2).as_matrix()
    later = sample.in_stage(scene.with_object(block.at(turn @ block.pose)))
    assert np.array_equal(later.offsets(0), sample.offsets(0))
    assert later.offsets(1)[:, 1] == pytest.approx(sample.offsets(1)[:, 0])
    assert list(sample.in_stage(scene.without(block.shape)).reach) == [0]
