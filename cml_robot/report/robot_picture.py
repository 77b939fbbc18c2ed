"""A picture of a robot's collision body over its meshes."""

from __future__ import annotations

import io
from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from scipy.spatial import ConvexHull

from cml_robot.geometry.poses import transform
from cml_robot.report.robot_summary import NOTABLE_OUTSIDE
from cml_robot.report.robot_surfaces import Surface
from cml_robot.robot.robot import Robot
from cml_robot.util.arrays import Array

# Each view's title, the labels of its axes, and the base-frame directions to the right and up.
_VIEWS = (
    ("From -y", "x (m)", "z (m)", (1, 0, 0), (0, 0, 1)),
    ("From +x", "y (m)", "z (m)", (0, 1, 0), (0, 0, 1)),
    ("From above", "x (m)", "y (m)", (1, 0, 0), (0, 1, 0)),
    ("At an angle", "m", "m", (1, 1, 0), (-1, 1, 3)),
)
_GREY = (0.8, 0.8, 0.8)
_RED = (1.0, 0.1, 0.1)
_HULL_COLOURS = [colormaps["tab10"](index)[:3] for index in (0, 1, 2, 4, 9, 8, 5, 6)]  # neither red nor grey
_LIGHT = np.array([-0.3, 0.5, 0.81])  # right, up and towards the viewer
_ANGLES = np.linspace(0, 2 * np.pi, 24, endpoint=False)
_CIRCLE = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
_MOST_NAMED = 24  # links in the legend


def draw_robot(robot: Robot, surfaces: Sequence[Surface]) -> bytes:
    """A PNG file of the arm at home, from four sides."""
    links = dict.fromkeys(robot.hull_links.tolist())
    colours = {link: _HULL_COLOURS[number % len(_HULL_COLOURS)] for number, link in enumerate(links)}
    figure = Figure(figsize=(13, 11), constrained_layout=True)
    for axes, (title, across, along, right, up) in zip(figure.subplots(2, 2).flat, _VIEWS, strict=True):
        view = np.array([right, up, np.cross(right, up)], dtype=float)
        view /= np.linalg.norm(view, axis=1, keepdims=True)
        _draw_surfaces(axes, surfaces, view)
        _draw_hulls(axes, robot, colours, view)
        _draw_tool(axes, robot, view)
        axes.set(title=title, xlabel=across, ylabel=along)
        axes.set_aspect("equal", adjustable="datalim")
        axes.autoscale_view()
    handles = [
        Patch(color=_GREY, label=_plain("meshes")),
        Patch(color=_RED, label=_plain(f"over {1000 * NOTABLE_OUTSIDE:g} mm outside the body")),
    ]
    for link, colour in list(colours.items())[:_MOST_NAMED]:
        handles.append(
            Patch(facecolor=(*colour, 0.3), edgecolor=colour, label=_plain(robot.link_names[link]))
        )
    figure.axes[1].legend(
        handles=handles, loc="upper left", bbox_to_anchor=(1.02, 1), frameon=False, fontsize=9
    )
    tool = f"the frame of {robot.tool_link} is x red, y green, z blue"
    figure.suptitle(_plain(f"{robot.name} at home, in its collision body; {tool}"))
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=100)
    return file.getvalue()


def _draw_surfaces(axes: Axes, surfaces: Sequence[Surface], view: Array) -> None:
    """Shaded triangles, the farthest first. The rows of ``view`` (3, 3) point right, up and at the viewer."""
    if not surfaces:
        return
    triangles = np.concatenate([each.vertices[each.faces] for each in surfaces]) @ view.T
    outside = np.concatenate([each.outside[each.faces].max(axis=1) for each in surfaces])
    normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    facing = np.abs(normals @ _LIGHT) / np.maximum(np.linalg.norm(normals, axis=1), 1e-30)
    colours = np.where(outside[:, None] > NOTABLE_OUTSIDE, _RED, _GREY) * (0.45 + 0.55 * facing[:, None])
    order = np.argsort(triangles[:, :, 2].mean(axis=1))
    axes.add_collection(
        PolyCollection(
            list(triangles[order, :, :2]), facecolors=colours[order], linewidths=0, antialiased=False
        )
    )


def _draw_hulls(
    axes: Axes, robot: Robot, colours: dict[int, tuple[float, float, float]], view: Array
) -> None:
    poses = robot.link_poses(robot.home)
    for hull in robot.hulls:
        corners = transform(poses[hull.link], hull.vertices) @ view[:2].T
        points = (corners[:, None] + max(hull.radius, 1e-4) * _CIRCLE).reshape(-1, 2)
        outline = points[ConvexHull(points).vertices]
        colour = colours[hull.link]
        axes.fill(*outline.T, facecolor=(*colour, 0.13), edgecolor=colour, linewidth=0.9)


def _draw_tool(axes: Axes, robot: Robot, view: Array) -> None:
    pose = robot.tool_pose(robot.home)
    length = 0.08 * max(robot.reach[1], 0.3)
    for direction, colour in zip(pose[:3, :3].T, ("red", "green", "blue"), strict=True):
        ends = np.array([pose[:3, 3], pose[:3, 3] + length * direction]) @ view[:2].T
        axes.plot(*ends.T, color=colour, linewidth=2)


def _plain(text: str) -> str:
    """Text that Matplotlib neither reads as mathematics nor, for a leading underscore, leaves out of a legend."""
    return " " + text.replace("$", r"\$")
