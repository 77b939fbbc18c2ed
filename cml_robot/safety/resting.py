"""Telling an object's contact with what it stands on, which a job intends, from a collision."""

from __future__ import annotations

import numpy as np

from cml_robot.collision.checker import CollisionChecker, by_kind
from cml_robot.collision.contacts import Contacts
from cml_robot.util.arrays import Array

MEASURED_INSIDE = 0.005  # m by which an object may have been measured inside what it stands on
_UPWARD = np.cos(np.radians(45))
_UP = np.array([0.0, 0.0, 1.0])


def is_beneath(checker: CollisionChecker, positions: Array, contacts: Contacts, padding: float) -> Array:
    """(K,): whether each contact's solid lies under the hull, as a floor does, and not beside it, as a wall does.

    Args:
        positions: Of the joints, at which the contacts were found, (N, D).
        padding: By how much the hull is grown, m.
    """
    up = np.tile(_UP, (len(contacts.check), 1, 1))
    heights, _ = checker.gaps(positions[contacts.sample], contacts.hull, contacts.other, up)
    is_lower = heights[:, 0] >= -(padding + MEASURED_INSIDE)
    return is_lower | (contacts.normal @ _UP >= _UPWARD)


def unintended_contacts(
    checker: CollisionChecker, positions: Array, within: float, complete: bool = False
) -> Contacts:
    """``contacts`` with obstacles, at their true distances, but for those of an object with its support in a zone."""
    plain = checker.without_zones
    contacts = plain.contacts(positions, by_kind(obstacles=within), complete)
    for zone in checker.zones:
        if checker.robot.carried is None or zone.frame != checker.robot.carried.name:
            continue
        link = checker.robot.link_names.index(zone.frame)
        origins = checker.robot.link_poses(positions)[:, link, :3, 3]
        is_inside = np.linalg.norm(origins - zone.centre, axis=1) <= zone.outer
        is_support = np.array([shape is zone.obstacle for shape in checker.scene.obstacles])
        is_intended = (
            is_inside[contacts.sample]
            & (plain.model.hull_link[contacts.hull] == link)
            & is_support[plain.model.solid_shape[contacts.other]]
        )
        depth = max(zone.allowance - checker.scene.clearance, 0.0)
        is_intended[is_intended] = is_beneath(plain, positions, contacts.select(is_intended), depth)
        contacts = contacts.select(~is_intended)
    return contacts
