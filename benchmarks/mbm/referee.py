"""The arm benchmark's referee, for robots that come with an SRDF."""

from __future__ import annotations

import copy

import cml_robot as cml
from benchmarks.arm.referee import Referee, pybullet


class SrdfReferee(Referee):
    """Leaves out the pairs of links that the SRDF exempts, as the problems' authors and every planner do."""

    def __init__(self, robot: cml.Robot) -> None:
        if "panda_leftfinger" in robot.link_names and not robot.held_joints:
            # The referee asks how far any Panda's fingers are open. This one's URDF fixes them.
            robot = copy.copy(robot)
            robot.held_joints = {"panda_finger_joint1": 0.0}
        super().__init__(robot)
        exempt = set(map(frozenset, robot.profile.ignored_pairs))
        self._pairs = [pair for pair in self._pairs if frozenset(map(self._link_name, pair)) not in exempt]

    def _link_name(self, link: int) -> str:
        if link < 0:
            return pybullet.getBodyInfo(self._arm, self._id)[0].decode()
        return pybullet.getJointInfo(self._arm, link, self._id)[12].decode()
