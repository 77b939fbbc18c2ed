import numpy as np
import pytest

import cml_robot as cml
from cml_robot.collision.checker import CollisionChecker, by_kind
from cml_robot.safety.certificate import certify_with

TURN = np.eye(7)[0]


def swing(robot, start, end):
    rest = np.zeros((2, 7))
    return cml.Trajectory(robot.joint_names, np.array([0, 4 * 10**9]), np.array([start, end]), rest, rest)


@pytest.fixture(scope="module")
def checker(panda):
    """A bottle hangs below the tool at one side, and a divider stands in its way, but not in the arm's."""
    bottle = cml.Cylinder(
        panda.tool_pose(panda.home - 0.8 * TURN)[:3, 3] - [0, 0, 0.13], 0.02, 0.2, name="bottle"
    )
    divider = cml.Box((0.31, 0, 0.2), (0.3, 0.004, 0.3), name="divider")
    return CollisionChecker(panda, cml.Scene([bottle, divider]))


def test_what_is_attached_is_checked_and_is_an_obstacle_where_it_is_left(panda, checker, monkeypatch):
    monkeypatch.setattr(cml.Robot, "__init__", None)  # nothing may load the robot again
    pick, place = panda.home - 0.8 * TURN, panda.home + 0.8 * TURN
    certify_with(checker, swing(panda, pick, place))
    laden = checker.attach("bottle", pick)
    assert [shape.name for shape in laden.scene.obstacles] == ["divider"]
    assert laden.robot.fingerprint != panda.fingerprint
    with pytest.raises(cml.PlanningError, match="bottle .* divider"):
        certify_with(laden, swing(panda, pick, place))

    after = laden.detach(place)
    assert after.robot is panda
    assert after.scene.obstacles[-1].position == pytest.approx(
        panda.tool_pose(place)[:3, 3] - [0, 0, 0.13], abs=1e-6
    )


def test_distances_of_what_is_carried_agree_with_a_robot_that_was_loaded_with_it(panda, checker):
    laden = checker.attach("bottle", panda.home - 0.8 * TURN)
    loaded = CollisionChecker(panda.holding(laden.robot.carried), laden.scene)
    positions = panda.home + np.random.default_rng(0).normal(0, 0.5, (200, 7))
    within = by_kind(obstacles=0.2, self_collision=0.02)
    ours, theirs = (each.nearest(positions, within)[0][:, :2].clip(0) for each in (laden, loaded))
    assert ours == pytest.approx(theirs, abs=0.00101)  # a loaded link has a skin of 1 mm
    assert (ours[:, 0] < checker.obstacle_distances(positions) - 0.01).sum() > 10


def test_an_obstacle_moves_by_name(panda, checker):
    pose = panda.tool_pose(panda.home)
    assert checker.obstacle_distances(panda.home[None]) > 0.05
    assert checker.move("divider", pose).obstacle_distances(panda.home[None]) == 0
    with pytest.raises(cml.InputError, match="did you mean 'divider'"):
        checker.move("divder", pose)
    with pytest.raises(cml.InputError, match="carries nothing"):
        checker.detach(panda.home)
