import dataclasses

import numpy as np
import pytest

import cml_robot as cml
from cml_robot.ros.conversions.tasks import bare_and_load, task_to_fields, tasks_from_fields
from cml_robot.util.assets import asset_path


def test_every_field_of_a_task_reaches_the_nodes(panda, example_priors):
    task = dataclasses.replace(
        cml.read_task(asset_path("sim/tasks/pick.yaml")),
        start=panda.home,
        goal=cml.ToolGoal((0.4, 0, 0.4), (1, 0, 0, 0)),
        prior=example_priors[0],
        clearance=0.02,
        regions=[cml.Box((0, 0, 0), (4, 4, 4))],
        via=[cml.ViaPoint(position=(0.5, 0, 0.4), phase=0.5)],
        upright=0.3,
        pace="steady",
        speed=0.5,
        risk=0.2,
        taught_objects=[
            cml.SceneObject("block", (0.5, 0.2, 0.1)),
            cml.SceneObject("tray", (0.48, -0.2, 0.05)),
        ],
        grasps=["block"],
        gripper_poses=[None, cml.ToolGoal((0.5, -0.2, 0.15))],
        gripper_wait=0.7,
        orientation_tolerance=0.1,
        name="first",
    )
    (arrived,) = tasks_from_fields([task_to_fields(task)], task.robot, task.scene, task.start)
    assert arrived.scene.fingerprint == task.scene.fingerprint
    for field in dataclasses.fields(task):
        sent, got = (getattr(each, field.name) for each in (task, arrived))
        if field.name in ("reference", "prior"):
            assert got.to_bytes() == sent.to_bytes()
        elif field.name == "start":
            assert np.array_equal(got, sent)
        elif field.name not in ("obstacles", "regions"):
            assert got == sent, field.name


def test_a_load_travels_apart_from_the_robot(panda):
    rod = cml.Cylinder((0, 0, 0.05), 0.005, 0.1)
    bare, load = bare_and_load(panda.holding([rod]))
    assert bare.fingerprint == panda.fingerprint
    assert panda.holding(load).fingerprint == panda.holding([rod]).fingerprint


def test_a_constraint_of_ones_own_is_refused_and_not_dropped(example_task):
    task = dataclasses.replace(example_task)
    object.__setattr__(task, "constraints", [object()])
    with pytest.raises(cml.InputError, match="cannot be sent"):
        task_to_fields(task)
