from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize

import cml_robot as cml
from benchmarks.arm.referee import referee_for
from cml_robot.collision.checker import CollisionChecker
from cml_robot.execution.run import Run
from cml_robot.planning import chance_constrained, planner
from cml_robot.planning.hinge import Hinge
from cml_robot.planning.memory import StepMemory
from cml_robot.planning.segment import SegmentSolver
from cml_robot.planning.sequence import SegmentSequence
from cml_robot.safety import risk
from cml_robot.safety.handling import Handling
from cml_robot.safety.sample_collisions import collisions
from cml_robot.scene.samples import TRAINING, SceneSample
from cml_robot.trajopt.constraints.clearance import Clearance
from tests.execution.bench import change_scene

STD = 0.015


@pytest.fixture(scope="module")
def task(panda):
    """A generated swing over a post."""
    u = np.linspace(0, 1, 60)
    path = panda.home + np.outer(u**2 * (3 - 2 * u) - 0.5, 2 * np.eye(7)[0])
    reference = cml.fit_reference([cml.Demonstration(panda.joint_names, 3 * u, path)])
    top = panda.tool_pose(panda.home)[:3, 3]
    post = cml.Cylinder(top - [0, 0, 0.05], 0.03, 0.1, name="post", position_std=STD)
    return cml.Task(panda, reference, [post], risk=0.05)


@pytest.fixture(scope="module")
def cautious(task):
    return cml.plan(task, budget=60)


def uncertain(task, **uncertainty):
    return replace(task, obstacles=[replace(task.obstacles[0], **{"position_std": None, **uncertainty})])


def pybullet_rate(task, plan, std=STD):
    referee = referee_for("panda")
    referee.place(task.obstacles)
    path = plan.trajectory.sample(np.linspace(0, plan.trajectory.duration, 500))
    return referee.collides(path, np.random.default_rng(1).normal(0, std, (1, 2000, 3))).mean()


def test_the_risk_is_kept_in_pybullet_and_not_by_far(task, cautious):
    assert pybullet_rate(task, cml.plan(uncertain(task))) > 0.2
    assert 0.02 < pybullet_rate(task, cautious) < 0.06
    bound = cautious.risk
    assert bound.collisions / bound.scenes < bound.bound <= 0.05 and bound.confidence == 0.95
    assert cml.certify(task.robot, cautious.trajectory, task.scene) == cautious.certificate


def test_the_plan_is_repeatable_and_stored_with_its_bound(task, cautious):
    assert cml.plan(task, budget=60).trajectory.fingerprint == cautious.trajectory.fingerprint
    assert cml.Plan.from_bytes(cautious.to_bytes()).risk == cautious.risk
    for bound in (None, replace(cautious.risk, bound=0.06)):
        with pytest.raises(cml.InputError, match="no bound within"):
            replace(cautious, risk=bound)


def test_uncertainty_that_cannot_matter_changes_nothing(task):
    table = cml.Box((0, 0, 0.45), (1.5, 1.5, 0.02), touchable_by=task.robot.link_names[:5])
    exact = cml.plan(replace(task, obstacles=[table]))
    sideways = cml.plan(replace(task, obstacles=[replace(table, position_std=(0.05, 0.05, 0))]))
    assert sideways.trajectory.fingerprint == exact.trajectory.fingerprint and sideways.risk.collisions == 0
    assert exact.risk is None and "no obstacle's pose is uncertain" in exact.notes[-1]


def test_the_approach_is_chance_constrained_too(task):
    start = task.reference.positions[-1] - 0.2 * np.eye(7)[0]
    plan = cml.plan(replace(task, start=start), budget=60)
    assert plan.approach_seconds > 0 and pybullet_rate(task, plan) < 0.06


def test_observed_poses_support_a_risk_only_if_there_are_enough(task):
    poses = np.random.default_rng(0).normal(task.obstacles[0].position, STD, (600, 3))
    with pytest.raises(cml.PlanningError, match="post has 143 observed poses.* at least 144"):
        cml.plan(uncertain(task, observed_poses=poses[:143]))
    plan = cml.plan(uncertain(task, observed_poses=poses), budget=60)
    assert plan.risk.scenes == 300 and pybullet_rate(task, plan) < plan.risk.bound <= 0.05


def test_an_end_that_is_too_risky_is_refused_by_name(task):
    end = task.robot.tool_pose(task.reference.positions[-1])[:3, 3]
    with pytest.raises(cml.PlanningError, match="at the goal alone") as refusal:
        cml.plan(uncertain(task, position=end - [0, 0, 0.075], position_std=0.03))
    assert refusal.value.obstacle == "post" and refusal.value.link.startswith("panda_")


def test_a_corridor_that_is_too_narrow_is_refused_with_the_bound(task, monkeypatch):
    monkeypatch.setattr(planner, "GRACE", 60)  # so that the one attempt ends on a busy machine too
    middle = cml.ViaPoint(joints=task.robot.home, phase=0.5)
    lower = uncertain(
        task, position=np.subtract(task.obstacles[0].position, [0, 0, 0.025]), position_std=0.02
    )
    with pytest.raises(
        cml.PlanningError, match=r"has a bound of 0\.\d+: it collides in \d+ of 8000 .* post at"
    ):
        cml.plan(replace(lower, via=[middle]), budget=0)


def test_a_second_try_pays_for_the_first(task, monkeypatch):
    draw = chance_constrained.Samples.draw
    monkeypatch.setattr(
        chance_constrained.Samples, "draw", lambda *given: replace(draw(*given), target=0.05, limit=0.05)
    )
    monkeypatch.setattr(chance_constrained, "_NEAR_ENOUGH", 0.97)
    bound = cml.plan(task, budget=60).risk
    assert bound.tries == 2
    assert bound.bound == risk.upper_bound(bound.collisions, bound.scenes, risk.SIGNIFICANCES[1]) <= 0.05


def test_a_run_stops_for_uncertainty_that_its_bound_does_not_cover(task, cautious):
    run, far = Run(task.robot, cautious, 1.0), cml.Sphere((2, 2, 2), 0.1, name="far")
    change_scene(run, replace(task.scene, obstacles=[*task.obstacles, far]))
    with pytest.raises(cml.ExecutionError, match="post is uncertain"):
        change_scene(run, uncertain(task, position_std=2 * STD).scene)
    with pytest.raises(cml.ExecutionError, match="below the plan's bound"):
        change_scene(run, replace(task.scene, risk=0.001))


@pytest.fixture(scope="module")
def player(task):
    """A hinge under uncertain position and rotation, with the problem and the segment that ignores that."""
    task = uncertain(task, pose_covariance=np.diag([STD] * 3 + [0.05] * 3) ** 2)
    checker, sample = CollisionChecker(task.robot, task.scene), SceneSample(task.scene, TRAINING, 60, 0)
    (wanted,) = SegmentSequence.as_shown(task, Handling(task.robot, task.scene), 0, StepMemory()).problems
    segment = SegmentSolver(0, lambda: False).solve(wanted)
    return Hinge(checker, segment.path.control, sample, 1.0), wanted.problem, segment, checker, sample


def test_the_hinge_bounds_the_collisions_from_above(player):
    hinge, _, segment, checker, sample = player
    hit = collisions(checker, segment.trajectory, sample).hit
    # Collisions are found in continuous time. The hinge sees samples, which may be a twentieth of a width clearer.
    assert hit.sum() > 5 and (hinge.losses(segment.path.control.ravel())[hit] > 0.95**2).all()


def test_the_hinges_jacobian_matches_finite_differences(player):
    hinge, _, segment, *_ = player
    x = segment.path.control.ravel()
    step = 1e-6 * np.random.default_rng(0).normal(size=len(x))
    scenes, _, distances, jacobian = hinge.distances(x)

    def by_scene(values):
        """A scene's nearest pairs come in no particular order."""
        return np.bincount(scenes, values)

    ahead, behind = (by_scene(hinge.distances(x + side * step).distances) for side in (1, -1))
    apart = (by_scene(distances <= 0) == 0) & (by_scene(distances) > 0)
    assert apart.sum() > 20
    # GJK leaves 0.03 µm of noise in each distance.
    assert ((ahead - behind) / 2)[apart] == pytest.approx(by_scene(jacobian @ step)[apart], abs=1e-7)


def test_an_independent_solver_finds_nothing_better_near_the_bent_motion(player):
    hinge, problem, segment, checker, _ = player
    start, weight = segment.path.control.ravel(), 500.0
    bent, clearance = hinge.bend(problem.qp, [], start, weight), Clearance(checker, segment.path.control)
    axes = np.linalg.solve(np.linalg.cholesky(problem.qp.cost.hessian()).T, np.eye(len(bent))[:, 70:105:3])
    axes = np.c_[axes * problem.qp.free[:, None], 0.1 * (bent - start)]

    def merit(x):
        return problem.qp.cost(x) + weight * hinge.losses(x).mean() + 1e5 * clearance(x).violation

    best = minimize(
        lambda z: merit(bent + axes @ z), np.zeros(13), method="Powell", options={"maxfev": 250}
    ).fun
    assert merit(bent) < merit(start) / 2 and merit(bent) - best < 0.02 * (merit(start) - best)


def test_observations_that_lie_beside_the_given_pose_are_avoided_where_they_are(task):
    seen = np.add(task.obstacles[0].position, [0, 0, 0.04])
    poses = np.random.default_rng(0).normal(seen, 0.005, (200, 3))
    plan = cml.plan(uncertain(task, observed_poses=poses), budget=60)
    assert pybullet_rate(uncertain(task, position=seen), plan, std=0.005) < 0.05
