"""A job on a simulated clock, with a tracker's reports and fingers that the tests control."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from cml_robot.errors import ExecutionError, PlanningError
from cml_robot.execution.planned_objects import is_same_place
from cml_robot.execution.run import Run
from cml_robot.geometry.shapes import Box, Sphere
from cml_robot.safety.certificate import certify, certify_with
from cml_robot.safety.plan import Plan
from cml_robot.scene.objects import SceneObject
from tests.execution.bench import Bench, Fingers, change_scene


@pytest.fixture
def run(panda, pick_plan):
    return Run(panda, pick_plan, 1.0)


@pytest.fixture(scope="module")
def block_at(panda, pick_plan):
    """Gives the block at a time of the plan, from the tool's poses alone."""
    block = pick_plan.scene.object("block")
    grasp, release = (event.at for event in pick_plan.gripper)

    def tool(time):
        return panda.tool_pose(pick_plan.trajectory.sample(np.clip(time, grasp, release)))

    return lambda time: block.at(tool(time) @ np.linalg.solve(tool(0.0), block.pose))


@pytest.fixture(scope="module")
def mid_carry(pick_plan):
    grasp, release = (event.at for event in pick_plan.gripper)
    return (grasp + 1 + release) / 2


def moved(thing, offset, turn=(0, 0, 0)):
    pose = thing.pose.copy()
    pose[:3, 3] += offset
    pose[:3, :3] = Rotation.from_rotvec(turn).as_matrix() @ pose[:3, :3]
    return thing.at(pose)


def with_obstacle(scene, shape):
    return replace(scene, obstacles=[*scene.fixed_obstacles, shape])


def report(run, reached, scene):
    run.progress.reached = reached
    change_scene(run, scene)


def under_the_hand(panda, pick_plan, block):
    """A ball that only the carried block meets."""
    ball = Sphere(np.add(block.position, [0, 0, -0.04]), 0.005, name="ball")
    scene = replace(pick_plan.scene, obstacles=[ball], objects=())
    certify(panda.with_moving_gripper(), pick_plan.trajectory, scene)
    return ball


@pytest.mark.parametrize(("speed", "pace"), [(1.0, 1.0), (0.7, 1.0), (1.0, 0.6)])
def test_a_job_runs_to_its_end(panda, pick_plan, speed, pace):
    fingers = Fingers()
    bench = Bench(Run(panda, pick_plan, speed), gripper=fingers, pace=pace)
    assert bench.run_for(20) and not bench.supervisor.reason
    assert fingers.commands == [True, False]
    assert bench.supervisor.run.handling_stage == 4
    assert bench.supervisor.run.log("topic", "").summary["executed_clearance_m"] > 0.009


def test_the_certificate_of_a_job_is_not_taken_on_trust(panda, pick_plan, block_at, mid_carry):
    scene = with_obstacle(pick_plan.scene, under_the_hand(panda, pick_plan, block_at(mid_carry)))
    claim = replace(pick_plan.certificate, scene=scene.fingerprint)
    forged = Plan(pick_plan.trajectory, claim, scene, gripper=pick_plan.gripper, handled=pick_plan.handled)
    with pytest.raises(ExecutionError, match="fails its certificate: block .* ball"):
        Run(panda, forged, 1.0)


def test_a_new_obstacle_is_proved_against_what_is_carried(panda, pick_plan, run, block_at, mid_carry):
    scene = with_obstacle(pick_plan.scene, under_the_hand(panda, pick_plan, block_at(mid_carry)))
    for reached in 0.5, pick_plan.gripper[0].at + 0.5, mid_carry - 0.3:
        with pytest.raises(PlanningError, match="block .* ball"):
            report(run, reached, scene)
    report(run, mid_carry + 1, scene)


def test_contact_is_allowed_only_with_the_support_as_it_was_certified(pick_plan, run):
    # Equal shapes, as a message would give them.
    table, divider = (replace(shape) for shape in pick_plan.scene.fixed_obstacles)
    scene = replace(pick_plan.scene, obstacles=[Sphere((2, 2, 2), 0.1), divider, table])
    report(run, 0.5, scene)
    raised = replace(table, position=np.add(table.position, [0, 0, 0.004]))
    with pytest.raises(PlanningError, match="table"):
        report(run, 0.5, replace(scene, obstacles=[divider, raised], clearance=0.001))


def test_a_noisy_and_late_tracker_does_not_stop_the_job(pick_plan, run, block_at):
    rng = np.random.default_rng(0)
    for reached in np.arange(0, pick_plan.trajectory.duration, 0.05):
        seen = [block_at(reached - 0.2), pick_plan.scene.object("tray")]
        # Both are symmetric, so a tracker may give them any of their turns.
        turns = [np.pi * rng.integers(2), rng.uniform(0, 6)]
        spun = [
            thing.at(thing.pose @ moved(SceneObject("spin", (0, 0, 0)), 0, (0, 0, turn)).pose)
            for thing, turn in zip(seen, turns)
        ]
        noisy = [moved(thing, rng.uniform(-1e-3, 1e-3, 3), rng.uniform(-0.01, 0.01, 3)) for thing in spun]
        scene = replace(pick_plan.scene, obstacles=pick_plan.scene.fixed_obstacles, objects=noisy)
        if not reached:
            change_scene(run, scene, reached=0.0)
        assert run.proof.reconciled(scene, reached) == pick_plan.scene


def test_an_object_that_is_not_tracked_or_hidden_in_the_hand_does_not_stop_the_job(pick_plan, run, mid_carry):
    scene = pick_plan.scene
    report(run, mid_carry, scene)
    report(run, mid_carry, replace(scene, obstacles=scene.fixed_obstacles, objects=[scene.object("tray")]))
    report(run, pick_plan.trajectory.duration - 0.5, scene)


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("block", lambda thing: moved(thing, [0.008, 0, 0]), "block has moved by 8 mm"),
        ("block", lambda thing: moved(thing, 0, [0, 0, 0.3]), "block has moved"),
        ("tray", lambda thing: moved(thing, [0, 0.03, 0]), "tray has moved by 30 mm"),
        ("block", lambda thing: replace(thing, shape=Box((0, 0, 0), (0.05, 0.05, 0.1))), "block has moved"),
        ("block", lambda thing: replace(thing, shape=None), "block has another shape"),
    ],
)
def test_an_object_that_has_moved_before_its_turn_stops_the_job(pick_plan, run, name, change, cause):
    scene = pick_plan.scene.with_object(change(pick_plan.scene.object(name)))
    with pytest.raises(ExecutionError, match=cause):
        change_scene(run, scene, reached=0.0)
    with pytest.raises(ExecutionError, match=cause):
        report(run, 1.0, scene)


def test_an_object_that_is_gone_or_ahead_of_the_hand_stops_the_job(pick_plan, run, block_at, mid_carry):
    scene = pick_plan.scene
    with pytest.raises(ExecutionError, match="block is no longer in the scene"):
        report(run, 1.0, replace(scene, obstacles=scene.fixed_obstacles, objects=[scene.object("tray")]))
    with pytest.raises(ExecutionError, match="block has moved"):
        report(run, 1.0, scene.with_object(block_at(mid_carry)))


def test_an_object_that_leaves_the_hand_stops_the_job(pick_plan, run, block_at, mid_carry):
    scene = pick_plan.scene
    report(run, mid_carry, scene.with_object(block_at(mid_carry)))
    for fallen in moved(block_at(mid_carry), [0, 0, -0.03]), block_at(0.0):
        with pytest.raises(ExecutionError, match="block is not where the hand carries it"):
            report(run, mid_carry, scene.with_object(fallen))


def test_an_object_that_was_put_down_is_an_obstacle_wherever_it_is_seen(panda, pick_plan, run, block_at):
    end = pick_plan.trajectory.duration
    leaving = pick_plan.gripper[1].at + 1.05
    report(run, leaving, pick_plan.scene.with_object(moved(block_at(end), [0.3, 0, 0])))
    nudged = pick_plan.scene.with_object(moved(block_at(end), [0.008, 0, 0]))
    assert run.proof.reconciled(nudged, leaving) == nudged
    in_the_way = block_at(end).at(panda.link_poses(pick_plan.trajectory.sample(end))[7])
    with pytest.raises(PlanningError, match="block"):
        report(run, leaving, pick_plan.scene.with_object(in_the_way))


def test_a_run_says_where_it_left_what_nothing_tracks(pick_plan, run, block_at):
    put = block_at(np.inf)
    (block,) = run.proof.objects.left_by(4, pick_plan.scene.objects)
    assert is_same_place(put, block, 1e-6)
    assert not run.proof.objects.left_by(0, pick_plan.scene.objects)
    assert not run.proof.objects.left_by(4, [moved(put, [0.1, 0, 0])])


@pytest.mark.parametrize(
    ("fingers", "cause"),
    [(Fingers(position=0.03), "needs open fingers.* at 0.030"), (None, "must see the fingers")],
)
def test_a_job_is_not_sent_unless_the_fingers_are_seen_open(run, fingers, cause):
    with pytest.raises(ExecutionError, match=cause):
        Bench(run, gripper=fingers)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [({"grasping": 0.0}, "closed on air"), ({"speed": 0.005}, "have not closed on block")],
)
def test_fingers_that_do_not_hold_the_object_stop_the_job_at_its_place(panda, run, fault, cause):
    bench = Bench(run, gripper=Fingers(**fault))
    assert bench.run_for(10) and cause in bench.supervisor.reason
    grasp = run.trajectory.sample(run.plan.gripper[0].at)
    assert np.abs(panda.tool_pose(bench.position) - panda.tool_pose(grasp)).max() < 0.01


@pytest.mark.parametrize("offset", [-1e-3, 1e-3])
def test_slow_fingers_do_no_harm_to_an_arm_that_is_as_slow(run, offset):
    bench = Bench(run, gripper=Fingers(speed=0.015), pace=0.5)
    bench.offset = offset
    assert bench.run_for(25) and not bench.supervisor.reason


@pytest.mark.parametrize(
    ("fault", "cause"),
    [({"target": 0.0}, "has dropped block"), ({"speed": 0.0}, "needs open"), ({"silent": True}, "must see")],
)
def test_fingers_are_watched_all_along(run, mid_carry, fault, cause):
    fingers = Fingers()
    bench = Bench(run, gripper=fingers)
    assert not bench.run_for(mid_carry)
    vars(fingers).update(fault)
    assert bench.run_for(10) and cause in bench.supervisor.reason
    assert run.handling_stage == 2


def test_every_stop_is_proved_with_its_stages_body_and_passes_no_gripper_event(
    panda, pick_plan, run, monkeypatch
):
    stages = pick_plan.stages(panda)
    trajectory = pick_plan.trajectory
    bodies = []

    def spy(checker, *args, **options):
        certificate = certify_with(checker, *args, **options)
        bodies.append(checker.robot.fingerprint)
        return certificate

    monkeypatch.setattr("cml_robot.execution.run.certify_with", spy)
    for index, stage in enumerate(stages):
        begin, end = trajectory.times[[stage.first, stage.last]]
        for start in begin + 0.01, begin + 0.3, (begin + end) / 2, end - 0.2, end - 0.005:
            monkeypatch.setattr(run.plan_progress, "commanded", lambda _, start=start: start)
            bodies.clear()
            stop = run.braking(0.0, lead=0.32)
            assert bodies == ([] if index % 2 else [stage.checker.robot.fingerprint])
            assert stop.positions[0] == pytest.approx(trajectory.sample(start), abs=1e-6)
            rest_of_stage = trajectory.sample(np.linspace(start, end, 4000))
            assert np.abs(rest_of_stage - stop.positions[-1]).max(axis=1).min() < 1e-3
