"""A skill's prior, and its stored form."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from cml_robot.errors import InputError
from cml_robot.meta.knowledge import Knowledge
from cml_robot.motion.gripper import GripperEvent, as_events
from cml_robot.scene.objects import SceneObject
from cml_robot.skills.learned_job import LearnedJob
from cml_robot.skills.network import Network
from cml_robot.skills.spread import SPREAD_PHASES
from cml_robot.util import archive
from cml_robot.util.arrays import Array, finite_array, positive

FORMAT_VERSION = 2  # adds spreads and the job
PACE_SAMPLES = 100
_SCALARS = ("regularisation", "jitter", "gain")


@dataclass(frozen=True, eq=False)
class Prior:
    """What a skill's past tasks say about the next one.

    Attributes:
        joint_names: The D joints, in order.
        network: Maps weights to M control points.
        knowledge: φ, λ, the learned covariance, and where each task's takes varied.
        pace: When the tasks typically reach evenly spaced phases, (100,), s.
        tasks: How many tasks it has learned from.
        gripper: The phases at which most of them close and open the gripper.
        job: If the tasks work at objects: the layout in which all the above holds, and what other layouts change.
    """

    joint_names: Sequence[str]
    network: Network
    knowledge: Knowledge
    pace: Array
    tasks: int
    gripper: Sequence[GripperEvent] = ()
    job: LearnedJob | None = None

    @property
    def objects(self) -> tuple[SceneObject, ...]:
        """The objects that it was taught with, where they stood in its first task."""
        return self.job.layout.objects if self.job else ()

    def to_bytes(self) -> bytes:
        """The versioned stored form."""
        known = self.knowledge
        meta: dict[str, Any] = {
            "joint_names": self.joint_names,
            "network": asdict(self.network),
            "scalars": {name: getattr(known, name) for name in _SCALARS},
            "rank": known.rank,
            "keys": list(known.solutions),
            "tasks": self.tasks,
            "gripper": self.gripper,
        }
        arrays = {
            "weights": known.weights,
            "solutions": np.array(list(known.solutions.values())),
            "pace": self.pace,
        }
        if known.spreads:
            meta["spread_keys"] = list(known.spreads)
            arrays["spreads"] = np.array(list(known.spreads.values()))
        if self.job:
            meta["job"], job_arrays = self.job.stored()
            arrays |= job_arrays
        # A release that reads only version 1 then refuses no more than it would misread.
        version = FORMAT_VERSION if known.spreads or self.job else 1
        return archive.pack("prior", version, meta, arrays)

    @classmethod
    def from_bytes(cls, data: bytes) -> Prior:
        """The inverse of ``to_bytes``."""
        meta, arrays = archive.unpack(data, "prior", FORMAT_VERSION)
        with archive.reading("prior"):
            names = tuple(meta["joint_names"])
            architecture = meta["network"]
            hidden = tuple(architecture["hidden"])
            network = Network(**{**architecture, "joints": len(names), "hidden": hidden})
            scalars = {name: positive(meta["scalars"][name], f"the prior's {name}") for name in _SCALARS}
            weights = finite_array(arrays["weights"], (network.size,), "the prior's weights")
            shape = (len(meta["keys"]), network.count * network.joints)
            solutions = finite_array(arrays["solutions"], shape, "the prior's solutions")
            knowledge = Knowledge(
                model=network,
                weights=np.array(weights),
                rank=int(meta["rank"]),
                solutions=dict(zip(meta["keys"], solutions)),
                spreads=_read_spreads(meta, arrays),
                **scalars,
            )
            pace = finite_array(arrays["pace"], (PACE_SAMPLES,), "the prior's pace")
            gripper = as_events(meta.get("gripper", ()))
            job = None
            if "job" in meta:
                job = LearnedJob.from_stored(meta["job"], arrays, meta["keys"], len(names))
            return cls(names, network, knowledge, pace, int(meta["tasks"]), gripper, job)


def _read_spreads(meta: Mapping[str, Any], arrays: Mapping[str, Array]) -> dict[str, Array]:
    keys = meta.get("spread_keys", ())
    if not keys:
        return {}
    joints = len(meta["joint_names"])
    shape = (len(keys), len(SPREAD_PHASES), joints, joints)
    spreads = finite_array(arrays["spreads"], shape, "the prior's spreads")
    if not set(keys) <= set(meta["keys"]) or np.linalg.eigvalsh(spreads).min() < -1e-9:
        raise InputError("the prior is damaged: its spreads are not covariances of its tasks")
    return dict(zip(keys, spreads))
