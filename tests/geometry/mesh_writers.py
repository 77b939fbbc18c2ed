"""Generated solids with concave faces, and the many ways in which files spell them."""

import struct

import numpy as np
from scipy.spatial.transform import Rotation


def prism(rng):
    """A star-shaped prism somewhere: its vertices, polygons, area and volume."""
    sides = int(rng.integers(5, 12))
    angles = (np.arange(sides) + rng.uniform(0, 0.8, sides)) * 2 * np.pi / sides
    ring = np.c_[np.cos(angles), np.sin(angles)] * rng.uniform(0.2, 1, (sides, 1))
    after = np.roll(ring, -1, axis=0)
    cap = (ring[:, 0] * after[:, 1] - ring[:, 1] * after[:, 0]).sum() / 2
    vertices = np.r_[np.c_[ring, np.zeros(sides)], np.c_[ring, np.ones(sides)]]
    vertices = Rotation.from_rotvec(rng.normal(size=3)).apply(vertices) + rng.uniform(-2, 2, 3)
    walls = [[k, (k + 1) % sides, (k + 1) % sides + sides, k + sides] for k in range(sides)]
    polygons = [list(range(sides))[::-1], list(range(sides, 2 * sides)), *walls]
    return vertices, polygons, 2 * cap + np.linalg.norm(after - ring, axis=1).sum(), cap


def words(values):
    return " ".join(map(repr, np.ravel(values).tolist()))


def retyped(lines, rng):
    """The lines with some editor's indents, separators, line ends and encoding."""
    gap = rng.choice([" ", "\t", "  "])
    end = rng.choice(["\n", "\r\n", "\r", " \n\n"])
    text = end.join(rng.choice(["", "  ", "\t"]) + line.replace(" ", gap) for line in lines)
    return (text + rng.choice(["", end])).encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"]))


def obj_lines(parts, rng):
    lines = ["# from C:\\models\\", "mtllib gone.mtl", "vt 0 0", "vn 0 0 1"]
    count = 0
    for number, (vertices, polygons) in enumerate(parts):
        lines.append(f"o Stück#{number}")
        lines += [f"v {words(vertex)}{rng.choice(['', ' 1.0', ' 0.2 0.4 1'])}" for vertex in vertices]
        for polygon in polygons:
            first = rng.choice([count + 1, -len(vertices)])
            suffix = rng.choice(["", "/1", "//1", "/1/1"])
            head, *tail = (f"{first + index}{suffix}" for index in polygon)
            tail = " ".join(tail) + rng.choice(["", " # f 1 2 3"])
            lines += [f"f {head} {tail}"] if rng.random() < 0.7 else [f"f {head} \\", tail]
            lines.append(rng.choice(["", "s off", "g side", "usemtl steel"]))
        count += len(vertices)
    return lines


def stl_lines(solids):
    lines = []
    for triangles in solids:
        lines.append("solid a solid vertex")
        for triangle in triangles:
            corners = [f"vertex {words(corner)}" for corner in triangle]
            lines += ["facet normal 0 0 0", "outer loop", *corners, "endloop", "endfacet"]
        lines.append("endsolid a solid vertex")
    return lines


def binary_stl(triangles):
    records = (struct.pack("<12fH", 0, 0, 0, *triangle.ravel(), 0) for triangle in triangles)
    return b"solid binary\n".ljust(80) + struct.pack("<I", len(triangles)) + b"".join(records)


def rows(vertices, polygons):
    return [*map(words, vertices), *(words([len(polygon), *polygon]) for polygon in polygons)]


def off_lines(vertices, polygons):
    return ["OFF", "# a comment", f"{len(vertices)} {len(polygons)} 0", *rows(vertices, polygons)]


def ply_header(vertices, polygons, form):
    return [
        *("ply", f"format {form} 1.0", "comment end_header is below", f"element vertex {len(vertices)}"),
        *(f"property double {axis}" for axis in "xyz"),
        *(f"element face {len(polygons)}", "property list uchar int vertex_indices", "end_header"),
    ]


def ply_lines(vertices, polygons):
    return ply_header(vertices, polygons, "ascii") + rows(vertices, polygons)


def binary_ply(vertices, polygons, order):
    form = "binary_little_endian" if order == "<" else "binary_big_endian"
    header = "\n".join(ply_header(vertices, polygons, form)) + "\n"
    faces = (struct.pack(f"{order}B{len(polygon)}i", len(polygon), *polygon) for polygon in polygons)
    return header.encode() + vertices.astype(f"{order}f8").tobytes() + b"".join(faces)


def collada(vertices, runs, kind="polylist", unit=1.0, up="Z_UP", nodes='<instance_geometry url="#g"/>'):
    """Each corner has a normal's index before the vertex's. The node ``#part`` holds the geometry too."""
    corners = [words([(0, index) for index in run]) for run in runs]
    body = "".join(f"<p>{run}</p>" for run in corners)
    if kind in ("polylist", "triangles"):
        body = f"<p>{' '.join(corners)}</p>"
    if kind == "polylist":
        body = f"<vcount>{words([len(run) for run in runs])}</vcount>{body}"
    params = "".join(f'<param name="{axis}" type="float"/>' for axis in "XYZ")
    sources = "".join(
        f'<source id="{name}"><float_array id="{name}a" count="{np.size(values)}">{words(values)}</float_array>'
        f'<technique_common><accessor source="#{name}a" count="{len(values)}" stride="3">{params}</accessor>'
        "</technique_common></source>"
        for name, values in (("p", vertices), ("n", [[0, 0, 1]]))
    )
    return f"""<?xml version="1.0"?>
<COLLADA xmlns="http://www.collada.org/2005/11/COLLADASchema" version="1.4.1">
<asset><unit name="u" meter="{unit}"/><up_axis>{up}</up_axis></asset>
<library_geometries><geometry id="g"><mesh>{sources}
<vertices id="v"><input semantic="POSITION" source="#p"/></vertices>
<{kind} count="{len(runs)}"><input semantic="NORMAL" source="#n" offset="0"/>
<input semantic="VERTEX" source="#v" offset="1"/>{body}</{kind}></mesh></geometry></library_geometries>
<library_nodes><node id="part"><translate>1 2 3</translate><instance_geometry url="#g"/></node></library_nodes>
<library_visual_scenes><visual_scene id="s"><node id="top">{nodes}</node></visual_scene></library_visual_scenes>
<scene><instance_visual_scene url="#s"/></scene></COLLADA>""".encode()
