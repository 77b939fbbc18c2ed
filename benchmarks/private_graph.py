"""Where the benchmarks' nodes run: on loopback, in a domain and a store of their own."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Iterator
from unittest import mock

import numpy as np

from cml_robot.demo.letter import LetterPlacement, letter_demonstration
from cml_robot.robot.robot import Robot
from cml_robot.ros.bringup.graph import loopback_environment, private_domain
from cml_robot.store.store import Store


@contextlib.contextmanager
def private_graph(robot: Robot, skill: str) -> Iterator[Store]:
    """Set the environment for it. The store has four generated tasks of ``skill``, to keep a learner busy."""
    with private_domain() as domain, tempfile.TemporaryDirectory() as home:
        store, random = Store(home), np.random.default_rng(0)
        for _ in range(4):
            placement = LetterPlacement.random(random)
            store.add_task(skill, [letter_demonstration(robot, placement, random) for _ in range(2)])
        own = {"ROS_DOMAIN_ID": str(domain), "CML_ROBOT_HOME": home, "ROS_LOG_DIR": home}
        with mock.patch.dict(os.environ, loopback_environment() | own, clear=True):
            yield store
