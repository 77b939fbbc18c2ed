from dataclasses import replace

import numpy as np
import pytest

import cml_robot as cml
from cml_robot.collision.checker import clearances
from cml_robot.planning.task_file import read_task_file
from cml_robot.trajopt.search import Search
from cml_robot.util.assets import asset_path


def sweep(robot, start, end, seconds=4.0, bulge=0.0):
    u = np.linspace(0, 1, 80)[:, None]
    path = start + (u**2 * (3 - 2 * u)) * (np.array(end) - start) + np.sin(np.pi * u) ** 2 * bulge
    return cml.fit_reference([cml.Demonstration(robot.joint_names, seconds * u[:, 0], path)])


def dense(plan):
    return plan.trajectory.sample(np.linspace(0, plan.trajectory.duration, 3000))


@pytest.fixture(scope="module")
def swing(panda):
    """The hand swings from right to left."""
    turn = 0.8 * np.eye(7)[0]
    return cml.Task(panda, sweep(panda, panda.home - turn, panda.home + turn))


def test_a_2_mm_plate_across_a_fast_motion_is_avoided(swing):
    plate = cml.Box((0.33, 0, 0.42), (0.2, 0.002, 0.2))
    plan = cml.plan(replace(swing, obstacles=[plate], speed=10))
    assert clearances(swing.robot, plan.scene, dense(plan)).min() >= plan.certificate.clearance >= 0.01


def test_a_cup_stays_upright_round_an_obstacle_even_if_the_demonstration_tipped_it(panda, swing):
    start, goal = swing.reference.positions[[0, -1]]
    tipped = sweep(panda, start, goal + 0.3 * np.eye(7)[5], bulge=0.4 * np.eye(7)[4])
    task = cml.Task(panda, tipped, [cml.Sphere((0.31, 0, 0.47), 0.06)])
    free, held = (
        np.arccos(
            -panda.tool_pose(dense(cml.plan(replace(task, upright=upright))))[:, 2, 2].clip(-1, 1)
        ).max()
        for upright in (None, 0.05)
    )
    assert held <= 0.051 and free > 0.25
    with pytest.raises(cml.PlanningError, match="the goal tilts"):
        cml.plan(replace(task, upright=0.05, goal=tipped.positions[-1]))


def test_via_points_in_joint_and_tool_space_are_passed_in_order(panda, swing):
    joints = panda.home + [-0.3, 0.2, 0, 0, 0, 0, 0]
    via = [cml.ViaPoint(joints), cml.ViaPoint(position=(0.35, 0.12, 0.55), orientation=(1, 0, 0, 0))]
    path = dense(cml.plan(replace(swing, via=via)))
    first = np.abs(path - joints).max(axis=1)
    second = np.abs(panda.tool_pose(path)[:, :3] - np.c_[np.diag([1, -1, -1]), (0.35, 0.12, 0.55)]).max(
        axis=(1, 2)
    )
    assert first.min() < 0.004 and second.min() < 0.004 and first.argmin() < second.argmin()
    with pytest.raises(cml.PlanningError, match=r"via\[0\].*out of reach"):
        cml.plan(replace(swing, via=[cml.ViaPoint(position=(3, 0, 0))]))


def test_constraint_gradients_agree_with_finite_differences(panda):
    from cml_robot.trajopt.constraints.upright import Upright
    from cml_robot.trajopt.constraints.via_points import ViaPoints

    rng = np.random.default_rng(0)
    control = panda.home + rng.normal(0, 0.01, (12, 7))
    direction = np.r_[rng.normal(size=77), np.zeros(7)]
    points = [cml.ViaPoint(panda.home), cml.ViaPoint(position=(0.3, 0, 0.5), orientation=(1, 0, 0, 0))]
    for constraint in (Upright(panda, panda.home, 0.05), ViaPoints(panda, points, control)):
        here, ahead, behind = (constraint(control.ravel() + step * direction) for step in (0, 1e-6, -1e-6))
        # Rotation rows use the angular velocity, which is exact where the point is met.
        assert here.jacobian @ direction == pytest.approx((ahead.values - behind.values) / 2e-6, abs=5e-3)


def test_speed_and_duration_set_the_pace_and_an_impossible_one_is_refused(swing):
    usual = cml.plan(swing).trajectory.duration
    assert cml.plan(replace(swing, speed=0.5)).trajectory.duration == pytest.approx(2 * usual, rel=0.01)
    for seconds in (1.25, 9.0):
        assert cml.plan(replace(swing, duration=seconds)).trajectory.duration == pytest.approx(
            seconds, abs=1e-6
        )
    with pytest.raises(cml.PlanningError, match=r"0.3 s is beyond .* needs about [01]\.\d+ s"):
        cml.plan(replace(swing, duration=0.3))


def test_a_detour_is_certified_when_nothing_else_works(swing, monkeypatch):
    monkeypatch.setattr(Search, "_solve", lambda *arguments: None)
    plan = cml.plan(replace(swing, obstacles=[cml.Box((0.4, 0, 0.3), (0.35, 0.05, 0.6))]), budget=60)
    assert "detour" in plan.notes[-1]
    assert clearances(swing.robot, plan.scene, dense(plan)).min() >= 0.01
    assert plan.trajectory.positions[[0, -1]] == pytest.approx(swing.reference.positions[[0, -1]])


@pytest.mark.parametrize("budget", [0, 0.5])
def test_a_way_that_is_walled_off_is_refused_when_the_budget_ends(tmp_path, budget):
    robot = turntable(tmp_path, continuous=False)
    task = cml.Task(robot, sweep(robot, np.array([-1.0]), [1.0]), [cml.Sphere((0.3, 0, 0), 0.1, name="post")])
    with pytest.raises(cml.PlanningError, match=r"in the best of \d+ attempts") as refusal:
        cml.plan(task, budget=budget)
    assert (refusal.value.link, refusal.value.obstacle) == ("tip", "post") and refusal.value.time > 0


def test_the_tool_is_kept_inside_a_region(panda, swing):
    task = cml.Task(panda, sweep(panda, *swing.reference.positions[[0, -1]], bulge=0.5 * np.eye(7)[1]))
    above = cml.Region(cml.Box((0, 0, 0.92), (2, 2, 1)), "tool")
    free, kept = (
        panda.tool_pose(dense(cml.plan(replace(task, regions=each))))[:, 2, 3].min() for each in ([], [above])
    )
    assert free < 0.35 and kept > 0.42


def test_a_task_file_reaches_every_setting(tmp_path):
    takes = asset_path("sim/tasks/letter")
    (tmp_path / "task.yaml").write_text(
        f"robot: panda\ndemonstrations: [{takes}/1.csv]\nreading: {{units: rad}}\nupright: 0.2\nduration: 7\n"
        "holding: [{name: pen, shape: cylinder, radius: 0.005, height: 0.1, position: [0, 0, 0.02]}]\n"
        "regions: [{shape: box, size: [3, 3, 3], position: [0, 0, 1]}]\n"
    )
    given = read_task_file(tmp_path / "task.yaml", lambda skill: None)
    task = given.task(cml.fit_reference(given.demonstrations))
    plan = cml.plan(task)
    assert plan.trajectory.duration == pytest.approx(7) and task.upright == 0.2
    assert len(plan.scene.regions) == 1 and any("pen" in link for link in task.robot.link_names)


def turntable(tmp_path, continuous):
    ball = '<collision><origin xyz="0.3 0 0"/><geometry><sphere radius="0.05"/></geometry></collision>'
    (tmp_path / "arm.urdf").write_text(
        f'<robot name="arm"><link name="base"/><link name="tip">{ball}</link>'
        f'<joint name="turn" type="{"continuous" if continuous else "revolute"}"><parent link="base"/>'
        '<child link="tip"/><axis xyz="0 0 1"/><limit lower="-7" upper="7" velocity="2" effort="1"/></joint></robot>'
    )
    return cml.Robot.load(tmp_path / "arm.urdf")


@pytest.mark.parametrize("continuous", [True, False])
def test_an_arm_that_starts_a_turn_away_unwraps_only_a_continuous_joint(tmp_path, continuous):
    robot = turntable(tmp_path, continuous)
    plan = cml.plan(cml.Task(robot, sweep(robot, np.array([2.8]), [3.5]), start=[2.8 - 2 * np.pi]))
    assert plan.trajectory.positions[[0, -1], 0] == pytest.approx(
        [2.8 - 2 * np.pi, 3.5 - 2 * np.pi * continuous]
    )
    assert (plan.approach_seconds == 0) == continuous


@pytest.mark.parametrize("start_turns, via_turns", [(1, 1), (0, -2), (1, 0)])
def test_a_via_point_takes_the_nearest_turn_of_a_continuous_joint(tmp_path, start_turns, via_turns):
    robot = turntable(tmp_path, continuous=True)
    via = [cml.ViaPoint([0.5 + 2 * np.pi * via_turns])]
    plan = cml.plan(
        cml.Task(robot, sweep(robot, np.zeros(1), [1.0]), start=[2 * np.pi * start_turns], via=via)
    )
    assert np.ptp(plan.trajectory.positions) == pytest.approx(1, abs=0.01)


def test_via_points_keep_their_order_among_given_phases(panda, swing):
    early, late = swing.reference.positions[[40, 120]]
    with pytest.raises(cml.InputError, match=r"via\[2\] has phase 0.3 and via\[0\] 0.7"):
        replace(
            swing, via=[cml.ViaPoint(late, phase=0.7), cml.ViaPoint(late), cml.ViaPoint(early, phase=0.3)]
        )
    # The second is nearest to the motion before the first one's phase, which is quoted as YAML users may.
    path = dense(
        cml.plan(replace(swing, via=[cml.ViaPoint(late + 0.1, phase="0.6"), cml.ViaPoint(early + 0.1)]))
    )
    first, second = (np.abs(path - point - 0.1).max(axis=1) for point in (late, early))
    assert max(first.min(), second.min()) < 0.004 and first.argmin() < second.argmin()
