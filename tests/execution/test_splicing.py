"""A new plan takes over on a simulated clock, behind the model of joint_trajectory_controller."""

from dataclasses import replace

import numpy as np
import pytest

import cml_robot as cml
from cml_robot.demo.pick import TABLE, PickLayout, pick_demonstration
from cml_robot.execution.prover import Prover
from cml_robot.execution.run import Run
from cml_robot.planning.going_on import Place, Underway
from cml_robot.planning.planner import plan_steps
from tests.execution.bench import TICK, Bench, Fingers

BALL = cml.Sphere((0.31, 0, 0.47), 0.04, name="ball")


def underway(task):
    return Underway.of(task, plan_steps([task]))


@pytest.fixture(scope="module")
def swing(panda):
    u = np.linspace(0, 1, 80)
    path = panda.home + np.outer(2.0 * u**2 * (3 - 2 * u) - 1.0, np.eye(7)[0])
    return underway(cml.Task(panda, cml.fit_reference([cml.Demonstration(panda.joint_names, 6 * u, path)])))


@pytest.fixture(scope="module")
def job(panda):
    layout = PickLayout()
    reference = cml.fit_reference([pick_demonstration(panda, layout, np.random.default_rng(0))])
    return underway(
        cml.Task(panda, reference, [TABLE], objects=layout.objects, taught_objects=layout.objects)
    )


def started(panda, first, seconds, **faults):
    bench = Bench(Run(panda, first.plan, 1.0), may_splice=True, **faults)
    assert not bench.run_for(seconds)
    return bench


def see(bench, scene):
    run = bench.supervisor.run
    run.enter_scene(Prover(run.proof).prove(scene, (), run.job_time, finds_how_far=True))
    return run.finding


def replan(panda, bench, running, scene, goal=None):
    supervisor = bench.supervisor
    place = supervisor.run.place_ahead(supervisor.splicing_time() + 0.15)
    rest = running.go_on(place, scene, goal, budget=5.0)
    return rest, Run(panda, cml.Plan.from_bytes(rest.plan.to_bytes()), 1.0)


def least_distance(panda, bench, ball):
    still = [cml.Trajectory.at_rest(panda.joint_names, position, 1.0) for position, _ in bench.commands[::8]]
    return min(cml.certify(panda, each, cml.Scene([ball], clearance=0.0)).clearance for each in still)


def largest_acceleration(bench):
    positions = np.array([position for position, _ in bench.commands])
    return np.abs(np.diff(positions, 2, axis=0)).max() / TICK**2


@pytest.mark.parametrize(("interface", "pace"), [("topic", 1.0), ("action", 1.0), ("topic", 0.6)])
def test_it_goes_round_without_stopping_and_returns_to_the_shown_path(panda, swing, interface, pace):
    bench = started(panda, swing, 1.4 / pace, interface=interface, pace=pace)
    scene = cml.Scene([BALL])
    assert see(bench, scene).may_go_round
    _, run = replan(panda, bench, swing, scene)
    bench.delays = [0.008]
    assert bench.supervisor.splice(run)
    assert bench.run_for(12) and not bench.supervisor.reason
    assert least_distance(panda, bench, BALL) > 0.01
    assert abs(bench.steps[-1]) < (1e-6 if pace == 1 else 0.004)
    assert np.abs(bench.commands[int(len(bench.commands) * 0.9)][0] - panda.home)[1:].max() < 0.01


def test_without_a_new_plan_it_goes_on_for_a_while_and_brakes_in_time(panda, swing):
    bench = started(panda, swing, 0.5)
    finding = see(bench, cml.Scene([BALL]))
    assert 1.5 < finding.last_braking < finding.clear_until < 3.0
    assert not bench.run_for(0.7) and len(bench.sent) == 1
    assert bench.run_for(5)
    assert "ball" in bench.supervisor.reason and bench.supervisor.may_go_on
    assert least_distance(panda, bench, BALL) > 0.01


def test_the_way_to_a_splice_is_proved_even_in_the_new_plans_own_scene(panda, swing):
    bench = started(panda, swing, 1.0)
    reached = bench.supervisor.run.job_time
    scene = cml.Scene([BALL])
    beyond_the_ball = swing.go_on(bench.supervisor.run.place_ahead(4.7), scene, None, budget=5.0)
    proof = Run(panda, beyond_the_ball.plan, 1.0).proof
    assert "ball" in Prover(proof).prove(scene, (), reached).objection
    assert not Prover(proof).prove(scene, (), proof.origin).objection


def test_a_plan_that_comes_too_late_or_from_another_motion_is_not_sent(panda, swing, job):
    bench = started(panda, swing, 1.0)
    _, run = replan(panda, bench, swing, cml.Scene([BALL]))
    other = job.go_on(Place(run.plan.first_knot + 20, 0), job.plan.scene, None, budget=5.0)
    assert not bench.supervisor.splice(Run(panda, other.plan, 1.0))
    bench.run_for(0.3)
    assert not bench.supervisor.splice(run)
    assert len(bench.sent) == 1


def test_a_controller_whose_clock_is_unknown_gets_no_splice(panda, swing):
    assert started(panda, swing, 1.0, stamps_joint_states=False).supervisor.splicing_time() is None


def test_a_lost_splice_is_noticed_and_the_arm_brakes_along_the_old_path(panda, swing):
    bench = started(panda, swing, 1.2)
    _, run = replan(panda, bench, swing, cml.Scene([BALL]))
    bench.delays = [np.inf]
    assert bench.supervisor.splice(run)
    assert bench.run_for(5)
    assert "did not take the new trajectory" in bench.supervisor.reason
    assert bench.position[1:] == pytest.approx(panda.home[1:], abs=1e-3)
    assert least_distance(panda, bench, BALL) > 0.01


def test_a_new_goal_every_100_ms_gives_one_smooth_motion_that_never_goes_back(panda, swing):
    bench = started(panda, swing, 0.8)
    running = swing
    for step in range(30):
        goal = swing.plan.trajectory.positions[-1] + 0.1 * np.sin(step / 4) * np.eye(7)[3]
        running, run = replan(panda, bench, running, cml.Scene(), goal)
        assert bench.supervisor.splice(run)
        bench.run_for(0.1)
    assert bench.run_for(8) and not bench.supervisor.reason
    assert bench.position == pytest.approx(goal)
    assert np.diff([position[0] for position, _ in bench.commands]).min() > -1e-5
    whole = running.plan.trajectory
    planned = np.abs(whole.sample(np.arange(0, whole.duration, 0.001), 2)).max()
    assert largest_acceleration(bench) < 1.01 * planned  # a step of 0.1 mrad would add 6 rad/s²


def test_a_tray_that_moves_while_the_block_is_carried_gets_the_block(panda, job):
    fingers = Fingers()
    taken, put = job.plan.gripper
    bench = started(panda, job, taken.at + 1.6, gripper=fingers)
    objects = PickLayout(tray=(0.56, -0.25)).objects
    scene = replace(job.plan.scene, obstacles=[TABLE], objects=objects)
    finding = see(bench, scene)
    assert "tray has moved" in finding.objection and finding.clear_until < put.at
    rest, run = replan(panda, bench, job, bench.supervisor.run.proof.for_going_on(scene, taken.at + 1.6))
    assert bench.supervisor.splice(run) and not see(bench, scene).objection
    assert bench.run_for(15) and not bench.supervisor.reason
    assert fingers.commands == [True, False]
    release = panda.tool_pose(rest.plan.trajectory.sample(rest.plan.gripper[1].at))
    assert release[:2, 3] == pytest.approx([0.56, -0.25], abs=0.003)


@pytest.mark.parametrize(
    ("event", "delay"), [(0, -1.0), (0, -0.2), (0, 0.4), (0, 2.0), (1, -0.3), (1, 0.4), (1, 1.5)]
)
def test_a_stopped_job_goes_on_from_its_place_and_works_the_gripper_only_once(panda, job, event, delay):
    fingers = Fingers()
    bench = started(panda, job, job.plan.gripper[event].at + delay, gripper=fingers)
    bench.stop()
    assert bench.run_for(3)
    rest = job.go_on(
        bench.supervisor.run.place_at_rest(bench.position), job.plan.scene, None, budget=5.0
    ).plan
    later = Fingers(position=fingers.target)
    resumed = Bench(Run(panda, rest, 1.0), gripper=later)
    assert resumed.position == pytest.approx(bench.position)
    assert resumed.run_for(20) and not resumed.supervisor.reason
    assert fingers.commands + later.commands == [True, False]
    for before, after in zip(job.plan.gripper, rest.gripper):
        tools = panda.tool_pose(
            np.array([job.plan.trajectory.sample(before.at), rest.trajectory.sample(after.at)])
        )
        assert tools[0] == pytest.approx(tools[1], abs=1e-4)


def test_the_rest_of_a_job_is_proved_with_what_is_in_the_hand(panda, job):
    taken, put = job.plan.gripper
    trajectory = job.plan.trajectory
    under_the_hand = panda.tool_pose(trajectory.sample((taken.at + 1 + put.at) / 2))[:3, 3] - [0, 0, 0.07]
    scene = replace(job.plan.scene, obstacles=[TABLE, cml.Sphere(under_the_hand, 0.01, name="ball")])
    cml.certify(panda, trajectory, cml.Scene(scene.fixed_obstacles[1:]))  # the bare arm would pass
    knot = int(np.searchsorted(trajectory.times, taken.at + 1.3))
    rest = job.go_on(Place(knot, 1), scene, None, budget=5.0).plan
    with cml.Simulator(panda) as simulator:
        execution = simulator.execute(rest)
    assert execution.failure is None and execution.collisions == 0


def front_of(ball, towards):
    directions = np.random.default_rng(0).normal(size=(4000, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return cml.PointCloud(points=ball.position + ball.radius * directions[directions @ towards > 0])


@pytest.mark.parametrize("towards", [(1, 0, 0), (0, 1, 0), (0, -1, 0), (0, 0, -1)])
def test_it_keeps_clear_of_the_back_of_what_a_camera_newly_sees(panda, swing, towards):
    knot = int(np.searchsorted(swing.plan.trajectory.times, 1.0))
    rest = swing.go_on(Place(knot, 0), cml.Scene([front_of(BALL, towards)]), None, budget=30.0)
    assert cml.certify(panda, rest.plan.trajectory, cml.Scene([BALL], clearance=0.0)).clearance > 0


def test_from_close_to_a_new_sight_it_goes_on_only_when_asked(panda, swing):
    trajectory = swing.plan.trajectory
    scene = cml.Scene([front_of(BALL, (0, -1, 0))])

    def room(knot):
        still = cml.Trajectory.at_rest(panda.joint_names, trajectory.positions[knot], 1.0)
        return cml.certify(panda, still, scene).clearance

    knot = next(knot for knot in range(len(trajectory.times)) if room(knot) < 0.04)
    place = Place(knot, 0, tuple(trajectory.positions[knot]))
    with pytest.raises(cml.PlanningError, match="unseen back of what has appeared"):
        swing.go_on(place, scene, None, budget=30.0)
    assert swing.go_on(place, scene, None, budget=30.0, is_asked_for=True).plan.certificate.clearance >= 0.01


def test_it_brakes_well_short_of_a_new_sight(panda, swing):
    bench = started(panda, swing, 0.5)
    assert see(bench, cml.Scene([front_of(BALL, (0, 1, 0))])).may_go_round  # the far side
    assert bench.run_for(5)
    assert least_distance(panda, bench, BALL) > 0.01
