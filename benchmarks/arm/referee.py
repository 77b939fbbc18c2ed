"""Distances by PyBullet alone: it shares the URDF with the planner, and no geometry code."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from functools import cache, cached_property

import numpy as np

import cml_robot as cml
from benchmarks.arm.triangles import Part, Triangles
from cml_robot.geometry.shapes import Shape
from cml_robot.simulation.quiet import quiet
from cml_robot.util.arrays import Array

with quiet():
    import pybullet

TOLERANCE = 0.002  # m; Bullet inflates each convex mesh by 1 mm
STEP = 0.002  # rad of summed joint travel between the poses of a dense check
_FAR = 0.1  # m; how far a dense check looks


class Referee:
    """An arm with revolute joints, among spheres, boxes and cylinders. Concave links are judged on their triangles."""

    def __init__(self, robot: cml.Robot) -> None:
        self.robot = robot
        with quiet():
            self._id = client = pybullet.connect(pybullet.DIRECT)
            self._arm = arm = pybullet.loadURDF(str(robot.urdf), useFixedBase=True, physicsClientId=client)
        infos = [pybullet.getJointInfo(arm, i, client) for i in range(pybullet.getNumJoints(arm, client))]
        index = {info[1].decode(): info[0] for info in infos}
        self._joints = [index[name] for name in robot.joint_names]
        for name, value in robot.held_joints.items():
            pybullet.resetJointState(arm, index[name], value, physicsClientId=client)
        if "panda_finger_joint2" in index:  # PyBullet ignores <mimic>
            opening = robot.held_joints["panda_finger_joint1"]
            pybullet.resetJointState(arm, index["panda_finger_joint2"], opening, physicsClientId=client)
        self._motion_bounds = self._measure_motion_bounds([info[16] for info in infos])
        solid = [link for link in range(-1, len(infos)) if pybullet.getCollisionShapeData(arm, link, client)]
        depth = (self._motion_bounds > 0).sum(axis=1)
        self._pairs = [(a, b) for a, b in itertools.combinations(solid, 2) if depth[b] - depth[a] > 1]
        self._obstacles: list[dict] = []
        self._triangles = Triangles(robot.urdf, arm, client)

    def _measure_motion_bounds(self, parents: list[int]) -> Array:
        """(L + 1, D): bounds on the metres that a link moves per radian. The last row, -1, is the base."""
        bounds, origins = np.zeros((len(parents) + 1, len(self._joints))), np.zeros((len(parents) + 1, 3))
        extents = np.zeros((len(parents) + 1, 1))
        for link, parent in enumerate(parents):
            origins[link] = pybullet.getLinkState(self._arm, link, 0, 1, self._id)[4]
            corners = np.array(pybullet.getAABB(self._arm, link, self._id))
            extents[link] = np.linalg.norm(np.abs(corners - origins[link]).max(axis=0))
            bounds[link] = bounds[parent] + (bounds[parent] > 0) * np.linalg.norm(
                origins[link] - origins[parent]
            )
            if link in self._joints:
                bounds[link, self._joints.index(link)] = 1e-9
        return bounds + (bounds > 0) * extents

    def place(self, obstacles: Sequence[Shape]) -> None:
        """Replace the obstacles."""
        with quiet():
            while self._obstacles:
                pybullet.removeCollisionShape(self._obstacles.pop()["collisionShapeB"], self._id)
        for shape in obstacles:
            if isinstance(shape, cml.Sphere):
                form = {"shapeType": pybullet.GEOM_SPHERE, "radius": shape.radius}
            elif isinstance(shape, cml.Box):
                form = {"shapeType": pybullet.GEOM_BOX, "halfExtents": np.divide(shape.size, 2)}
            elif isinstance(shape, cml.Cylinder):
                form = {"shapeType": pybullet.GEOM_CYLINDER, "radius": shape.radius, "height": shape.height}
            else:
                raise ValueError(f"{shape.name}: the benchmark checks spheres, boxes and cylinders only")
            self._obstacles.append(
                {
                    "collisionShapeB": pybullet.createCollisionShape(**form, physicsClientId=self._id),
                    "collisionShapePositionB": shape.position,
                    "collisionShapeOrientationB": shape.orientation,
                    "physicsClientId": self._id,
                }
            )

    def _move(self, q: Sequence[float]) -> None:
        pybullet.resetJointStatesMultiDof(self._arm, self._joints, [[x] for x in q], physicsClientId=self._id)

    def _near(self, obstacle: dict, within: float) -> tuple:
        return pybullet.getClosestPoints(self._arm, -1, within, **obstacle)

    def _near_itself(self, pair: tuple[int, int], within: float) -> tuple:
        return pybullet.getClosestPoints(self._arm, self._arm, within, *pair, physicsClientId=self._id)

    def _gaps(self, obstacle: dict, within: float, needed: float) -> Iterator[tuple[int, float]]:
        """Links whose hulls are ``within`` m of an obstacle, and their distances as ``Triangles.gap`` gives them."""
        pose = obstacle["collisionShapePositionB"], obstacle["collisionShapeOrientationB"]
        part = Part(*pose, shape=obstacle["collisionShapeB"])
        for point in self._near(obstacle, within):
            yield point[3], self._triangles.gap(point[3], part, point[8], needed)

    def _own_gap(self, pair: tuple[int, int], within: float, needed: float) -> float:
        """The same between two links, up to ``within`` m."""
        by_hulls = min((point[8] for point in self._near_itself(pair, within)), default=within)
        if by_hulls >= needed:
            return by_hulls
        return self._triangles.gap(pair[0], self._triangles.link(pair[1]), by_hulls, needed)

    @cached_property
    def _likely_pairs(self) -> list[tuple[int, int]]:
        """As MoveIt's setup does, a planner's checks leave out pairs that random poses never bring close."""
        limits, found = self.robot.limits, set()
        for q in np.random.default_rng(0).uniform(limits.lower, limits.upper, (1000, len(self._joints))):
            self._move(q)
            found.update(
                [pair for pair in self._pairs if pair not in found and self._near_itself(pair, 0.005)]
            )
        return sorted(found)

    def is_clear(self, q: Sequence[float], clearance: float, own: float = 0.0) -> bool:
        """Whether one pose keeps ``clearance`` from the obstacles and ``own`` from itself, in m.

        This serves planners and the making of scenes, so it is quick and cautious: it goes by the links' hulls.
        """
        pairs = self._likely_pairs
        self._move(q)
        return not (
            any(self._near(obstacle, clearance) for obstacle in self._obstacles)
            or any(self._near_itself(pair, own) for pair in pairs)
        )

    def fault(self, path: Array, clearance: float) -> str | None:
        """What is wrong with a polyline (N, D), if anything, at poses ``STEP`` apart and over all link pairs.

        A query is skipped only while the links cannot have travelled the distance that it last found to spare.
        """
        limits = self.robot.limits
        if (path < limits.lower - 1e-6).any() or (path > limits.upper + 1e-6).any():
            return "beyond a position limit"
        poses = _dense(path)
        turned = np.vstack([0 * poses[0], np.abs(np.diff(poses, axis=0)).cumsum(axis=0)]).T
        travel, fastest = self._motion_bounds @ turned, self._motion_bounds.max(axis=0) @ turned

        def after(travelled: Array, at: int, spare: float) -> int:
            return max(at + 1, int(travelled.searchsorted(travelled[at] + spare)))

        least = clearance - TOLERANCE
        for number, obstacle in enumerate(self._obstacles):
            at = 0
            while at < len(poses):
                self._move(poses[at])
                due = after(fastest, at, _FAR)
                for link, gap in self._gaps(obstacle, least + _FAR, least):
                    if gap < least:
                        return f"{1000 * gap:.1f} mm from obstacle {number}"
                    due = min(due, after(travel[link], at, gap - least))
                at = due
        for a, b in self._pairs:
            relative, at = (self._motion_bounds[b] * (self._motion_bounds[a] == 0)) @ turned, 0
            while at < len(poses):
                self._move(poses[at])
                gap = self._own_gap((a, b), 3 * _FAR, -TOLERANCE)
                if gap < -TOLERANCE:
                    return f"links {a} and {b} overlap by {-1000 * gap:.1f} mm"
                at = after(relative, at, gap + TOLERANCE)
        return None

    def collides(self, path: Array, shifts: Array) -> Array:
        """Whether a polyline (N, D) overlaps an obstacle in each scene (S,), given their ``shifts`` (obstacles, S, 3).

        Hulls are convex, so a shift cannot close a gap unless it covers that much along the gap's normal.
        """
        hit = np.zeros(shifts.shape[1], dtype=bool)
        reaches = np.linalg.norm(shifts, axis=2).max(axis=1) + TOLERANCE
        for q in _dense(path):
            self._move(q)
            for obstacle, own, reach in zip(self._obstacles, shifts, reaches):
                if points := self._near(obstacle, reach):
                    normals, gaps = np.array([p[7] for p in points]), np.array([p[8] for p in points])
                    for scene in np.flatnonzero(~hit & (own @ normals.T > gaps - TOLERANCE).any(axis=1)):
                        position = obstacle["collisionShapePositionB"] + own[scene]
                        found = self._gaps(obstacle | {"collisionShapePositionB": position}, 0.0, 0.0)
                        hit[scene] = any(gap < 0 for _, gap in found)
        return hit


def _dense(path: Array) -> Array:
    arc = np.r_[0, np.abs(np.diff(path, axis=0)).sum(axis=1).cumsum()]
    grid = np.linspace(0, arc[-1], int(arc[-1] / STEP) + 2)
    return np.column_stack([np.interp(grid, arc, column) for column in path.T])


@cache
def referee_for(name: str) -> Referee:
    """The one referee of a shipped robot."""
    return Referee(cml.Robot.load(name))
