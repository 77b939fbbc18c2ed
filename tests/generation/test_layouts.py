from dataclasses import replace

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

import cml_robot as cml
from cml_robot.generation.layouts import Layouts, Range
from cml_robot.scene.mappings import as_objects

TABLE = cml.Box((0.5, 0, -0.02), (0.4, 0.4, 0.04), name="table")
PUCK = cml.Cylinder((0.5, 0, 0.01), 0.02, 0.02, name="puck")
WIDE = Range(0.3, 1.0)
STILL = Range(0.0, 0.0)


def layouts(obstacles, objects, **ranges):
    things = as_objects(objects, "objects")
    scene = cml.Scene(obstacles, objects=things)
    return Layouts(scene, {thing.name: ranges.get(thing.name, WIDE) for thing in things})


def positions(varied, count=40):
    """(count, objects, 3)."""
    drawn = [varied.draw(np.random.default_rng(seed)) for seed in range(count)]
    return np.array([[thing.position for thing in layout] for layout in drawn])


def mesh(name, *boxes):
    parts = [trimesh.creation.box(np.ptp(box, axis=0)).subdivide() for box in boxes]
    for part, box in zip(parts, boxes):
        part.apply_translation(np.mean(box, axis=0))
    joined = trimesh.util.concatenate(parts)
    # Without one face it is open, and so is taken triangle by triangle.
    return cml.Mesh((0, 0, 0), joined.vertices, joined.faces[1:], name=name)


def test_shifts_and_turns_fill_their_range_and_keep_height_and_tilt():
    lying = replace(PUCK, position=(0.5, 0, 0.02), orientation=Rotation.from_euler("x", np.pi / 2).as_quat())
    varied = layouts([TABLE], [lying], puck=Range(0.05, 0.5))
    poses = np.array([varied.draw(np.random.default_rng(seed))[0].pose for seed in range(60)])
    shifts = np.linalg.norm(poses[:, :3, 3] - lying.position, axis=1)
    turns = Rotation.from_matrix(poses[:, :3, :3] @ lying.pose[:3, :3].T).as_rotvec()
    assert 0.045 < shifts.max() <= 0.05 and not varied.notes
    assert -0.5 <= turns[:, 2].min() < -0.4 and 0.4 < turns[:, 2].max() <= 0.5
    np.testing.assert_allclose(turns[:, :2], 0, atol=1e-12)
    np.testing.assert_allclose(poses[:, 2, 3], 0.02)


@pytest.mark.parametrize("table", [TABLE, mesh("table", [[0.3, -0.2, -0.04], [0.7, 0.2, 0]])])
@pytest.mark.parametrize("height", [-0.004, 0.0, 0.004])
def test_an_object_stays_on_its_table(table, height):
    offsets = positions(layouts([table], [replace(PUCK, position=(0.5, 0, 0.01 + height))]))[:, 0, :2] - [
        0.5,
        0,
    ]
    assert 0.15 < np.abs(offsets).max() <= 0.2 - 0.009


def test_a_board_stays_on_both_its_trestles():
    trestles = [cml.Box((x, 0, -0.02), (0.06, 0.3, 0.04)) for x in (0.32, 0.68)]
    board = cml.Box((0.5, 0, 0.01), (0.4, 0.05, 0.02), name="board")
    offsets = positions(layouts(trestles, [board], board=Range(0.1, 0)), 10)[:, 0] - board.position
    assert np.abs(offsets[:, 0]).max() < 0.012 and np.abs(offsets[:, 1]).max() > 0.04


WALL = [[0.58, -0.2, 0.0], [0.6, 0.2, 0.1]]
GRID = np.mgrid[0.3:0.7:0.01, -0.2:0.2:0.01].reshape(2, -1).T
SCAN = np.vstack(
    [np.c_[GRID, np.full(len(GRID), 0.002)], [(0.58, y, 0.01) for y in np.arange(-0.2, 0.2, 0.005)]]
)


@pytest.mark.parametrize(
    "obstacles",
    [
        [TABLE, cml.Box((0.59, 0, 0.05), (0.02, 0.4, 0.1))],
        [mesh("bench", [[0.3, -0.2, -0.04], [0.7, 0.2, 0]], WALL)],
        [TABLE, cml.Box((0.59, 0, 0.0015), (0.02, 0.4, 0.003))],
        [cml.PointCloud(points=SCAN)],
    ],
)
def test_an_object_keeps_clear_of_a_wall(obstacles):
    reach = positions(layouts(obstacles, [PUCK], puck=Range(0.09, 0)))[:, 0, 0] + PUCK.radius
    assert 0.54 < reach.max() <= 0.58 - 0.02 + 0.001


@pytest.mark.parametrize("other", [Range(0.1, 0), STILL])
def test_objects_keep_clear_of_each_other(other):
    second = replace(PUCK, name="other", position=(0.57, 0, 0.01))
    drawn = positions(layouts([TABLE], [PUCK, second], puck=Range(0.1, 0), other=other))
    assert 0.06 - 1e-5 <= np.linalg.norm(drawn[:, 0] - drawn[:, 1], axis=1).min() < 0.08
    assert (drawn[:, 1] == second.position).all() == (other == STILL)


@pytest.mark.parametrize(("own", "least", "most"), [(STILL, 0, 1e-12), (Range(0.1, 0), 0.02, 0.041)])
def test_an_object_moves_with_the_one_that_it_stands_on(own, least, most):
    tray = cml.Cylinder((0.5, 0, 0.0015), 0.05, 0.003, name="tray")
    drawn = positions(layouts([TABLE], [replace(PUCK, position=(0.5, 0, 0.013)), tray], puck=own))
    assert np.ptp(drawn[:, 1, 0]) > 0.2
    assert least <= np.linalg.norm(drawn[:, 0, :2] - drawn[:, 1, :2], axis=1).max() <= most


def test_an_object_on_a_slope_stays_there():
    tilt = Rotation.from_euler("y", 0.3)
    ramp = replace(TABLE, name="ramp", position=(0.5, 0, 0), orientation=tilt.as_quat())
    puck = replace(PUCK, position=tilt.apply([0, 0, 0.03]) + [0.5, 0, 0], orientation=tilt.as_quat())
    varied = layouts([ramp], [puck])
    assert "puck is held by ramp" in varied.notes[0]
    assert (positions(varied, 2) == puck.position).all()


def test_an_object_with_no_room_is_named():
    post = cml.Cylinder((0.5, 0, -0.02), 0.011, 0.04)
    with pytest.raises(cml.PlanningError, match="no place was found for puck"):
        positions(layouts([post], [PUCK], puck=Range(2.0, 0)), 1)


def test_observed_poses_cannot_be_moved():
    seen = replace(
        PUCK, observed_poses=np.random.default_rng(0).normal(PUCK.position, 0.001, (500, 3)).tolist()
    )
    with pytest.raises(cml.InputError, match="puck has observed_poses"):
        layouts([TABLE], [seen])
