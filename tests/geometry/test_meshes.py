import numpy as np
import pytest
import trimesh
from scipy.spatial import ConvexHull

from cml_robot.errors import InputError
from cml_robot.geometry.meshes import enclosing_solid, inside_mesh, read_mesh
from cml_robot.geometry.solids import mesh_solids

RING = trimesh.creation.annulus(0.5, 1.0, 0.4, sections=12)
PROBES = np.array([[0.7, 0.05, 0.01], [0.0, 0.01, 0.02], [2.0, 0.0, 0.0]])  # in the wall, the hole, the open


def test_simplified_solid_encloses_every_point():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(1000, 3))
    points *= [0.1, 0.05, 0.03] / np.linalg.norm(points, axis=1, keepdims=True)
    solid = enclosing_solid(points, 0.002)
    assert len(solid.vertices) < 200 and solid.radius <= 0.002
    triangles = solid.vertices[ConvexHull(solid.vertices).simplices]
    for point in points[::3]:
        nearest = trimesh.triangles.closest_point(triangles, np.tile(point, (len(triangles), 1)))
        assert np.linalg.norm(nearest - point, axis=1).min() <= solid.radius


def test_only_convex_parts_become_one_solid():
    cube = trimesh.creation.box()
    assert len(mesh_solids(np.array(cube.vertices), np.array(cube.faces))) == 1
    assert len(mesh_solids(np.array(cube.vertices), np.array(cube.faces[2:]))) == 10
    assert len(mesh_solids(np.array(RING.vertices), np.array(RING.faces))) == len(RING.faces)


def test_fine_meshes_are_judged_alike():
    ball = trimesh.creation.icosphere(3)
    ring = trimesh.creation.annulus(0.5, 1.0, 0.4, sections=150)
    assert len(mesh_solids(np.array(ball.vertices), np.array(ball.faces))) == 1
    assert len(mesh_solids(np.array(ring.vertices), np.array(ring.faces))) == len(ring.faces)


@pytest.mark.parametrize("flaw", ["none", "inside out", "mixed winding", "unwelded"])
def test_inside(flaw):
    vertices, faces = np.array(RING.vertices), np.array(RING.faces)
    if flaw == "unwelded":
        vertices = vertices[faces.ravel()] + np.random.default_rng(0).normal(0, 1e-7, (faces.size, 3))
        faces = np.arange(faces.size).reshape(-1, 3)
    elif flaw != "none":
        step = 1 if flaw == "inside out" else 2
        faces[::step] = faces[::step, ::-1]
    assert inside_mesh(vertices, faces, PROBES).tolist() == [True, False, False]


@pytest.mark.parametrize("suffix", ["stl", "obj", "ply"])
def test_files(tmp_path, suffix):
    path = tmp_path / f"ring.{suffix}"
    RING.export(path)
    ((vertices, faces),) = read_mesh(path)
    assert np.allclose(vertices[faces], RING.triangles, atol=1e-6)
    path.write_text("not a mesh")
    with pytest.raises(InputError, match="ring"):
        read_mesh(path)
