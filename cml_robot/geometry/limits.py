"""How much geometry is accepted. Each limit lies well above what a robot cell needs."""

from __future__ import annotations

from cml_robot.errors import InputError

MAX_MESH_BYTES = 256 << 20
MAX_FACES = 2_000_000  # triangles in a mesh, and in all meshes of a scene
MAX_OBSTACLES = 20_000
MAX_POINTS = 20_000_000  # in a cloud, counting those that are not finite


def check_face_count(count: int) -> None:
    """Refuse more than ``MAX_FACES`` triangles."""
    if count > MAX_FACES:
        raise InputError(f"more than the limit of {MAX_FACES:,} faces; simplify the mesh")


def check_obstacle_count(count: int) -> None:
    """Refuse more than ``MAX_OBSTACLES`` obstacles."""
    if count > MAX_OBSTACLES:
        raise InputError(
            f"{count:,} obstacles are more than the limit of {MAX_OBSTACLES:,}; merge small ones"
        )


def check_point_count(count: int) -> None:
    """Refuse more than ``MAX_POINTS`` points."""
    if count > MAX_POINTS:
        raise InputError(
            f"{count:,} points are more than the limit of {MAX_POINTS:,}; crop or thin the cloud"
        )
