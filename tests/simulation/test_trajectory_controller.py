import numpy as np
import pytest

from cml_robot.errors import InputError
from cml_robot.motion.trajectory import Trajectory
from cml_robot.simulation.trajectory_controller import TrajectoryController, Waypoint

REST = [0.0, 0.0]


@pytest.fixture
def controller():
    return TrajectoryController(["a", "b"], np.zeros(2))


@pytest.mark.parametrize(("derivatives", "share"), [(0, 0.25), (1, 0.15625), (2, 0.103515625)])
def test_the_given_derivatives_choose_linear_cubic_or_quintic(controller, derivatives, share):
    controller.follow(["b", "a"], [Waypoint(4.0, [2.0, 1.0], *[REST] * derivatives)], now=10.0)
    assert controller.sample(11.0)[0] == pytest.approx([share, 2 * share])
    assert np.array(controller.sample(15.0)).tolist() == [[1, 2], REST, REST]


def test_it_reads_a_trajectory_as_the_certificate_does(controller):
    states = np.random.default_rng(0).normal(size=(3, 5, 2))
    states[1:, -1] = 0
    trajectory = Trajectory(["a", "b"], np.array([0, 3, 4, 9, 11]) * 10**8, *states)
    controller.follow(["a", "b"], list(map(Waypoint, trajectory.times, *states)), now=2.0)
    for time in np.linspace(0, 1.09, 30):
        expected = [trajectory.sample(time, derivative) for derivative in range(3)]
        np.testing.assert_allclose(controller.sample(2.0 + time), expected, atol=1e-7)


def test_a_stamp_delays_the_start_or_skips_it(controller):
    points = [Waypoint(0.0, [1.0, 1.0]), Waypoint(2.0, [3.0, 3.0])]
    controller.follow(["a", "b"], points, now=0.0, delay=2.0)
    assert controller.sample(1.0)[0] == pytest.approx([0.5, 0.5])
    controller.follow(["a", "b"], points, now=5.0, delay=-1.0)
    assert controller.sample(5.0)[0] == pytest.approx([2, 2])


@pytest.mark.parametrize(
    ("names", "points", "cause"),
    [
        (["a"], [Waypoint(1, [0])], "joints"),
        (["a", "c"], [Waypoint(1, REST)], "joints"),
        (["a", "b"], [], "empty"),
        (["a", "b"], [Waypoint(-1, REST)], "past"),
        (["a", "b"], [Waypoint(1, REST), Waypoint(1, REST)], "increase"),
        (["a", "b"], [Waypoint(1, REST, [0, 2e-7])], "last point"),
        (["a", "b"], [Waypoint(1, [])], "0 positions"),
        (["a", "b"], [Waypoint(1, REST, REST, [0])], "1 accelerations"),
        (["a", "b"], [Waypoint(1, REST, effort=REST)], "efforts"),
        (["a", "b"], [Waypoint(1, [0, np.nan])], "finite"),
    ],
)
def test_a_rejected_trajectory_does_not_stop_the_arm(controller, names, points, cause):
    controller.follow(["a", "b"], [Waypoint(2.0, [2.0, 2.0])], now=0.0)
    with pytest.raises(InputError, match=cause):
        controller.follow(names, points, now=0.5)
    assert controller.sample(1.0)[0] == pytest.approx([1, 1])


def test_values_that_would_overflow_are_rejected():
    with pytest.raises(InputError, match="positions beyond"):
        TrajectoryController(["a"], np.zeros(1)).follow(["a"], [Waypoint(1e-9, [1e308])], 0.0)
