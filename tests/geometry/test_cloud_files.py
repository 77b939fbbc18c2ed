import io
import struct
import sys

import numpy as np
import pytest

from cml_robot.errors import InputError
from cml_robot.geometry.cloud_files import read_cloud
from cml_robot.geometry.limits import MAX_POINTS, check_point_count

POINTS = np.array([[0.5, -1.25, 2], [np.nan] * 3, [3, 4, 5.5], [-6, 7, 8.125]])
ENCODINGS = ["ascii", "binary", "binary_compressed"]
PLY_FORMATS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}
PLAIN = [("x", "<f4", 1), ("y", "<f4", 1), ("z", "<f4", 1)]
MIXED = [
    ("rgb", "<u4", 1),
    ("z", "<f8", 1),
    ("_", "<u1", 3),
    ("normal", "<f4", 3),
    ("x", "<f4", 1),
    ("ring", "<i2", 1),
    ("_", "<u1", 2),
    ("y", "<f8", 1),
]


@pytest.fixture
def read(tmp_path):
    def read(data, suffix):
        path = tmp_path / f"cloud.{suffix}"
        path.write_bytes(data)
        return read_cloud(path)

    return read


def literal_lzf(data):
    pytest.importorskip("lzf")
    runs = [data[start : start + 32] for start in range(0, len(data), 32)]
    return b"".join(bytes([len(run) - 1]) + run for run in runs)


def pcd(encoding, fields=PLAIN, holds_padding=True):
    header = (
        "# .PCD v0.7\nVERSION 0.7\n"
        f"FIELDS {' '.join(name for name, _, _ in fields)}\n"
        f"SIZE {' '.join(kind[2] for _, kind, _ in fields)}\n"
        f"TYPE {' '.join(kind[1].upper() for _, kind, _ in fields)}\n"
        f"COUNT {' '.join(str(count) for _, _, count in fields)}\n"
        f"WIDTH 2\nHEIGHT 2\nVIEWPOINT 1 2 3 0 1 0 0\nPOINTS 4\nDATA {encoding}\n"
    )
    axes = dict(zip("xyz", POINTS.T[:, :, None]))
    columns = [
        axes.get(name, np.full((4, count), 9)).astype(kind)
        for name, kind, count in fields
        if name != "_" or holds_padding
    ]
    if encoding == "ascii":
        body = "".join(" ".join(map(str, row)) + "\n" for row in np.hstack(columns)).encode()
    elif encoding == "binary":
        body = b"".join(column[row].tobytes() for row in range(4) for column in columns)
    else:
        data = b"".join(column.tobytes() for column in columns)
        packed = literal_lzf(data)
        body = struct.pack("<II", len(packed), len(data)) + packed
    return header.encode() + body


def ply(name, faces=(), camera=False):
    header = (
        f"ply\nformat {name} 1.0\ncomment made for a test\nelement vertex 4\nproperty uchar red\n"
        "property list uint short histogram\nproperty double y\nproperty float x\nproperty float z\n"
        f"element face {len(faces)}\n"
    )
    rows = [("BIhhdff", (7, 2, 1, 1, y, x, z)) for x, y, z in POINTS.tolist()]
    if faces:
        header += "property list uchar int vertex_indices\n"
        rows += [(f"B{len(face)}i", (len(face), *face)) for face in faces]
    if camera:
        header += "element camera 1\nproperty float view_px\nproperty int viewportx\n"
        rows.append(("fi", (5.0, 4)))
    order = PLY_FORMATS[name]
    if order:
        body = b"".join(struct.pack(order + layout, *values) for layout, values in rows)
    else:
        body = "".join(" ".join(map(str, values)) + "\n" for _, values in rows).encode()
    return f"{header}end_header\n".encode() + body


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def assert_points(points):
    assert points.dtype == np.float64
    np.testing.assert_array_equal(points, POINTS)


@pytest.mark.parametrize("fields", [PLAIN, MIXED])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_pcd_gives_every_point_unmoved_by_its_viewpoint(read, encoding, fields):
    assert_points(read(pcd(encoding, fields), "pcd"))


@pytest.mark.parametrize("encoding", ["ascii", "binary_compressed"])
def test_padding_may_be_named_and_left_out(read, encoding):
    assert_points(read(pcd(encoding, MIXED, holds_padding=False), "pcd"))


@pytest.mark.parametrize("encoding", ENCODINGS[1:])
def test_a_page_of_zeros_may_follow_but_nothing_else(read, encoding):
    assert_points(read(pcd(encoding) + bytes(3900), "PCD"))
    for rest in (bytes(100) + b"\1", bytes(100_000)):
        with pytest.raises(InputError, match="holds more"):
            read(pcd(encoding) + rest, "pcd")


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_header_may_have_windows_line_ends(read, encoding):
    header, last, body = pcd(encoding).partition(f"DATA {encoding}\n".encode())
    assert_points(read((header + last).replace(b"\n", b"\r\n") + body, "pcd"))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_text_saved_on_windows_reads_the_same(read, encoding):
    for data, suffix in ((pcd("ascii"), "pcd"), (ply("ascii"), "ply")):
        assert_points(read(data.decode().replace("\n", "\r\n").encode(encoding), suffix))


@pytest.mark.parametrize("count", [b"POINTS 4", b"WIDTH 4", b"WIDTH 1\nHEIGHT 4"])
def test_an_old_header_means_floats(read, count):
    data = b"COLUMNS x y z\n" + count + b"\nDATA binary\n" + POINTS.astype("<f4").tobytes()
    assert_points(read(data, "pcd"))


def test_compressed_data_may_refer_back_but_not_before_their_start(read):
    pytest.importorskip("lzf")
    header = b"FIELDS x y z\nPOINTS 4\nDATA binary_compressed\n" + struct.pack("<II", 8, 48)
    one_float = b"\x03" + struct.pack("<f", 1.5)
    assert read(header + one_float + bytes([0xE0, 35, 3]), "pcd").tolist() == [[1.5] * 3] * 4
    for reference in ([0xE0, 35, 4], [0xE0, 36, 3], [0xE0, 34, 3]):
        with pytest.raises(InputError, match="damaged"):
            read(header + one_float + bytes(reference), "pcd")


def test_without_the_lzf_library_the_fix_is_named(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "lzf", None)
    data = (
        b"FIELDS x y z\nPOINTS 1\nDATA binary_compressed\n" + struct.pack("<II", 13, 12) + b"\x0b" + bytes(12)
    )
    with pytest.raises(InputError, match="pip install python-neo-lzf"):
        read(data, "pcd")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("POINTS 4", "POINTS 3", "WIDTH x HEIGHT"),
        ("POINTS 4", "POINTS -4", "POINTS must be a whole number"),
        ("POINTS 4", "POINTS 4\nPOINTS 4", "given twice"),
        ("POINTS 4", f"POINTS {MAX_POINTS + 1}", "limit of 20,000,000"),
        ("FIELDS x y z", "FIELDS x y w", "x, y and z"),
        ("SIZE 4 4 4", "SIZE 4 4", "SIZE must be 3"),
        ("SIZE 4 4 4", "SIZE 4 4 2", "no TYPE F of SIZE 2"),
        ("4\nTYPE F F F", "8", "no TYPE"),
        ("COUNT 1 1 1", "COUNT 1 2 1", "'y' cannot have COUNT 2"),
        ("VERSION", "UNITS", "line 2"),
        ("DATA ascii", "DATA zipped", "DATA must be"),
        ("3.0 4.0 5.5", "3.0 4.0", "point 3 is not 3 numbers"),
        ("3.0 4.0 5.5", "3.0 4.0 5,5", "point 3 .*5,5"),
        ("3.0 4.0 5.5", "3.0 4.0 5.5 1", "point 3"),
        ("3.0 4.0 5.5", "3.0 4.0 5.5\n1 1 1", "holds more.*5 lines"),
    ],
)
def test_a_pcd_that_contradicts_itself_is_refused(read, old, new, message):
    text = pcd("ascii").decode()
    assert old in text
    with pytest.raises(InputError, match=f"cloud.pcd: .*{message}"):
        read(text.replace(old, new).encode(), "pcd")


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("count", [b"3", b"5"])
def test_a_wrong_count_is_refused(read, encoding, count):
    data = pcd(encoding).replace(b"WIDTH 2\nHEIGHT 2\n", b"").replace(b"POINTS 4", b"POINTS " + count)
    with pytest.raises(InputError, match="its header states"):
        read(data, "pcd")


@pytest.mark.parametrize("camera", [False, True])
@pytest.mark.parametrize("faces", [[], [(0, 2, 3), (3, 2, 0)], [(0, 1, 2, 3), (0, 2, 3), (3, 2, 0)]])
@pytest.mark.parametrize("name", PLY_FORMATS)
def test_a_ply_gives_its_vertices_unless_they_are_miscounted(read, name, faces, camera):
    data = ply(name, faces, camera)
    assert_points(read(data, "ply"))
    assert_points(read(data + b"\n", "ply"))
    for count in (b"3", b"5"):
        with pytest.raises(InputError):
            read(data.replace(b"vertex 4", b"vertex " + count), "ply")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"vertex 4", b"vertex 20000001", "limit"),
        (b"element vertex", b"element point", "one element named vertex"),
        (b"float z", b"float x", "once each"),
        (b"float z", b"list uchar float z", "not lists"),
        (b"end_header\n", b"end_header\n\n", "cut short"),
    ],
)
def test_a_ply_that_is_not_understood_is_refused(read, old, new, message):
    with pytest.raises(InputError, match=f"cloud.ply: .*{message}"):
        read(ply("binary_little_endian").replace(old, new), "ply")


def test_an_npy_may_be_organised_and_in_any_order(read):
    for array in (POINTS, POINTS.astype(">f4"), np.asfortranarray(POINTS.reshape(2, 2, 3))):
        assert_points(read(npy(array), "npy"))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (npy(POINTS.T), r"not \(3, 4\)"),
        (npy(POINTS.astype(object)), "floating-point"),
        (npy(np.zeros((2, 2, 3), np.uint8)), "floating-point"),
        (npy(POINTS) + npy(POINTS), "holds more"),
        (npy(POINTS).replace(b"(4, 3), }       ", b"(40000000, 3), }"), "limit"),
        (b"x y z", "not a complete .npy"),
    ],
    ids=["transposed", "pickled", "image", "two arrays", "huge", "text"],
)
def test_an_npy_of_anything_else_is_refused(read, data, message):
    with pytest.raises(InputError, match=message):
        read(data, "npy")


@pytest.mark.parametrize("kind", [*ENCODINGS, *(f"ply {name}" for name in PLY_FORMATS), "npy"])
def test_a_file_cut_at_any_byte_is_refused(read, kind):
    if kind in ENCODINGS:
        data, suffix = pcd(kind), "pcd"
    elif kind == "npy":
        data, suffix = npy(POINTS), "npy"
    else:
        data, suffix = ply(kind.split()[1]), "ply"
    for length in range(len(data)):
        with pytest.raises(InputError):
            read(data[:length], suffix)


def test_a_cloud_may_have_no_points(read):
    assert read(b"FIELDS x y z\nPOINTS 0\nDATA binary\n", "pcd").shape == (0, 3)
    assert read(npy(np.zeros((0, 3))), "npy").shape == (0, 3)


def test_other_suffixes_and_missing_files_are_named(tmp_path):
    with pytest.raises(InputError, match="'.las' is not a known cloud format"):
        read_cloud(tmp_path / "scan.las")
    with pytest.raises(InputError, match="scan.pcd: cannot be read"):
        read_cloud(tmp_path / "scan.pcd")


def test_the_limit_itself_is_allowed():
    check_point_count(MAX_POINTS)
    with pytest.raises(InputError, match="20,000,001 points"):
        check_point_count(MAX_POINTS + 1)


def test_a_real_scan(data_dir):
    path = data_dir / "clouds/table_mug.pcd"
    if not path.is_file():
        pytest.skip(f"no {path}")
    points = read_cloud(path)
    assert points.shape == (104444, 3)
    np.testing.assert_array_equal(points, np.loadtxt(path, skiprows=11))
