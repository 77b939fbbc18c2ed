"""Judging a pick and place by PyBullet alone: it shares the URDF with the planner, and no geometry code."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from xml.etree import ElementTree

import numpy as np
from scipy.spatial.transform import Rotation

import cml_robot as cml
from benchmarks.arm.referee import TOLERANCE
from benchmarks.arm.triangles import Part, Triangles
from cml_robot.geometry.shapes import Shape
from cml_robot.motion.warping import interpolate
from cml_robot.simulation.quiet import quiet
from cml_robot.util.arrays import Array

with quiet():
    import pybullet

_STEP = 0.004  # rad of summed joint travel between the poses that are checked
_LIFT_OFF = (
    0.05  # m from where it stood or is put, within which the item may touch things, though not enter them
)
_CLOSURES = np.linspace(0, 1, 201)


class JobReferee:
    """An arm with a finger gripper, among spheres, boxes and cylinders. Concave links are judged on their triangles."""

    def __init__(self, robot: cml.Robot) -> None:
        self.robot = robot
        with quiet():
            self._id = pybullet.connect(pybullet.DIRECT)
            self._arm = pybullet.loadURDF(str(robot.urdf), useFixedBase=True, physicsClientId=self._id)
        self._triangles = Triangles(robot.urdf, self._arm, self._id)
        count = pybullet.getNumJoints(self._arm, self._id)
        infos = [pybullet.getJointInfo(self._arm, joint, self._id) for joint in range(count)]
        self._index = {info[1].decode(): info[0] for info in infos}
        self._tool = next(info[0] for info in infos if info[12].decode() == robot.tool_link)
        self._mimics = {  # PyBullet ignores them
            joint.attrib["name"]: mimic.attrib
            for joint in ElementTree.parse(robot.urdf).findall("joint")
            for mimic in joint.findall("mimic")
        }
        self._fingers = {self._index[name] for name in (*robot.gripper.joint_names, *self._mimics)}
        for info in infos:  # parents come first
            if info[16] in self._fingers:
                self._fingers.add(info[0])

    def faults(
        self, stretches: Sequence[Array], item: Shape, obstacles: Sequence[Shape], clearance: float
    ) -> set[str]:
        """What goes wrong on three polylines (N, D): up to the grasp, while the item is held, and after the release."""
        body = self._body(item)
        others = [self._body(shape) for shape in obstacles]
        tool_from_item = np.linalg.solve(self._tool_pose(stretches[1][0]), item.pose)
        rests = [item.pose, self._tool_pose(stretches[1][-1]) @ tool_from_item]
        closure = self._closure_on(body, stretches[1][0])

        faults = set() if closure < 1 else {"the gripper closes on air"}
        for index, stretch in enumerate(stretches):
            is_held = index == 1
            self._close(closure if is_held else 0.0)
            for position in _dense(stretch):
                tool = self._tool_pose(position)
                pose = tool @ tool_from_item if is_held else rests[index // 2]
                self._put(body, pose)
                is_resting = min(np.linalg.norm(pose[:3, 3] - rest[:3, 3]) for rest in rests) < _LIFT_OFF
                if any(self._is_within(self._arm, other, clearance) for other in others):
                    faults.add("the arm is too close to an obstacle")
                if self._is_within(self._arm, body, 0.0, self._fingers if is_held else set()):
                    faults.add("the arm hits the item")
                least = 0.0 if is_resting else clearance
                if is_held and any(self._is_within(body, other, least) for other in others):
                    faults.add("the carried item is too close to an obstacle")
        for each in (body, *others):
            pybullet.removeBody(each, self._id)
        return faults

    def _tool_pose(self, position: Array) -> Array:
        """Move the arm to ``position`` (D,), and return the tool's pose (4, 4)."""
        for name, value in zip(self.robot.joint_names, position):
            pybullet.resetJointState(self._arm, self._index[name], value, physicsClientId=self._id)
        state = pybullet.getLinkState(self._arm, self._tool, 0, 1, self._id)
        pose = np.eye(4)
        pose[:3, 3] = state[4]
        pose[:3, :3] = np.reshape(pybullet.getMatrixFromQuaternion(state[5]), (3, 3))
        return pose

    def _close(self, closure: float) -> None:
        gripper = self.robot.gripper
        values = dict(zip(gripper.joint_names, gripper.positions(np.array([closure]))[0]))
        for name, mimic in self._mimics.items():
            values[name] = float(mimic.get("multiplier", 1)) * values[mimic["joint"]] + float(
                mimic.get("offset", 0)
            )
        for name, value in values.items():
            pybullet.resetJointState(self._arm, self._index[name], value, physicsClientId=self._id)

    def _closure_on(self, body: int, position: Array) -> float:
        """At which closure the fingers first touch the item; 1 if they never do."""
        self._tool_pose(position)
        for closure in _CLOSURES:
            self._close(closure)
            if not self._fingers.isdisjoint(self._links_within(self._arm, body, 0.0)):
                return float(closure)
        return 1.0

    def _is_within(self, first: int, second: int, distance: float, ignored: set[int] | None = None) -> bool:
        return any(
            link not in (ignored or ()) for link in self._links_within(first, second, distance - TOLERANCE)
        )

    def _links_within(self, first: int, second: int, distance: float) -> Iterator[int]:
        """The links of the first body that are closer than ``distance`` m to the second, which is convex."""
        for point in pybullet.getClosestPoints(first, second, max(distance, 0.0), physicsClientId=self._id):
            gap = point[8]
            if first == self._arm:
                centre, _ = pybullet.getBasePositionAndOrientation(second, self._id)
                gap = self._triangles.gap(point[3], Part(centre, body=second), gap, distance)
            if gap < distance:
                yield point[3]

    def _body(self, shape: Shape) -> int:
        if isinstance(shape, cml.Sphere):
            form = {"shapeType": pybullet.GEOM_SPHERE, "radius": shape.radius}
        elif isinstance(shape, cml.Box):
            form = {"shapeType": pybullet.GEOM_BOX, "halfExtents": np.divide(shape.size, 2)}
        elif isinstance(shape, cml.Cylinder):
            form = {"shapeType": pybullet.GEOM_CYLINDER, "radius": shape.radius, "height": shape.height}
        else:
            raise ValueError(f"{shape.name}: the benchmark checks spheres, boxes and cylinders only")
        collision = pybullet.createCollisionShape(**form, physicsClientId=self._id)
        body = pybullet.createMultiBody(0, collision, physicsClientId=self._id)
        self._put(body, shape.pose)
        return int(body)

    def _put(self, body: int, pose: Array) -> None:
        orientation = Rotation.from_matrix(pose[:3, :3]).as_quat()
        pybullet.resetBasePositionAndOrientation(body, pose[:3, 3], orientation, self._id)


@cache
def job_referee(name: str) -> JobReferee:
    """The one referee of a shipped robot."""
    return JobReferee(cml.Robot.load(name))


def stretches_of(plan: cml.Plan) -> list[Array]:
    """A plan's joint path, as polylines (N, D) that are cut at its gripper events."""
    edges = [0.0, *(event.at for event in plan.gripper), plan.trajectory.duration]
    return [
        plan.trajectory.sample(np.linspace(first, last, 2 + int(200 * (last - first))))
        for first, last in zip(edges, edges[1:])
    ]


def _dense(path: Array) -> Array:
    arc = np.r_[0, np.abs(np.diff(path, axis=0)).sum(axis=1).cumsum()]
    return interpolate(np.linspace(0, arc[-1], int(arc[-1] / _STEP) + 2), arc, path)
