from dataclasses import replace
from pathlib import Path

import pytest

from cml_robot.errors import InputError
from cml_robot.safety.certificate import certify
from cml_robot.safety.plan import Plan
from cml_robot.safety.stages import certify_stages
from cml_robot.scene.scene import Scene
from cml_robot.util import archive

STORED = (Path(__file__).parents[1] / "fixtures/plan-1.zip").read_bytes()


def test_format_1_still_loads_and_still_holds(panda):
    plan = Plan.from_bytes(STORED)
    assert (plan.notes, plan.prior_used, plan.trajectory.duration) == (("generated",), True, 4)
    again = certify(panda, plan.trajectory, plan.scene)
    assert again.obstacle == plan.certificate.obstacle == "ball"
    assert again.clearance == pytest.approx(plan.certificate.clearance, abs=0.002)
    assert Plan.from_bytes(plan.to_bytes()).certificate == plan.certificate


def test_format_1_keeps_uncertainty_and_its_bound():
    plan = Plan.from_bytes((Path(__file__).parents[1] / "fixtures/plan-1-risk.zip").read_bytes())
    ball, crate, cup = plan.scene.obstacles
    assert (ball.position_std, crate.pose_covariance[5][5], len(cup.observed_poses)) == (
        (0.01, 0.01, 0),
        1e-4,
        80,
    )
    assert (plan.scene.risk, plan.risk.scenes) == (0.1, 40) and plan.risk.bound < 0.1


def test_format_2_keeps_the_objects_and_still_holds(panda):
    plan = Plan.from_bytes((Path(__file__).parents[1] / "fixtures/plan-2.zip").read_bytes())
    assert plan.handled == ("block", "block")
    assert [(each.name, each.symmetry) for each in plan.scene.objects] == [("block", 2), ("tray", "round")]
    again = certify_stages(panda, plan.stages(panda), plan.trajectory)
    assert (again.robot, again.scene) == (plan.certificate.robot, plan.certificate.scene)


def test_format_3_keeps_a_cloud_a_moving_obstacle_and_where_it_took_over(panda):
    plan = Plan.from_bytes((Path(__file__).parents[1] / "fixtures/plan-3.zip").read_bytes())
    cloud, ball = plan.scene.obstacles
    assert (cloud.name, ball.velocity, ball.max_speed, ball.horizon) == ("seen", (0, 0.1, 0), 0.12, 6)
    assert plan.first_knot == 4
    again = certify_stages(panda, plan.stages(panda), plan.trajectory, plan.first_knot)
    assert (again.obstacle, again.scene) == ("seen", plan.certificate.scene)
    assert again.clearance == pytest.approx(plan.certificate.clearance, abs=0.002)


def test_a_certificate_fits_only_its_own_motion_and_scene():
    plan = Plan.from_bytes(STORED)
    for change in ({"scene": Scene()}, {"trajectory": plan.trajectory.scaled(2)}):
        with pytest.raises(InputError, match="another trajectory or scene"):
            replace(plan, **change)
    meta, arrays = archive.unpack(STORED, "plan", 1)
    with pytest.raises(InputError, match="another trajectory or scene"):
        Plan.from_bytes(archive.pack("plan", 1, meta, {**arrays, "positions": arrays["positions"] + 1e-9}))
    with pytest.raises(InputError, match="damaged"):
        Plan.from_bytes(archive.pack("plan", 1, meta, {}))
