from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("toppra")

import cml_robot as cml
from benchmarks.jobs import pace


def test_the_peer_gives_the_trapezoid_on_a_line(panda):
    control = np.outer(np.clip(np.linspace(-0.3, 2.3, 24), 0, 2), np.eye(7)[0])
    velocity = panda.limits.velocity[0]
    trapezoid = 2 / velocity + velocity / panda.limits.acceleration[0]
    assert pace.toppra_seconds(control, panda.limits) == pytest.approx(trapezoid, rel=0.005)


def test_the_fastest_plan_is_a_little_slower_than_the_peer_on_its_path(example_task, example_plan):
    theirs = pace.toppra_seconds(pace._control(example_plan.trajectory), example_task.robot.limits)
    ours = cml.plan(replace(example_task, pace="fastest")).trajectory.duration
    assert theirs < ours < pace.MOST_OF_TOPPRA * theirs
