import numpy as np
import pytest

import cml_robot as cml
from cml_robot.collision.checker import CollisionChecker
from cml_robot.collision.contact_kernels import REGION
from cml_robot.geometry.poses import transform
from cml_robot.reference.fitting import fit_reference
from cml_robot.safety.plan import Plan
from cml_robot.scene.mappings import scene_from_dict, scene_to_dict
from cml_robot.scene.scene import Region, Scene

TILT = {"orientation": (0.1, 0.2, 0.3, 0.93)}
DEPTHS = [
    (cml.Sphere((0.1, 0, 0.4), 0.7, **TILT), lambda p: 0.7 - np.linalg.norm(p, axis=1)),
    (cml.Box((0.1, 0, 0.4), (1.2, 0.9, 1.4), **TILT), lambda p: ([0.6, 0.45, 0.7] - np.abs(p)).min(axis=1)),
    (
        cml.Cylinder((0.1, 0, 0.4), 0.5, 1.2, **TILT),
        lambda p: np.minimum(0.5 - np.hypot(p[:, 0], p[:, 1]), 0.6 - np.abs(p[:, 2])),
    ),
]
ONLY_REGIONS = np.array([-np.inf, -np.inf, 9.0])


@pytest.mark.parametrize(("shape", "depth"), DEPTHS)
def test_depths_and_gradients(panda, shape, depth):
    checker = CollisionChecker(panda, Scene(regions=[shape]))
    positions = np.random.default_rng(0).uniform(panda.limits.lower, panda.limits.upper, (10, 7))
    for q, found in zip(positions, checker.nearest(positions, ONLY_REGIONS)[0][:, REGION], strict=True):
        poses = np.linalg.inv(shape.pose) @ panda.link_poses(q)
        each = [depth(transform(poses[h.link], h.vertices)).min() - h.radius for h in panda.hulls if h.link]
        assert found == pytest.approx(min(each))
    step = 1e-7 * np.arange(1, 8)
    here, ahead, behind = (checker.contacts(positions + k * step, ONLY_REGIONS) for k in (0, 1, -1))
    assert here.gradient @ step == pytest.approx((ahead.distance - behind.distance) / 2, abs=1e-9)


def test_a_motion_that_leaves_a_region_on_its_way_is_refused_or_bent(panda):
    times = np.linspace(0, 4, 80)
    positions = np.tile(panda.home, (len(times), 1))
    positions[:, 0] -= 1.2 * np.cos(np.pi * times / 4)
    reference = fit_reference(
        [cml.Demonstration(joint_names=panda.joint_names, times=times, positions=positions)]
    )
    trajectory = cml.plan(cml.Task(panda, reference)).trajectory
    with pytest.raises(cml.PlanningError, match=r"leaves cell at [12]\.") as refusal:
        cml.certify(panda, trajectory, Scene(regions=[cml.Box((-0.7, 0, 0), (2, 4, 4), name="cell")]))
    assert refusal.value.obstacle == "cell"
    cell = cml.Box((-0.68, 0, 0), (2, 4, 4))
    bent = cml.plan(cml.Task(panda, reference, regions=[cell]), budget=60).trajectory
    poses = panda.link_poses(bent.sample(np.linspace(0, bent.duration, 300)))
    assert max(transform(pose[h.link], h.vertices)[:, 0].max() for pose in poses for h in panda.hulls) < 0.32
    above = cml.Box((0, 0, 1.4), (2, 2, 2))
    with pytest.raises(cml.PlanningError, match="panda_link[12] leaves region_0"):
        cml.certify(panda, trajectory, Scene(regions=[above]))
    scene = Scene(regions=[Region(above, "tool")])
    plan = Plan(trajectory, cml.certify(panda, trajectory, scene), scene)
    assert Plan.from_bytes(plan.to_bytes()).scene == scene


def test_regions_are_part_of_the_fingerprint_and_the_written_form():
    ball = {"shape": "sphere", "radius": 1, "position": [0, 0, 0], "name": "a"}
    forms = [{}, {"obstacles": [ball]}, {"regions": [ball]}, {"regions": [ball | {"applies_to": "tool"}]}]
    scenes = [scene_from_dict(form, "scene") for form in forms]
    assert len({scene.fingerprint for scene in scenes}) == 4
    assert [scene_from_dict(scene_to_dict(scene), "scene") for scene in scenes] == scenes
    with pytest.raises(cml.InputError, match=r"regions\[0\]: applies_to"):
        scene_from_dict({"regions": [ball | {"applies_to": "hand"}]}, "scene")
