import subprocess
import sys

import numpy as np
import pytest
import trimesh

from cml_robot.errors import ExecutionError, InputError
from cml_robot.geometry.shapes import Box, Cylinder, Mesh, Sphere
from cml_robot.simulation.simulator import Measurement, Simulator


@pytest.fixture
def simulator(panda):
    with Simulator(panda) as simulator:
        yield simulator


def tool(robot, q):
    return robot.tool_pose(q)[..., :3, 3]


def clearance(simulator, *obstacles):
    simulator.set_obstacles(obstacles)
    return simulator.measure().clearance


def test_motors_hold_the_arm_against_gravity(simulator, panda):
    for _ in range(240):
        simulator.step()
    assert simulator.positions == pytest.approx(panda.home, abs=1e-4)
    assert simulator.velocities == pytest.approx(0, abs=1e-3)
    assert simulator.measure() == Measurement(0.25, 0)


def test_motors_have_finite_strength(simulator, panda):
    simulator.command(panda.home + np.eye(7)[0], np.zeros(7))
    simulator.step()
    assert 0 < simulator.positions[0] - panda.home[0] < 0.05


def test_a_plan_is_tracked_closely_and_stays_clear(panda, example_task, example_plan):
    with Simulator(panda, example_task.scene.obstacles) as simulator:
        execution = simulator.execute(example_plan)
    error = tool(panda, execution.positions) - tool(panda, example_plan.trajectory.sample(execution.times))
    assert np.linalg.norm(error, axis=1).max() < 3e-4
    assert execution.times[-1] >= example_plan.trajectory.duration
    assert execution.collisions == 0
    # PyBullet inflates the arm's meshes by a millimetre or so.
    assert example_plan.certificate.clearance - 0.002 < execution.min_clearance < 0.1


def test_a_simulator_without_obstacles_uses_those_of_the_plan(panda, example_plan):
    with Simulator(panda) as simulator:
        execution = simulator.execute(example_plan)
        assert execution.min_clearance == pytest.approx(example_plan.certificate.clearance, abs=0.003)
        assert simulator.measure().clearance == 0.25


def test_an_obstacle_that_the_plan_did_not_know_is_hit(panda, example_plan):
    middle = example_plan.trajectory.sample(example_plan.trajectory.duration / 4)
    hand = panda.link_poses(middle)[panda.link_names.index("panda_hand"), :3, 3]
    with Simulator(panda, [Sphere(hand, 0.02)]) as simulator:
        execution = simulator.execute(example_plan)
    assert execution.collisions >= 1
    assert execution.min_clearance <= 0


@pytest.mark.parametrize(
    "below",
    [
        Box((0, 0, -0.15), (0.6, 0.6, 0.1)),
        Box((0, 0, -0.15), (0.6, 0.1, 0.6), orientation=(0.5**0.5, 0, 0, 0.5**0.5)),
        Cylinder((0, 0, -0.2), 0.3, 0.2),
        Sphere((0, 0, -0.3), 0.2),
    ],
)
def test_distance_to_each_shape_under_the_base(simulator, below):
    assert clearance(simulator, below) == pytest.approx(0.1, abs=0.003)
    assert clearance(simulator) == 0.25


def test_a_mesh_is_concave(simulator, panda):
    """Two walls with the arm between them: their convex hull would hold the arm."""
    walls = [Box((0, side, 0.3), (1.0, 0.02, 1.0)) for side in (-0.25, 0.25)]
    mesh = trimesh.util.concatenate([trimesh.creation.box(wall.size, wall.pose) for wall in walls])
    expected = clearance(simulator, *walls)
    assert 0.05 < expected < 0.2
    assert clearance(simulator, Mesh((0, 0, 0), mesh.vertices, mesh.faces)) == pytest.approx(
        expected, abs=0.002
    )
    assert clearance(simulator, Mesh((0, 0.25, 0), mesh.vertices, mesh.faces)) <= 0


@pytest.mark.parametrize("side", [-1, 1])
def test_both_fingers_stay_open(simulator, panda, side):
    """One of them only mimics the other."""
    for _ in range(50):
        simulator.step()
    assert clearance(simulator, Sphere(tool(panda, panda.home) + (0, side * 0.045, 0), 0.002)) < 0
    assert clearance(simulator, Sphere(tool(panda, panda.home), 0.002)) > 0.03


def test_allowed_contacts_neither_count_nor_push(simulator, panda):
    finger = tool(panda, panda.home) + (0, 0.045, 0)
    touching = ("panda_leftfinger", "panda_rightfinger")
    assert clearance(simulator, Sphere(finger, 0.01, touchable_by=touching)) > 0
    for _ in range(50):
        simulator.step()
    assert simulator.measure().contacts == 0
    assert simulator.positions == pytest.approx(panda.home, abs=1e-4)
    assert clearance(simulator, Sphere(finger, 0.01)) < 0
    assert simulator.measure().contacts == 1


def test_bad_input_is_refused_and_changes_nothing(simulator, panda):
    before = clearance(simulator, Sphere((0, 0, -0.3), 0.2))
    with pytest.raises(InputError, match="'thumb'"):
        simulator.set_obstacles([Sphere((1, 0, 0), 0.1, touchable_by=["thumb"])])
    with pytest.raises(InputError, match="7 finite"):
        simulator.command(np.full(7, np.nan), np.zeros(7))
    with pytest.raises(InputError, match="7 finite"):
        simulator.reset([0, 0])
    assert simulator.measure().clearance == before


def test_a_closed_simulator_does_not_reach_the_next_one(panda):
    with Simulator(panda) as first:
        pass
    with Simulator(panda) as second:
        first.close()
        with pytest.raises(ExecutionError, match="closed"):
            first.step()
        assert second.positions == pytest.approx(panda.home)


@pytest.mark.skipif(sys.platform != "linux", reason="only X11 needs DISPLAY")
def test_a_window_needs_a_display(panda, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    with pytest.raises(ExecutionError, match="DISPLAY"):
        Simulator(panda, gui=True)


def test_pybullet_prints_nothing():
    code = """
from cml_robot.simulation.simulator import Simulator
from cml_robot.robot.robot import Robot
print("before")
with Simulator(Robot.load("panda")) as simulator:
    simulator.step()
print("after")
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("before\nafter\n", "")
