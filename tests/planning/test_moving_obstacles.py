from dataclasses import replace

import numpy as np
import pytest

import cml_robot as cml
from cml_robot.collision.checker import CollisionChecker

# It reaches the middle of the swing just when the hand does.
BALL = cml.Sphere((0.51, 0, 0.47), 0.04, name="ball", velocity=(-0.1, 0, 0), horizon=2.2)


@pytest.fixture(scope="module")
def task(panda):
    u = np.linspace(0, 1, 80)
    path = panda.home + np.outer(1.6 * u**2 * (3 - 2 * u) - 0.8, np.eye(7)[0])
    return cml.Task(panda, cml.fit_reference([cml.Demonstration(panda.joint_names, 4 * u, path)]))


def test_it_is_avoided_where_it_will_be(panda, task):
    heedless = cml.plan(replace(task, obstacles=[cml.Sphere(BALL.position, BALL.radius)]))
    heedful = cml.Plan.from_bytes(cml.plan(replace(task, obstacles=[BALL])).to_bytes())
    with cml.Simulator(panda, [BALL]) as simulator:
        assert simulator.execute(heedless).collisions > 0
        assert simulator.execute(heedful).min_clearance > 0.008
    assert any("horizon of 2.2 s" in note for note in heedful.notes)


@pytest.mark.parametrize(
    "shape", [cml.Box((0.7, 0, 0.5), (0.1, 0.2, 0.05)), cml.Cylinder((0.7, 0, 0.5), 0.05, 0.2)]
)
def test_its_lane_covers_every_place_that_its_bound_allows(panda, shape):
    rng = np.random.default_rng(0)
    shape = replace(shape, orientation=(0.5, 0.5, -0.5, 0.5))
    positions = panda.home + rng.normal(0, 0.2, (30, 7))

    def distances(obstacle):
        return CollisionChecker(panda, cml.Scene([obstacle])).obstacle_distances(positions)

    along = distances(replace(shape, velocity=(-0.06, 0.08, 0), max_speed=0.2, horizon=1.5))
    places = shape.position + np.outer(np.linspace(0, 0.3, 60), [-0.6, 0.8, 0])
    assert along == pytest.approx(
        np.min([distances(replace(shape, position=at)) for at in places], axis=0), abs=1e-3
    )
    anywhere = distances(replace(shape, max_speed=0.1, horizon=0.5))
    is_measured = distances(shape) < 0.25
    assert anywhere[is_measured] == pytest.approx(
        np.maximum(distances(shape) - 0.05, 0)[is_measured], abs=1e-6
    )


def test_without_a_horizon_the_lane_has_no_end(task):
    with pytest.raises(cml.PlanningError, match="ball"):
        cml.plan(replace(task, obstacles=[replace(BALL, position=(9, 0, 0.2), horizon=None)]))


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"max_speed": 0.1}, "needs a horizon"),
        ({"horizon": 1}, "needs a velocity"),
        ({"velocity": (1, 0, 0), "max_speed": 0.5}, "above its max_speed"),
        ({"velocity": (1, 0, 0), "position_std": 0.01}, "uncertain"),
    ],
)
def test_an_unbounded_or_contradictory_motion_is_refused(keys, cause):
    with pytest.raises(cml.InputError, match=cause):
        cml.Sphere((1, 0, 0), 0.1, **keys)
