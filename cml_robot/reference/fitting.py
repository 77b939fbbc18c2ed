"""From demonstrations to a reference: repair, trim, align, fit a mixture, regress."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cml_robot.demos.alignment import align
from cml_robot.demos.demonstration import Demonstration
from cml_robot.demos.repair import repaired, without_wraps
from cml_robot.demos.trimming import trimmed
from cml_robot.errors import InputError
from cml_robot.motion.gripper import GripperEvent
from cml_robot.motion.warping import interpolate
from cml_robot.reference.feedback import common_events, review, review_repeats, take_name
from cml_robot.reference.reference import Reference, unseen_variation
from cml_robot.reference.regression import regress_takes
from cml_robot.reference.transfer import in_one_layout
from cml_robot.robot.robot import Robot
from cml_robot.scene.mappings import as_objects
from cml_robot.scene.objects import SceneObject
from cml_robot.util.arrays import Array
from cml_robot.util.threads import single_threaded


def fit_reference(
    demonstrations: Sequence[Demonstration], robot: Robot | None = None, objects: Sequence[SceneObject] = ()
) -> Reference:
    """Fit the reference of one task. One demonstration is enough.

    Args:
        robot: Needed if the takes were shown in different layouts of objects. All are carried to the first one's.
        objects: Where they stand now, if that is known. Such takes are then carried straight there, which is more exact.
    """
    if not len(demonstrations):
        raise InputError("a reference needs at least one demonstration")
    names = demonstrations[0].joint_names
    with single_threaded():
        shown = [_checked(take, index, names) for index, take in enumerate(demonstrations)]
        shown = in_one_layout(shown, robot, as_objects(objects, "objects"))
        names = shown[0].joint_names
        labels = [take_name(demonstrations, index) for index in range(len(shown))]
        notes = [f"{label}: {note}." for label, take in zip(labels, shown) for note in take.notes]
        takes = [trimmed(take) for take in shown]

        alike, repeat_notes = review_repeats(takes, labels)
        notes += repeat_notes
        aligned = align([takes[index] for index in alike])

        alike_shown = [shown[index] for index in alike]
        alike_labels = [labels[index] for index in alike]
        usable, shape_notes = review(alike_shown, aligned.positions, alike_labels)
        notes += shape_notes
        kept = [alike[index] for index in usable]
        if len(kept) < len(alike):
            aligned = align([takes[index] for index in kept])

        mean, covariance, components = regress_takes(aligned.positions)
    covariance += unseen_variation(len(names), len(kept))

    events = [_events_by_phase(takes[index], times) for index, times in zip(kept, aligned.own_times)]
    gripper, dissenters = common_events(events)
    dissenting = [kept[index] for index in dissenters]
    for index in dissenting:
        notes.append(f"{labels[index]} works the gripper differently from the others; only its path is used.")
    gripper_positions = None
    if gripper:
        agreeing = [shown[index] for index in kept if index not in dissenting]
        gripper_positions = np.array([_positions_at_events(take) for take in agreeing])

    return Reference(
        joint_names=names,
        times=aligned.times,
        mean=mean,
        covariance=covariance,
        takes=aligned.positions,
        components=components,
        notes=tuple(notes),
        gripper=gripper,
        gripper_positions=gripper_positions,
        objects=shown[0].objects,
    )


def _events_by_phase(take: Demonstration, own_times: Array) -> list[GripperEvent]:
    """A take's gripper events at phases. It reaches N evenly spaced phases at ``own_times`` (N,), s."""
    phases = np.linspace(0, 1, len(own_times))
    return [event._replace(at=float(np.interp(event.at, own_times, phases))) for event in take.gripper]


def _positions_at_events(take: Demonstration) -> Array:
    """(E, D), from the samples as recorded: aligning and fitting round off the corner at a grasp."""
    event_times = np.array([event.at for event in take.gripper])
    return interpolate(event_times, take.times, take.positions)


def _checked(take: Demonstration, index: int, names: Sequence[str]) -> Demonstration:
    """These joints of a take, repaired or refused, under a name that tells it from the others."""
    named = replace(take, name=take.name or f"take {index + 1}")
    return without_wraps(repaired(named.ordered(names)))
