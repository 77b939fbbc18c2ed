"""Seeded properties: a mesh file gives the solid that was written, or is refused."""

import io
import zipfile
from pathlib import Path

import collada as pycollada
import numpy as np
import pybullet_data
import pytest
import trimesh

from cml_robot.errors import InputError
from cml_robot.geometry import limits
from cml_robot.geometry.mesh_formats.polygons import triangulate
from cml_robot.geometry.mesh_formats.reading import parse_mesh
from cml_robot.geometry.meshes import read_mesh
from tests.geometry import mesh_writers as write

pytestmark = pytest.mark.filterwarnings("ignore:the matrix subclass")  # within pycollada

SHIPPED = Path(pybullet_data.getDataPath())
SQUARE = b"v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\n"
CUBE = trimesh.creation.box()


def triangles(data, kind):
    objects = parse_mesh(data, Path(f"part.{kind}"))
    return np.concatenate([np.zeros((0, 3, 3)), *(vertices[faces] for vertices, faces in objects)])


def area_and_volume(soup):
    return trimesh.triangles.area(soup).sum(), np.linalg.det(soup).sum() / 6


def assert_same_triangles(ours, theirs, tolerance=1e-5):
    assert ours.shape == theirs.shape
    for direction in np.random.default_rng(0).normal(size=(3, 3)):
        heights = [np.sort(soup.mean(axis=1) @ direction) for soup in (ours, theirs)]
        np.testing.assert_allclose(*heights, atol=tolerance)


def unix(lines):
    return ("\n".join(lines) + "\n").encode()


def files(vertices, polygons, rng, save):
    soup = vertices[triangulate(vertices, polygons)]
    case = rng.choice([str.lower, str.upper])
    return [
        ("stl", save([case(line) for line in write.stl_lines([soup])])),
        ("STL", write.binary_stl(soup)),
        ("off", save(write.off_lines(vertices, polygons))),
        ("ply", save(write.ply_lines(vertices, polygons))),
        ("ply", write.binary_ply(vertices, polygons, rng.choice(["<", ">"]))),
        ("dae", write.collada(vertices * 1000, polygons, rng.choice(["polylist", "polygons"]), unit=0.001)),
    ]


@pytest.mark.parametrize("seed", range(25))
def test_every_spelling_gives_the_solid(seed):
    rng = np.random.default_rng(seed)
    vertices, polygons, area, volume = write.prism(rng)
    for kind, data in files(vertices, polygons, rng, lambda lines: write.retyped(lines, rng)):
        soup = triangles(data, kind)
        assert area_and_volume(soup) == pytest.approx((area, volume), rel=1e-4), kind
        np.testing.assert_allclose(soup.min(axis=(0, 1)), vertices.min(axis=0), atol=1e-6)


@pytest.mark.parametrize("seed", range(25))
def test_every_object_is_kept_apart(seed):
    rng = np.random.default_rng(seed)
    prisms = [write.prism(rng) for _ in range(3)]
    solids = [vertices[triangulate(vertices, polygons)] for vertices, polygons, *_ in prisms]
    spelt = {"obj": write.obj_lines([each[:2] for each in prisms], rng), "stl": write.stl_lines(solids)}
    for kind, lines in spelt.items():
        objects = parse_mesh(write.retyped(lines, rng), Path(f"parts.{kind}"))
        measured = sorted(area_and_volume(vertices[faces]) for vertices, faces in objects)
        np.testing.assert_allclose(measured, sorted(each[2:] for each in prisms))


@pytest.mark.parametrize("seed", range(3))
def test_a_cut_anywhere_is_refused_or_loses_nothing(seed):
    rng = np.random.default_rng(seed)
    vertices, polygons, *_ = write.prism(rng)
    for kind, data in files(vertices, polygons, rng, unix):
        whole = triangles(data, kind)
        for length in [*rng.integers(81, len(data), 60), *range(len(data) - 40, len(data))]:
            try:
                soup = triangles(data[:length], kind)
            except InputError as error:
                assert f"part.{kind}" in str(error)
            else:
                assert np.array_equal(soup, whole), (kind, length)


@pytest.mark.parametrize("seed", range(3))
def test_a_damaged_byte_raises_no_other_error(seed):
    rng = np.random.default_rng(seed)
    vertices, polygons, *_ = write.prism(rng)
    refused = 0
    spelt = [
        *files(vertices, polygons, rng, unix),
        ("obj", unix(write.obj_lines([(vertices, polygons)], rng))),
    ]
    for kind, data in spelt:
        for _ in range(60):
            damaged = bytearray(data)
            damaged[rng.integers(len(data))] = rng.choice(list(b"-9 \n\0x\xff"))
            try:
                assert np.isfinite(triangles(bytes(damaged), kind)).all()
            except InputError:
                refused += 1
    assert refused > 100


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (SQUARE + b"f 1 2 5\n", "does not exist"),
        (SQUARE + b"f 0 1 2\n", "line 5.*does not exist"),
        (SQUARE + b"f -1 -2 -5\n", "line 5.*does not exist"),
        (SQUARE + b"f 1 2 3\nf 1 3", "line 6.*three corners"),
        (SQUARE + b"f 1 2 3", "cut short"),
        (SQUARE + b"f 1 2 3 \\", "cut short"),
        (SQUARE + b"f 1 2 3 4\no next\n" + SQUARE, "cut short"),
        (SQUARE + b"f 1 2 3 4\nsurf 0 1 0 1 1 2 3 4\n", "line 6"),
        (b"v 0,5 0 0\n" + SQUARE + b"f 1 2 3 4 5\n", "line 1.*decimals"),
        (b"v 1 0 0 2\n" + SQUARE + b"f 1 2 3 4 5\n", "line 1.*weight"),
        (b"v nan 0 0\n" + SQUARE + b"f 1 2 3 4 5\n", "not finite"),
        (b"", "empty"),
    ],
)
def test_a_wrong_obj_is_refused(data, message):
    with pytest.raises(InputError, match=f"part.obj: .*{message}"):
        triangles(data, "obj")


def test_a_polygon_that_crosses_itself_is_covered():
    soup = triangles(SQUARE + b"f 1 3 2 4\n", "obj")
    for point in ([0.1, 0.5, 0], [0.9, 0.5, 0]):
        nearest = trimesh.triangles.closest_point(soup, np.tile(point, (len(soup), 1)))
        assert np.linalg.norm(nearest - point, axis=1).min() < 1e-12


@pytest.mark.parametrize("kind", ["stl", "obj", "ply", "off", "glb", "dae"])
def test_what_trimesh_writes_is_read(kind):
    ring = trimesh.creation.annulus(0.5, 1.0, 0.4, sections=12)
    data = ring.export(file_type=kind)
    assert_same_triangles(triangles(data if isinstance(data, bytes) else data.encode(), kind), ring.triangles)


@pytest.mark.parametrize("name", ["franka_panda/meshes/collision/link6.obj", "kuka_iiwa/meshes/link_3.stl"])
def test_real_files_agree_with_trimesh(name):
    theirs = trimesh.load(SHIPPED / name, force="mesh", process=False).triangles
    assert_same_triangles(np.concatenate([v[f] for v, f in read_mesh(SHIPPED / name)]), theirs, 1e-12)


def test_glb_nodes_are_placed_and_a_cut_is_refused():
    scene = trimesh.Scene()
    pose = trimesh.transformations.rotation_matrix(1.0, [1, 2, 3], [1, 0, 0])
    scene.add_geometry(CUBE, transform=pose)
    data = scene.export(file_type="glb")
    assert_same_triangles(triangles(data, "glb"), CUBE.copy().apply_transform(pose).triangles)
    with pytest.raises(InputError, match="cut short"):
        triangles(data[:-12], "glb")
    with pytest.raises(InputError, match="fans"):
        triangles(data.replace(b'"mode":4', b'"mode":6').replace(b'"mode": 4', b'"mode": 6'), "glb")


def test_a_zip_is_read_as_strictly():
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("square.obj", SQUARE + b"\tf -4 -3 -2 -1\n")
        archive.writestr("readme.txt", "a square")
    assert area_and_volume(triangles(packed.getvalue(), "zip")) == (1, 0)


def pycollada_triangles(data):
    document = pycollada.Collada(io.BytesIO(data))
    primitives = [each for geometry in document.scene.objects("geometry") for each in geometry.primitives()]
    sets = [each.triangleset() if hasattr(each, "triangleset") else each for each in primitives]
    return np.concatenate([each.vertex[each.vertex_index] for each in sets]) * document.assetInfo.unitmeter


@pytest.mark.parametrize("kind", ["triangles", "polylist", "polygons", "tristrips", "trifans"])
@pytest.mark.parametrize("seed", range(3))
def test_collada_agrees_with_pycollada(kind, seed):
    rng = np.random.default_rng(seed)

    def moves():
        matrix = np.r_[rng.normal(size=12), 0, 0, 0, 1]
        axis = trimesh.unitize(rng.normal(size=3))
        steps = {
            "matrix": matrix,
            "rotate": [*axis, 70],
            "scale": [1, -2, 3],
            "translate": rng.normal(size=3),
        }
        return "".join(f"<{tag}>{write.words(steps[tag])}</{tag}>" for tag in rng.permutation(list(steps)))

    nodes = f'{moves()}<instance_geometry url="#g"/><node>{moves()}<instance_node url="#part"/></node>'
    runs = [rng.permutation(9)[: 6 if kind in ("tristrips", "trifans") else 3] for _ in range(4)]
    up = rng.choice(["X_UP", "Y_UP", "Z_UP"])
    data = write.collada(rng.normal(size=(9, 3)), runs, kind, 0.0254, up, nodes)
    assert_same_triangles(triangles(data, "dae"), pycollada_triangles(data))


def test_a_collada_polygon_keeps_its_hole():
    square = np.array([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]])
    data = write.collada(np.r_[square, square / 2], [range(4)], "polygons")
    data = data.replace(b"<p>", b"<ph><p>").replace(b"</p>", b"</p><h>0 4 0 5 0 6 0 7</h></ph>")
    assert area_and_volume(triangles(data, "dae")) == (3, 0)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('meter="1.0"', 'meter="0"', "unit"),
        ('<geometry id="g">', '<geometry id="g"><asset><unit meter="0.01"/></asset>', "unit"),
        ('<geometry id="g">', '<geometry id="h">', "#g"),
        ('polylist count="12"', 'polylist count="13"', "fewer faces"),
        ('count="8" stride', 'count="9" stride', "fewer than"),
        ('<node id="top">', '<node id="top"><instance_node url="#top"/>', "limit|contains itself"),
        ('<node id="top">', '<node id="top"><instance_controller url="#skin"/>', "instance_controller"),
        ('<node id="top">', '<node id="top"><skew>45 0 1 0 1 0 0</skew>', "skew"),
    ],
)
def test_wrong_collada_is_refused(old, new, message, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FACES", 100)
    data = write.collada(CUBE.vertices, CUBE.faces).replace(old.encode(), new.encode())
    with pytest.raises(InputError, match=message):
        triangles(data, "dae")


def test_a_file_that_is_too_large_is_not_read(tmp_path):
    with open(tmp_path / "scan.stl", "wb") as file:
        file.truncate(limits.MAX_MESH_BYTES + 1)
    with pytest.raises(InputError, match=r"scan.stl.*256"):
        read_mesh(tmp_path / "scan.stl")
