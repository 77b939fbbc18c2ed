"""What a prior knows of its objects, and the stored form of that."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from cml_robot.errors import InputError
from cml_robot.motion.gripper import as_events
from cml_robot.reference.reference import Reference
from cml_robot.scene.mappings import as_objects, object_to_dict
from cml_robot.scene.objects import SceneObject
from cml_robot.skills.layout import POSE_FEATURES, SkillLayout
from cml_robot.skills.residual import ResidualKernel, proven_kernel
from cml_robot.util.arrays import Array, finite_array, positive


class CarriedTask(NamedTuple):
    """What is kept of a task beside its solution.

    Attributes:
        places: The position and quaternion of each followed object in its own layout, (K, 7).
        relative_poses: That layout as the residual's input, (F,).
        gripper_positions: Joint positions at its events in the skill's layout, (E, D).
    """

    places: Array
    relative_poses: Array
    gripper_positions: Array

    @classmethod
    def of(cls, layout: SkillLayout, objects: Sequence[SceneObject], carried: Reference) -> CarriedTask:
        """For a task that was shown among ``objects``, and has been ``carried`` to ``layout``."""
        assert carried.gripper_positions is not None
        places = np.array([[*thing.position, *thing.orientation] for thing in layout.followed_among(objects)])
        return cls(places, layout.relative_poses(objects), carried.gripper_positions[0])


@dataclass(frozen=True, eq=False)
class LearnedJob:
    """The skill's layout, each remembered task by its key, and the residual's kernel if that has won."""

    layout: SkillLayout
    tasks: Mapping[str, CarriedTask]
    kernel: ResidualKernel | None

    @classmethod
    def fit(
        cls, layout: SkillLayout, tasks: Mapping[str, CarriedTask], solutions: Mapping[str, Array]
    ) -> LearnedJob:
        """For the tasks whose ``solutions`` (n,) the prior remembers."""
        remembered = {key: tasks[key] for key in solutions}
        return cls(layout, remembered, proven_kernel(*_examples(remembered, solutions)))

    @property
    def gripper_positions(self) -> Array:
        """Where the arm stood at the events of each task, (T, E, D). A spline would round those corners off."""
        return np.array([task.gripper_positions for task in self.tasks.values()])

    def objects_of(self, key: str) -> tuple[SceneObject, ...]:
        """The followed objects where they stood for a task; none if it is not remembered."""
        if key not in self.tasks:
            return ()
        followed = self.layout.followed_among(self.layout.objects)
        return tuple(
            replace(thing, position=place[:3].tolist(), orientation=place[3:].tolist())
            for thing, place in zip(followed, self.tasks[key].places)
        )

    def residual(self, solutions: Mapping[str, Array], objects: Sequence[SceneObject]) -> Array:
        """What the layout ``objects`` adds to the control points, (M, D). Zero until the residual has won."""
        inputs, outputs = _examples(self.tasks, solutions)
        residual = np.zeros(outputs.shape[1])
        if self.kernel is not None:
            at = self.layout.relative_poses(objects)[None]
            residual = self.kernel.residuals(inputs, outputs, at)[0]
        return residual.reshape(-1, self.layout.path.shape[1])

    def stored(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """The header's entry and the arrays, for the prior's archive."""
        layout = self.layout
        meta = {
            "objects": [object_to_dict(thing) for thing in layout.objects],
            "followed": layout.followed,
            "gripper": layout.gripper,
            "noise": self.kernel and self.kernel.noise,
        }
        arrays = {
            "first_path": layout.path,
            "first_gripper_positions": layout.gripper_positions,
            "places": np.array([task.places for task in self.tasks.values()]),
            "relative_poses": np.array([task.relative_poses for task in self.tasks.values()]),
            "gripper_positions": self.gripper_positions,
        }
        if self.kernel:
            arrays["lengths"] = self.kernel.lengths
        return meta, arrays

    @classmethod
    def from_stored(
        cls, meta: Mapping[str, Any], arrays: Mapping[str, Array], keys: Sequence[str], joints: int
    ) -> LearnedJob:
        """The inverse of ``stored``, for tasks with these ``keys``."""

        def array(name: str, *shape: int | None) -> Array:
            return finite_array(arrays[name], shape, f"the prior's {name}")

        objects = as_objects(meta["objects"], "the prior's objects")
        followed = tuple(meta["followed"])
        events = as_events(meta["gripper"])
        features = POSE_FEATURES * len(followed)
        path = array("first_path", None, joints)
        if (
            len(path) < 2
            or not followed
            or not keys
            or not set(followed) <= {thing.name for thing in objects}
        ):
            raise InputError("the prior is damaged: its layout does not fit its first task")
        layout = SkillLayout(
            objects, followed, path, events, array("first_gripper_positions", len(events), joints)
        )
        places = array("places", len(keys), len(followed), 7)
        poses = array("relative_poses", len(keys), features)
        positions = array("gripper_positions", len(keys), len(events), joints)
        kernel = None
        if meta["noise"] is not None:
            lengths = [
                positive(length, "a length of the prior's kernel") for length in array("lengths", features)
            ]
            kernel = ResidualKernel(np.array(lengths), positive(meta["noise"], "the prior's noise"))
        return cls(layout, dict(zip(keys, map(CarriedTask, places, poses, positions))), kernel)


def _examples(tasks: Mapping[str, CarriedTask], solutions: Mapping[str, Array]) -> tuple[Array, Array]:
    """The residual's inputs (T, F) and outputs (T, n)."""
    inputs = np.array([task.relative_poses for task in tasks.values()])
    return inputs, np.array([solutions[key] for key in tasks])
