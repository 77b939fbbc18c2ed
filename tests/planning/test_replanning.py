from dataclasses import replace

import numpy as np
import pytest

import cml_robot as cml
from cml_robot.collision import checker
from cml_robot.demo.pick import PickLayout, pick_demonstration
from cml_robot.planning import imitation
from cml_robot.trajopt.homotopy_seeds import HomotopySeeds

BALL = cml.Sphere((0.31, 0, 0.47), 0.05, name="ball")


@pytest.fixture(scope="module")
def task(panda):
    u = np.linspace(0, 1, 80)
    path = panda.home + np.outer(1.6 * u**2 * (3 - 2 * u) - 0.8, np.eye(7)[0])
    return cml.Task(panda, cml.fit_reference([cml.Demonstration(panda.joint_names, 4 * u, path)]), [BALL])


@pytest.fixture
def planner(task):
    planner = cml.Planner(task)
    assert planner.plan().trajectory.fingerprint == cml.plan(task).trajectory.fingerprint
    return planner


def moved(shift):
    return replace(BALL, position=np.add(BALL.position, shift))


def forbid(monkeypatch, owner, name):
    monkeypatch.setattr(owner, name, lambda *_: pytest.fail(f"{name} was called"))


@pytest.mark.parametrize("shift", [*0.02 * np.eye(3), *-0.02 * np.eye(3)])
def test_a_small_change_needs_no_new_cost_and_no_search(planner, task, shift, monkeypatch):
    forbid(monkeypatch, imitation, "from_demonstrations")
    forbid(monkeypatch, HomotopySeeds, "push_out")
    plan = planner.plan(obstacles=[moved(shift)])
    assert plan.scene.obstacles == (moved(shift),)
    assert 0.01 < cml.certify(task.robot, plan.trajectory, plan.scene).clearance < 0.02


def test_any_change_gives_a_plan_that_is_certified_in_the_new_scene(planner, task):
    rng = np.random.default_rng(0)
    for _ in range(12):
        balls = [moved(rng.uniform(-0.07, 0.07, 3))]
        cml.certify(task.robot, planner.plan(obstacles=balls).trajectory, cml.Scene(balls))


def test_the_bend_goes_when_the_obstacle_does(planner, task):
    straight = cml.plan(replace(task, obstacles=[])).trajectory
    assert planner.plan(obstacles=[]).trajectory.positions == pytest.approx(straight.positions, abs=1e-3)


def test_new_ends_keep_the_collision_model_and_stay_for_later_calls(planner, task, monkeypatch):
    forbid(monkeypatch, checker, "build_model")
    start, goal = task.reference.positions[[0, -1]] + 0.05
    planner.plan(goal=goal)
    assert planner.plan(start=start).trajectory.positions[[0, -1]] == pytest.approx(np.array([start, goal]))


def test_it_goes_on_after_bad_input_and_after_a_refusal(planner, task):
    with pytest.raises(cml.InputError, match="start must be 7 numbers"):
        planner.plan(obstacles=[], start=[0, 1])
    assert planner.plan().scene.obstacles == (BALL,)
    at_goal = task.robot.tool_pose(task.reference.positions[-1])[:3, 3]
    with pytest.raises(cml.PlanningError, match="at the goal"):
        planner.plan(obstacles=[replace(BALL, position=at_goal)])
    assert planner.plan(obstacles=[BALL]).certificate.clearance > 0.01


def test_a_job_follows_its_objects_to_their_new_places(panda):
    layout = PickLayout()
    take = pick_demonstration(panda, layout, np.random.default_rng(0))
    task = cml.Task(panda, cml.fit_reference([take]), objects=layout.objects, taught_objects=layout.objects)
    planner = cml.Planner(task)
    planner.plan()
    plan = planner.plan(objects=PickLayout(block=(0.5, 0.25)).objects)
    grasp = panda.tool_pose(plan.trajectory.sample(plan.gripper[0].at))
    assert grasp[:2, 3] == pytest.approx([0.5, 0.25], abs=0.01)
