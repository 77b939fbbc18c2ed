import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from cml_robot.geometry.decomposition import convex_pieces, cut
from cml_robot.geometry.distance_kernels import distances_to_points

BOX = trimesh.creation.box([1, 1, 1]).triangles


def distances(pieces, points):
    points = np.ascontiguousarray(points)
    return np.min([distances_to_points(np.ascontiguousarray(piece), points) for piece in pieces], axis=0)


def heap_of_boxes(rng):
    """Triangles of boxes that pierce each other, and points at their corners, on their faces and within them."""
    triangles = []
    points = []
    for turn in Rotation.from_rotvec(rng.normal(size=(4, 3)) * rng.integers(2)).as_matrix():
        size = rng.uniform(0.03, 0.4, 3)
        centre = rng.uniform(-0.1, 0.1, 3)
        triangles.append(BOX * size @ turn + centre)
        points.append(rng.uniform(-0.7, 0.7, (300, 3)).clip(-0.5, 0.5) * size @ turn + centre)
    return np.concatenate(triangles), np.concatenate(points)


@pytest.mark.parametrize("seed", range(4))
def test_pieces_enclose_surface_and_interior_however_faces_are_wound(seed):
    rng = np.random.default_rng(seed)
    triangles, points = heap_of_boxes(rng)
    triangles[::3] = triangles[::3, ::-1]
    needles = triangles[:3, [0, 0, 1]]
    (pieces,) = convex_pieces([np.concatenate([triangles, triangles[:5], needles])], [1], 8)
    assert 1 < len(pieces) <= 9
    assert distances(pieces, points).max() < 1e-6


@pytest.mark.parametrize("seed", range(20))
def test_any_planes_keep_the_interior(seed):
    rng = np.random.default_rng(seed)
    triangles, points = heap_of_boxes(rng)
    parts = [triangles]
    for _ in range(4):
        # Planes through a corner, along faces, and meeting deep inside, where no triangle is.
        normal = np.eye(3)[rng.integers(3)] if rng.integers(2) else rng.normal(size=3)
        through = triangles[rng.integers(len(triangles)), 0] if rng.integers(2) else rng.choice(points)
        parts = [half for part in parts for half in cut(part, normal, normal @ through) if len(half)]
    assert distances([part.reshape(-1, 3) for part in parts], points).max() < 1e-6


def test_an_open_tube_keeps_its_core():
    cylinder = trimesh.creation.cylinder(0.1, 1)
    parts = [cylinder.triangles[np.abs(cylinder.face_normals[:, 2]) < 0.5]]
    for normal in np.eye(3)[:2]:
        parts = [half for part in parts for half in cut(part, normal, 0.01)]
    core = np.random.default_rng(0).uniform(-1, 1, (200, 3)) * [0.06, 0.06, 0.5]
    assert distances([part.reshape(-1, 3) for part in parts], core).max() < 1e-6


def dumbbell(neck):
    ends = [BOX * 0.1 + [0, 0, z] for z in (-0.2, 0.2)]
    return np.concatenate([*ends, BOX * [neck, neck, 0.3]])


def test_only_what_is_concave_is_split_and_into_few_pieces():
    flat = np.array([[[0, 0, 0], [1, 0, 0], [0, 0.1, 0]], [[0, 0, 0], [0.1, 0, 0], [0, 1, 0.0]]])
    meshes = [
        dumbbell(0.03),
        dumbbell(0.09),
        trimesh.creation.icosphere(2, 0.1).triangles,
        flat,
        flat[:1] * 0,
    ]
    found = convex_pieces(meshes, [1] * 5, 24)
    assert [len(pieces) for pieces in found] == [3, 1, 1, 1, 1]
    assert distances(found[0], [[0.05, 0.0, 0.0]]) == pytest.approx(0.035, abs=0.002)


def test_the_worst_mesh_is_cut_first_and_each_copy_counts():
    meshes = [dumbbell(0.06), dumbbell(0.01)]
    assert [len(pieces) for pieces in convex_pieces(meshes, [1, 2], 4)] == [1, 3]
