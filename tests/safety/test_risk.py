from dataclasses import replace

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation
from scipy.stats import binom

from cml_robot.collision.checker import CollisionChecker
from cml_robot.errors import PlanningError
from cml_robot.geometry.pose_uncertainty import displaced
from cml_robot.geometry.shapes import Box, Cylinder, Mesh, Sphere
from cml_robot.motion.trajectory import Trajectory
from cml_robot.safety import risk
from cml_robot.safety.certificate import certify
from cml_robot.safety.sample_collisions import collisions
from cml_robot.scene.samples import FRESH, TRAINING, VALIDATION, SceneSample
from cml_robot.scene.scene import Scene

COVARIANCE = np.diag([0.03, 0.02, 0.03, 0.2, 0.1, 0.3]) ** 2


def swing(robot, angle=1.2):
    rest = np.zeros((2, 7))
    ends = robot.home + np.outer([-0.5, 0.5], angle * np.eye(7)[0])
    return Trajectory(robot.joint_names, np.array([0, 2 * 10**9]), ends, rest, rest)


def fails_certificate(robot, trajectory, shape, pose):
    turn = Rotation.from_matrix(pose[:3, :3]).as_quat()
    try:
        certify(robot, trajectory, Scene([replace(shape, position=pose[:3, 3], orientation=turn)], 1e-4))
    except PlanningError:
        return True
    return False


def test_the_bound_is_the_binomial_tail():
    assert risk.upper_bound(0, 100, 0.05) == pytest.approx(1 - 0.05**0.01)
    assert binom.cdf(7, 500, risk.upper_bound(7, 500, 0.025)) == pytest.approx(0.025)
    assert risk.upper_bound(5, 5, 0.05) == 1
    assert sum(risk.SIGNIFICANCES) == pytest.approx(0.05)


def test_the_scenes_needed_are_the_fewest_that_suffice():
    needed = risk.scenes_needed(0.02, 0.025)
    assert risk.upper_bound(0, needed, 0.025) <= 0.02 < risk.upper_bound(0, needed - 1, 0.025)
    more = risk.scenes_needed(0.02, 0.025, rate=0.01)
    assert (
        risk.upper_bound(more // 100, more, 0.025) <= 0.02 < risk.upper_bound(more // 200, more // 2, 0.025)
    )


def test_the_passing_rate_passes_as_often_as_it_says():
    counts = np.random.default_rng(0).binomial(5000, risk.passing_rate(0.02, 5000, 0.025, 0.9), 3000)
    assert np.mean([risk.upper_bound(count, 5000, 0.025) <= 0.02 for count in counts]) == pytest.approx(
        0.9, abs=0.02
    )


def test_samples_have_the_stated_covariance_and_are_independent():
    scene = Scene([Sphere((x, 0, 0), 0.1, pose_covariance=COVARIANCE + 1e-4) for x in (1, 2)])
    drawn = [
        SceneSample(scene, role, 20000, 0).offsets(i)
        for role in (TRAINING, VALIDATION, FRESH)
        for i in (0, 1)
    ]
    assert np.cov(drawn[0].T) == pytest.approx(COVARIANCE + 1e-4, rel=0.05, abs=1e-3)
    assert np.corrcoef([each[:, 0] for each in drawn]) == pytest.approx(np.eye(6), abs=0.03)


def test_fresh_observations_stay_together_and_reach_no_other_sample():
    poses = np.random.default_rng(0).normal(0, 0.01, (400, 3))

    def offsets(poses, role, obstacle=0):
        scene = Scene([Sphere((0, 0, 0), 0.1, observed_poses=sign * poses) for sign in (1, -1)])
        return SceneSample(scene, role, 200, 0).offsets(obstacle)

    fresh = offsets(poses, FRESH)
    assert np.array_equal(fresh, -offsets(poses, FRESH, 1))
    held_out = np.isin(poses[:, 0], fresh[:, 0])
    assert held_out.sum() == 200
    for role in (TRAINING, VALIDATION):
        assert np.array_equal(offsets(poses, role), offsets(poses + held_out[:, None], role))


@pytest.mark.parametrize("kind", ["sphere", "plate", "rod", "triangles"])
def test_collisions_agree_with_a_certificate_in_each_scene(panda, kind):
    below = panda.tool_pose(panda.home)[:3, 3] - [0, 0, 0.07]
    shape = {
        "sphere": Sphere(below, 0.04),
        "plate": Box(below, (0.2, 0.001, 0.08)),
        "rod": Cylinder(below, 0.002, 0.1),
        "triangles": Mesh(
            below, [[0, 0, 0.04], [0.1, 0, 0], [0, 0.1, 0], [-0.1, 0, 0.03]], [[0, 1, 2], [0, 2, 3]]
        ),
    }[kind]
    scene, trajectory = Scene([replace(shape, pose_covariance=COVARIANCE, name=kind)], 0), swing(panda)
    sample = SceneSample(scene, FRESH, 80, 0)
    found = collisions(CollisionChecker(panda, scene), trajectory, sample)
    poses = displaced(shape.pose, sample.offsets(0))
    assert found.hit.tolist() == [fails_certificate(panda, trajectory, shape, pose) for pose in poses]
    assert 0.05 < found.rate < 0.7 and found.obstacle == kind and "finger" in found.link


def test_a_mesh_that_lands_round_the_arm_collides(panda):
    ring = trimesh.creation.annulus(r_min=1.0, r_max=5.0, height=4.0, sections=8)
    mesh = Mesh((0, 0, 0), ring.vertices, ring.faces)
    scene = Scene([replace(mesh, observed_poses=[[3.0, 0, 0]] * 4)])
    certify(panda, swing(panda, 0.01), scene)
    assert collisions(
        CollisionChecker(panda, scene), swing(panda, 0.01), SceneSample(scene, FRESH, 2, 0)
    ).hit.all()
