"""From demonstrations to a reference: repair, trim, align, fit a mixture, regress."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter1d

from cml_robot.demos.alignment import align
from cml_robot.demos.demonstration import Demonstration
from cml_robot.demos.repair import repaired, without_wraps
from cml_robot.demos.trimming import trimmed
from cml_robot.errors import InputError
from cml_robot.motion.warping import interpolate
from cml_robot.reference.feedback import common_events, review, review_repeats, take_name
from cml_robot.reference.mixture import fit_mixture, regress
from cml_robot.reference.reference import Reference, unseen_variation
from cml_robot.util.arrays import Array
from cml_robot.util.threads import single_threaded

_FIDELITY = 0.003  # share of the motion's extent that regression may lose, as a root mean square
_VELOCITY_SCALE = 1.6  # samples; makes velocities count little in assigning samples to components
_WINDOW, _OVERLAP = 160, 8  # samples


def fit_reference(demonstrations: Sequence[Demonstration]) -> Reference:
    """Fit the reference of one task. One demonstration is enough."""
    if not len(demonstrations):
        raise InputError("a reference needs at least one demonstration")
    names = demonstrations[0].joint_names
    with single_threaded():
        shown = [_checked(take, index, names) for index, take in enumerate(demonstrations)]
        labels = [take_name(demonstrations, index) for index in range(len(shown))]
        notes = [f"{label}: {note}." for label, take in zip(labels, shown) for note in take.notes]
        takes = [trimmed(take) for take in shown]
        alike, repeat_notes = review_repeats(takes, labels)
        takes = [takes[index] for index in alike]
        aligned = align(takes)
        usable, remarks = review([shown[i] for i in alike], aligned.positions, [labels[i] for i in alike])
        notes += repeat_notes + remarks
        kept = [alike[index] for index in usable]
        if len(usable) < len(takes):
            takes = [takes[index] for index in usable]
            aligned = align(takes)
        mean, covariance, components = _in_windows(aligned.positions)
    covariance += unseen_variation(len(names), len(takes))
    phases = np.linspace(0, 1, len(mean))
    gripper, others = common_events(
        [
            [event._replace(at=float(np.interp(event.at, clock, phases))) for event in take.gripper]
            for take, clock in zip(takes, aligned.own_times)
        ]
    )
    notes += [
        f"{take_name(demonstrations, kept[index])} works the gripper differently from the others; only its path is used."
        for index in others
    ]
    usual = [shown[kept[index]] for index in range(len(kept)) if index not in others]
    return Reference(
        names,
        aligned.times,
        mean,
        covariance,
        aligned.positions,
        components,
        tuple(notes),
        gripper,
        np.array([_positions_at_events(take) for take in usual]) if gripper else None,
    )


def _positions_at_events(take: Demonstration) -> Array:
    """(E, D), from the samples as recorded: aligning and fitting round off the corner at a grasp."""
    return interpolate(np.array([event.at for event in take.gripper]), take.times, take.positions)


def _checked(take: Demonstration, index: int, names: Sequence[str]) -> Demonstration:
    """These joints of a take, repaired or refused, under a name that tells it from the others."""
    named = replace(take, name=take.name or f"take {index + 1}")
    return without_wraps(repaired(named.ordered(names)))


def _in_windows(takes: Array) -> tuple[Array, Array, int]:
    """A mixture for each stretch of a long motion, cross-faded. Components are local, so little is lost by that."""
    length, size = takes.shape[1], 2 * takes.shape[2]
    extent = float(np.linalg.norm(np.ptp(takes, axis=1), axis=1).mean())
    mean, covariance, total, components = (
        np.zeros((length, size)),
        np.zeros((length, size, size)),
        np.zeros(length),
        0,
    )
    edges = np.linspace(0, length, max(1, length // _WINDOW) + 1).astype(int)
    for first, last in zip(np.maximum(edges[:-1] - _OVERLAP, 0), np.minimum(edges[1:] + _OVERLAP, length)):
        own_mean, own_covariance, count = _regression(takes[:, first:last], extent, 1 / (length - 1))
        fade = np.minimum(np.arange(1, last - first + 1), np.arange(last - first, 0, -1)) ** 2.0
        mean[first:last] += fade[:, None] * own_mean
        covariance[first:last] += fade[:, None, None] * own_covariance
        total[first:last] += fade
        components += count
    return mean / total[:, None], covariance / total[:, None, None], components


def _regression(takes: Array, extent: float, step: float) -> tuple[Array, Array, int]:
    """GMR of takes (H, N, D), ``step`` apart in phase, with the fewest components that reproduce their mean.

    Samples along a path are far from independent, so likelihood criteria would always ask for more.
    """
    count, length, joints = takes.shape
    average, phases = takes.mean(axis=0), np.linspace(0, 1, length)
    spread = float(np.sqrt(takes.var(axis=0).sum(axis=1).mean()))
    velocities = gaussian_filter1d(np.gradient(takes, step, axis=1), 1.0, axis=1)
    units = np.repeat([extent, extent / (_VELOCITY_SCALE * step)], joints)
    # One floor serves all columns: it must cover the takes' spread, yet be far below a component's length in phase.
    floor, clock = max(spread / extent / 2, 0.01) ** 2, phases * length
    samples = np.c_[
        np.tile(clock, count), np.concatenate([takes, velocities], axis=2).reshape(-1, 2 * joints) / units
    ]
    components = max(5, length // 24)
    while True:
        mean, covariance = regress(fit_mixture(samples, components, floor), clock)
        mean *= units
        error = np.sqrt(((mean[:, :joints] - average) ** 2).sum(axis=1).mean())
        if error <= max(_FIDELITY * extent, 0.15 * spread / np.sqrt(count)) or components >= length // 4:
            break
        components = min(components * 3 // 2, length // 4)
    mean[:, :joints] += np.outer(1 - phases, average[0] - mean[0, :joints]) + np.outer(
        phases, average[-1] - mean[-1, :joints]
    )
    return mean, (covariance - floor * np.eye(2 * joints)) * np.outer(units, units), components
