import numba
import numpy as np
import pytest
from scipy.optimize import nnls
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from cml_robot.geometry import distance_kernels
from cml_robot.geometry.poses import pose_matrix, transform
from cml_robot.geometry.shapes import Box, Cylinder, Sphere
from cml_robot.geometry.support_tables import support_table

NO_TABLE = np.zeros(0, dtype=np.uint32)

# Called from Python, these steps would run as Python.
penetration, separation, support = (
    numba.njit(error_model="numpy")(step)
    for step in (distance_kernels.penetration, distance_kernels.separation, distance_kernels.support)
)


def placed(shape):
    (solid,) = shape.solids
    return np.array(solid.vertices), float(solid.disc), float(solid.radius), shape.pose, solid.table


def distance(a, b, enough=np.inf):
    return separation(a, b, (0.3, -0.2, 0.9), (0.0, 0.0, 0.0), enough, np.zeros((4, 7)))[0]


def turned(rng):
    return Rotation.from_rotvec(rng.normal(0, 2, 3)).as_quat()


def least_norm(points):
    """Distance from the origin to the hull of points, by Lawson and Hanson's active-set method."""
    weights = nnls(np.vstack([points.T, np.ones(len(points))]), np.array([0, 0, 0, 1.0]))[0]
    return np.linalg.norm(weights @ points) / weights.sum()


def test_ball_to_box_and_cylinder_match_the_formulas():
    rng = np.random.default_rng(0)
    for _ in range(200):
        size, at = 10 ** rng.uniform(-3, 0, 3), rng.normal(0, 0.5, 3)
        box = Box(rng.normal(size=3), size, orientation=turned(rng))
        cylinder = Cylinder(box.position, size[0], size[2], orientation=box.orientation)
        ball = placed(Sphere(transform(box.pose, at), 0.01))
        beyond = abs(at) - size / 2, [np.hypot(*at[:2]) - size[0], abs(at[2]) - size[2] / 2]
        for shape, excess in zip((box, cylinder), beyond, strict=True):
            exact, found = np.linalg.norm(np.maximum(excess, 0)) - 0.01, distance(ball, placed(shape))
            assert found <= exact + 1e-12
            assert exact < 0 or found > exact - 1e-6


@pytest.mark.parametrize("squash", [(1, 1, 1), (1, 1, 0), (1, 0, 0), (1, 1, 1e-9)])
def test_hulls_match_an_independent_solver_even_when_flat(squash):
    rng = np.random.default_rng(1)
    for _ in range(100):
        a, b = (
            (rng.normal(0, 0.1, (rng.integers(1, 12), 3)) * squash, 0.0, 0.0, pose, NO_TABLE)
            for pose in (pose_matrix(rng.normal(0, 0.15, 3), turned(rng)) for _ in range(2))
        )
        exact = least_norm((transform(a[3], a[0])[:, None] - transform(b[3], b[0])).reshape(-1, 3))
        assert max(distance(a, b), 0) == pytest.approx(exact, abs=1e-6)
        assert distance(a, b, enough=0.02) <= exact + 1e-12


@pytest.mark.parametrize("apart", [0.5, 1e-3, 1e-6, 0])
def test_parallel_faces(apart):
    table = placed(Box([0, 0, -0.5], [100, 100, 1]))
    for shape in (Box([0.3, 0, 0.1 + apart], [0.2] * 3), Cylinder([0.3, 0, 0.1 + apart], 0.05, 0.2)):
        found = distance(placed(shape), table)
        assert found <= apart + 1e-12 and max(found, 0) > apart - 2e-6


def test_penetration_is_a_way_out_and_usually_the_shortest():
    rng = np.random.default_rng(2)
    shortest = []
    for _ in range(50):
        a, b = (placed(Box(rng.normal(0, 0.03, 3), [0.2, 0.3, 0.25], orientation=turned(rng))) for _ in "ab")
        difference = (transform(a[3], a[0])[:, None] - transform(b[3], b[0])).reshape(-1, 3)
        exact = ConvexHull(difference).equations[:, 3].max()
        depth, normal, _ = penetration(a, b, (0.0, 0.0, 1.0), np.zeros((4, 7)))
        assert depth == pytest.approx((difference @ normal).min()) and depth <= exact + 1e-9
        shortest.append(depth > 1.1 * exact)
    assert np.mean(shortest) > 0.8


@pytest.mark.parametrize("squash", [(1, 1, 1), (1, 1, 0), (1, 0.01, 0.01)])
def test_a_support_table_loses_no_farthest_vertex(squash):
    rng = np.random.default_rng(4)
    vertices = np.round(rng.normal(0, 1, (200, 3)), 1) * squash  # with ties
    solid = (vertices, 0.0, 0.0, np.eye(4), support_table(vertices))
    on_edges_of_cells = rng.integers(-4, 5, (1000, 3)).astype(float)
    for direction in [*rng.normal(size=(1000, 3)), *on_edges_of_cells]:
        height = np.dot(support(solid, tuple(direction)), direction)
        assert height == pytest.approx((vertices @ direction).max(), abs=1e-12)
