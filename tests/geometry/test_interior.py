"""Seeded properties: no flaw of a mesh changes what is inside it."""

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from cml_robot.geometry.meshes import inside_mesh
from cml_robot.geometry.rays import RayCaster


def cube(size=2.0, centre=(0, 0, 0)):
    return trimesh.creation.box([size] * 3).triangles + centre


def sheet_bin(depth):
    soup = trimesh.creation.box([1, 1, depth]).triangles
    return soup[soup[:, :, 2].min(axis=1) < 0]


def thick_bin(depth):
    profile = np.array([[0, 0], [0.6, 0], [0.6, depth], [0.5, depth], [0.5, 0.1], [0, 0.1]])
    return trimesh.creation.revolve(profile, sections=12).triangles


RING = trimesh.creation.annulus(0.5, 1.0, 0.4, sections=12).triangles
BALL = trimesh.creation.icosphere(1).triangles
# Triangles, the points inside, and the points outside.
SHAPES = {
    "cube": (cube(), [[0, 0, 0], [0.9, 0.9, -0.9]], [[1.1, 0, 0]]),
    "nested": (np.r_[cube(), cube(1.0)], [[0, 0, 0], [0.7, 0, 0]], [[0, 1.1, 0]]),
    "overlapping": (np.r_[cube(), cube(2, (1, 1, 1))], [[0.5, 0.5, 0.5], [1.5, 1.5, 1.5]], [[1.5, -0.5, 0]]),
    "sharing a face": (np.r_[cube(), cube(2, (2, 0, 0))], [[0, 0, 0], [2, 0, 0]], [[0, 0, 1.1]]),
    "sharing a corner": (np.r_[cube(), cube(1, (0.5, 0.5, 0.5))], [[0.5, 0.5, 0.5]], [[0, 0, 1.1]]),
    "ball with a small hole": (BALL[1:], [[0, 0, 0], [0.2, 0.3, 0]], [[0.9, 0.9, 0]]),
    "ring": (RING, [[0.7, 0.05, 0.01]], [[0, 0, 0], [0.4, 0, 0]]),
    "bin of sheets": (sheet_bin(1.8), [], [[0, 0, -0.85], [0.45, 0.45, -0.85], [0, 0, 0]]),
    "thick bin": (thick_bin(1.0), [[0.55, 0.01, 0.5]], [[0, 0, 0.2], [0.4, 0, 0.9]]),
}


def mixed(soup, rng):
    return np.where(rng.random((len(soup), 1, 1)) < 0.5, soup, soup[:, ::-1])


def split(soup, rng):
    """The same surface, with half of the triangles cut in two at an edge that their neighbours keep whole."""
    chosen = rng.random(len(soup)) < 0.5
    a, b, c = np.moveaxis(soup[chosen], 1, 0)
    return np.r_[soup[~chosen], np.stack([a, (a + b) / 2, c], 1), np.stack([(a + b) / 2, b, c], 1)]


FLAWS = [
    lambda soup, rng: np.r_[soup, soup],
    lambda soup, rng: np.r_[soup, soup[:, ::-1]],
    lambda soup, rng: np.r_[soup, soup[rng.random(len(soup)) < 0.3]],
    mixed,
    split,
    lambda soup, rng: soup + rng.normal(0, rng.choice([1e-8, 1e-6, 1e-4]), soup.shape),
    lambda soup, rng: soup + 0.003 * (soup.mean(axis=1, keepdims=True) - soup),
]


def inside(soup, points):
    return inside_mesh(
        soup.reshape(-1, 3), np.arange(3 * len(soup)).reshape(-1, 3), np.array(points)
    ).tolist()


@pytest.mark.parametrize("name", SHAPES)
def test_flaws_change_nothing(name):
    clean, within, without = SHAPES[name]
    expected = [True] * len(within) + [False] * len(without)
    assert inside(clean, within + without) == expected
    rng = np.random.default_rng(0)
    for flaws in [*np.arange(len(FLAWS))[:, None], *rng.integers(len(FLAWS), size=(8, 3))]:
        turn = Rotation.from_rotvec(rng.normal(size=3)).as_matrix()
        soup = clean @ turn
        for flaw in flaws:
            soup = FLAWS[flaw](soup, rng)
        assert inside(soup, (within + without) @ turn) == expected, flaws


def test_a_watertight_bin_is_open_however_deep():
    soup = mixed(thick_bin(10.0), np.random.default_rng(0))
    assert inside(np.r_[soup, soup], [[0, 0, 0.2], [0.55, 0.01, 5]]) == [False, True]


def test_a_torus_agrees_with_its_equation():
    angles = np.linspace(0, 2 * np.pi, 33)
    soup = trimesh.creation.revolve(
        np.c_[1 + 0.3 * np.cos(angles), 0.3 * np.sin(angles)], sections=64
    ).triangles
    points = np.random.default_rng(0).uniform(-1, 1, (2000, 3)) * [1.4, 1.4, 0.35]
    depth = 0.3 - np.hypot(np.hypot(points[:, 0], points[:, 1]) - 1, points[:, 2])
    sure = np.abs(depth) > 0.01
    assert inside(soup, points[sure]) == (depth[sure] > 0).tolist()


def test_rays_leave_a_cube_where_they_should():
    rng = np.random.default_rng(0)
    origins = rng.uniform(-1, 1, (200, 3))
    directions = rng.normal(size=(200, 3))
    expected = ((np.sign(directions) - origins) / directions).min(axis=1)
    np.testing.assert_allclose(RayCaster(cube()).free_lengths(origins, directions), expected)
