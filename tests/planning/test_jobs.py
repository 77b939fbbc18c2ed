"""Jobs follow their objects, and the certificate covers what is carried. PyBullet is the judge."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import cml_robot as cml
from benchmarks.jobs.referee import job_referee, stretches_of
from cml_robot.collision.checker import by_kind
from cml_robot.demo.pick import TABLE, PickLayout, pick_demonstration, pick_obstacle
from cml_robot.geometry.poses import pose_matrix
from cml_robot.planning.job import JobLayouts
from cml_robot.robot.inverse_kinematics import inverse_kinematics
from cml_robot.safety.stages import certify_stages
from cml_robot.util import deadline

TAUGHT = PickLayout()
MOVED = PickLayout(block=(0.42, 0.28), angle=0.6, tray=(0.56, -0.25))
DIVIDER = pick_obstacle(MOVED, np.random.default_rng(0))


@pytest.fixture(scope="module")
def take(panda):
    return pick_demonstration(panda, TAUGHT, np.random.default_rng(0))


@pytest.fixture(scope="module")
def task(panda, take):
    return cml.Task(panda, cml.fit_reference([take]), [TABLE], objects=MOVED.objects)


@pytest.fixture(scope="module")
def plan(task):
    return cml.plan(task)


def event_poses(robot, plan):
    return robot.tool_pose(plan.trajectory.sample([event.at for event in plan.gripper]))


def shown_poses(robot, take):
    rows = np.searchsorted(take.times, [event.at for event in take.gripper])
    return robot.tool_pose(take.positions[rows])


def faults(plan, obstacles):
    block, tray = plan.scene.objects
    return job_referee("panda").faults(stretches_of(plan), block.shape, [*obstacles, tray.shape], 0.01)


def test_the_grasp_and_the_placing_are_as_shown_relative_to_the_objects(panda, take, plan):
    grasp, release = event_poses(panda, plan)
    shown_grasp, shown_release = shown_poses(panda, take)
    (block, tray), (taught_block, taught_tray) = MOVED.objects, TAUGHT.objects
    assert np.linalg.solve(block.pose, grasp) == pytest.approx(
        np.linalg.solve(taught_block.pose, shown_grasp), abs=1e-3
    )
    assert release[:3, 3] - tray.position == pytest.approx(
        shown_release[:3, 3] - taught_tray.position, abs=1e-3
    )
    assert plan.handled == ("block", "block") and not faults(plan, [TABLE])
    assert not any("does not cover" in note for note in plan.notes)


def test_an_obstacle_that_only_the_carried_object_meets_is_avoided(panda, task, plan):
    assert faults(plan, [TABLE, DIVIDER]) == {"the carried item is too close to an obstacle"}
    blocked = replace(task, obstacles=[TABLE, DIVIDER])
    assert not faults(cml.plan(blocked), [TABLE, DIVIDER])

    unaware = replace(
        plan, scene=blocked.scene, certificate=replace(plan.certificate, scene=blocked.scene.fingerprint)
    )
    with pytest.raises(cml.PlanningError, match=r"block .* divider"):
        certify_stages(panda, unaware.stages(panda), plan.trajectory)


def test_an_object_leaves_its_old_place_and_is_an_obstacle_in_its_new_one(panda, task, plan):
    grasp, release = plan.trajectory.sample([event.at for event in plan.gripper])
    pose = panda.tool_pose(release)
    lowered, _ = inverse_kinematics(panda, pose[:3, 3] - [0, 0, 0.04], pose[:3, :3], release[None])
    cml.plan(replace(task, goal=grasp + [0, 0.05, 0, 0, 0, 0, 0.8]))
    with pytest.raises(cml.PlanningError, match="collides with block at the goal"):
        cml.plan(replace(task, goal=lowered[0]))


def test_the_support_is_waived_only_near_the_grasp(panda, plan):
    carrying = plan.stages(panda)[2]
    grasp = plan.trajectory.positions[carrying.first]
    pose = panda.tool_pose(grasp)
    dragged, _ = inverse_kinematics(panda, pose[:3, 3] - [0, 0.08, 0], pose[:3, :3], grasp[None])
    pressed, _ = inverse_kinematics(panda, pose[:3, 3] - [0, 0, 0.001], pose[:3, :3], grasp[None])
    carrying.checker.require_clear(grasp, "at the grasp")
    for position in (dragged[0], pressed[0]):
        with pytest.raises(cml.PlanningError, match=r"block .* table"):
            carrying.checker.require_clear(position, "there")


def test_gradients_in_a_fading_zone_match_finite_differences(panda, plan):
    carrying = plan.stages(panda)[2]
    grasp = plan.trajectory.positions[carrying.first]
    pose = panda.tool_pose(grasp)
    tilted = Rotation.from_rotvec([0.1, 0.05, 0]).as_matrix() @ pose[:3, :3]
    (position,), _ = inverse_kinematics(panda, pose[:3, 3] + [0.02, 0.01, 0.02], tilted, grasp[None])

    def nearest(checker, position):
        contacts = checker.contacts(position[None], by_kind(obstacles=0.06))
        return contacts.select(contacts.distance.argmin())

    found = nearest(carrying.checker, position)
    allowance = found.distance - nearest(carrying.checker.without_zones, position).distance
    assert 0.001 < allowance < 0.009
    differences = [
        nearest(carrying.checker, position + step).distance
        - nearest(carrying.checker, position - step).distance
        for step in 1e-5 * np.eye(7)
    ]
    assert found.gradient == pytest.approx(np.array(differences) / 2e-5, abs=1e-3)


def test_an_object_that_the_fingers_moved_is_grown_where_it_is_put(panda, task):
    block, tray = TAUGHT.objects
    off_centre = replace(block, position=np.add(block.position, [0, 0.012, 0]))
    plan = cml.plan(replace(task, taught_objects=[off_centre, tray]))
    assert any("may move block by 12 mm" in note for note in plan.notes)
    assert plan.stages(panda)[-1].checker.padding == pytest.approx([0, 0.012, 0], abs=0.001)


def test_a_symmetric_object_is_taken_with_the_least_turn(panda, task, plan):
    block, tray = replace(MOVED, angle=MOVED.angle + np.pi).objects
    turned_tray = replace(tray, orientation=Rotation.from_euler("z", 2.0).as_quat())
    again = cml.plan(replace(task, objects=[block, turned_tray]))
    assert event_poses(panda, again) == pytest.approx(event_poses(panda, plan), abs=1e-4)


def test_a_refusal_keeps_its_cause_when_time_runs_out_among_symmetric_turns(task, monkeypatch):
    block, tray = TAUGHT.objects
    beside = replace(block, position=np.add(block.position, [0.06, 0, 0]))
    lay_out = JobLayouts._sequence

    def outlasting_the_deadline(layouts, moves):
        try:
            return lay_out(layouts, moves)
        finally:
            deadline.flag().fill(True)

    monkeypatch.setattr(JobLayouts, "_sequence", outlasting_the_deadline)
    with pytest.raises(cml.PlanningError, match=r"after 1 of 16 turns .* closes on air beside block"):
        cml.plan(replace(task, taught_objects=[beside, tray]))


def test_closing_on_air_is_refused_and_an_unknown_load_is_noted(task):
    block, tray = TAUGHT.objects
    beside = replace(block, position=np.add(block.position, [0.06, 0, 0]))
    with pytest.raises(cml.PlanningError, match="closes on air beside block"):
        cml.plan(replace(task, taught_objects=[beside, tray]))
    plan = cml.plan(replace(task, objects=[replace(thing, shape=None) for thing in MOVED.objects]))
    assert any("closes on block, which has no shape" in note for note in plan.notes)
    with pytest.raises(cml.InputError, match="taught with tray"):
        cml.plan(replace(task, objects=MOVED.objects[:1]))


def test_gripper_poses_serve_without_objects(panda, take):
    wanted = cml.ToolGoal((0.45, 0.3, 0.15), Rotation.from_euler("xz", [np.pi, 0.4]).as_quat())
    reference = cml.fit_reference([replace(take, objects=())])
    plan = cml.plan(cml.Task(panda, reference, gripper_poses=[wanted, None], gripper_wait=0.3))
    grasp, release = event_poses(panda, plan)
    assert grasp == pytest.approx(pose_matrix(wanted.position, wanted.orientation), abs=1e-4)
    assert release == pytest.approx(shown_poses(panda, take)[1], abs=1e-3)
    assert any("closes on no known object" in note for note in plan.notes)


def test_takes_in_different_layouts_are_one_job(panda, task, plan):
    rng = np.random.default_rng(1)
    takes = [pick_demonstration(panda, PickLayout.random(rng), rng) for _ in range(3)]
    reference = cml.fit_reference(takes, panda)
    for event in reference.gripper:
        tools = panda.tool_pose(reference.takes[:, round(event.at * (len(reference.times) - 1))])[:, :3, 3]
        assert np.ptp(tools, axis=0).max() < 0.004
    together = cml.plan(replace(task, reference=reference))
    assert event_poses(panda, together)[:, :3, 3] == pytest.approx(
        event_poses(panda, plan)[:, :3, 3], abs=0.002
    )
    assert not faults(together, [TABLE])


def test_a_wipe_follows_a_moved_and_tilted_board(panda):
    board = cml.Box((0.5, 0, 0.2), (0.3, 0.3, 0.02), name="board", touchable_by=panda.gripper.hand)
    home = panda.tool_pose(panda.home)
    phases = np.linspace(0, 1, 200)
    corners = [
        home[:3, 3],
        (0.45, -0.08, 0.3),
        (0.45, -0.08, 0.212),
        (0.45, 0.08, 0.212),
        (0.55, -0.08, 0.212),
    ]
    corners += [(0.55, 0.08, 0.212), (0.55, 0.08, 0.4)]
    path = np.transpose([np.interp(phases, np.linspace(0, 1, 7), column) for column in np.transpose(corners)])
    joints, _ = inverse_kinematics(panda, path, home[:3, :3], np.tile(panda.home, (200, 1)))
    reference = cml.fit_reference([cml.Demonstration(panda.joint_names, 12 * phases, joints)])
    tilt = Rotation.from_euler("xz", [0.3, 0.4]).as_quat()
    moved = replace(board, position=(0.48, 0.12, 0.26), orientation=tilt)

    plan = cml.plan(cml.Task(panda, reference, objects=[moved], taught_objects=[board]))
    tools = np.linalg.solve(
        moved.pose, panda.tool_pose(plan.trajectory.sample(np.linspace(0, plan.trajectory.duration, 400)))
    )
    wiping = tools[np.abs(tools[:, 2, 3] - 0.012) < 0.003]
    assert np.ptp(wiping[:, :2, 3], axis=0) == pytest.approx([0.1, 0.16], abs=0.015)
    assert tools[:, 2, 3].min() > 0.009 and wiping[:, 2, 2].max() < -np.cos(0.03)


def test_steps_go_on_from_where_the_objects_were_left_and_a_failure_names_its_step(panda, task):
    plate = replace(MOVED.objects[1], name="plate", position=(0.38, -0.3, 0.055))
    block, tray = TAUGHT.objects
    first = replace(task, objects=[*MOVED.objects, plate])
    second = replace(first, taught_objects=[block, replace(tray, name="plate")], name="onto the plate")
    plan = cml.plan([first, second])
    places = event_poses(panda, plan)[:, :3, 3]
    assert places[2] == pytest.approx(places[1], abs=1e-3)
    assert places[3, :2] == pytest.approx(plate.position[:2], abs=0.002)

    lid = cml.Sphere((0.38, -0.3, 0.12), 0.03, name="lid")
    with pytest.raises(cml.PlanningError, match=r"step 2 \(onto the plate\).*lid"):
        cml.plan([replace(step, obstacles=[TABLE, lid]) for step in (first, second)])


def test_an_object_without_a_shape_is_also_taken_from_where_it_was_left(panda, task):
    block, tray = MOVED.objects
    plate = replace(tray, name="plate", position=(0.38, -0.3, 0.055))
    first = replace(task, objects=[replace(block, shape=None), tray, plate])
    second = replace(first, taught_objects=[TAUGHT.objects[0], replace(TAUGHT.objects[1], name="plate")])
    places = event_poses(panda, cml.plan([first, second]))[:, :3, 3]
    assert places[2] == pytest.approx(places[1], abs=1e-3)


def test_a_stored_job_is_proved_again(panda, plan):
    stored = cml.Plan.from_bytes(plan.to_bytes())
    assert (stored.handled, stored.scene.objects) == (plan.handled, plan.scene.objects)
    assert certify_stages(panda, stored.stages(panda), stored.trajectory) == plan.certificate
