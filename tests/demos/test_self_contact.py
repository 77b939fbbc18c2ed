import numpy as np

from cml_robot.collision.checker import CollisionChecker
from cml_robot.demos.self_contact import touches_itself
from cml_robot.scene.scene import Scene


def test_agrees_with_the_planners_distances(panda):
    positions = np.random.default_rng(0).uniform(panda.limits.lower, panda.limits.upper, (300, 7))
    expected = CollisionChecker(panda, Scene([])).slack(positions, 0.01) < 1e-3
    assert 0 < expected.sum() < 300
    assert (touches_itself(panda, positions) == expected).all()
