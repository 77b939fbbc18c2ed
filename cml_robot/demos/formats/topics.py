"""Choosing among the topics of a recording."""

from __future__ import annotations

from collections.abc import Collection

from cml_robot.errors import InputError


def choose_topic(path: str, topics: Collection[str], wanted: str | None) -> str:
    """The wanted topic, or the only one."""
    if not topics:
        raise InputError(f"{path}: holds no sensor_msgs/JointState messages")
    found = [topic for topic in topics if wanted is None or topic.strip("/") == wanted.strip("/")]
    if len(found) != 1:
        cause = "has several joint topics" if found else f"has no joint states on {wanted}"
        raise InputError(f"{path}: {cause}; set the option 'topic' to one of {', '.join(sorted(topics))}")
    return found[0]
