"""Planning scenes as ``ros2 topic echo`` saves them: messages that each end in "---", perhaps shortened."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from cml_robot.errors import InputError

_SHORTENED = "..."


def scene_among(documents: list[Any], where: str) -> Any:
    """The one document of a plain file, or else the last whole scene of the messages."""
    if len(documents) < 2:
        return documents[0] if documents else None
    *messages, rest = documents
    if rest is not None:
        if not (isinstance(rest, Mapping) and "is_diff" in rest):  # a message's last field
            raise InputError(
                f"{where}: the last of its {len(documents)} messages is cut off; remove that one"
            )
        messages.append(rest)
    messages = [message for message in messages if message is not None]
    whole = [index for index, message in enumerate(messages) if not _field(message, "is_diff")]
    if not whole:
        raise InputError(
            f"{where}: it holds only changes to a scene (is_diff), so objects may be missing; "
            "echo a message whose is_diff is false, or export a .scene file from RViz"
        )
    for index in range(whole[-1] + 1, len(messages)):
        if _changes_geometry(messages[index]):
            raise InputError(
                f"{where}: message {index + 1} changes the scene of message {whole[-1] + 1}; "
                "echo the scene again, or export a .scene file from RViz"
            )
    scene = messages[whole[-1]]
    if _is_shortened(_field(scene, "world", "collision_objects")):
        raise InputError(f"{where}: a list of it ends in '...'; echo it again with --full-length")
    return scene


def _field(message: Any, *path: str) -> Any:
    for key in path:
        message = message.get(key) if isinstance(message, Mapping) else None
    return message


def _changes_geometry(message: Any) -> bool:
    return bool(
        _field(message, "world", "collision_objects")
        or _field(message, "world", "octomap", "octomap", "data")
        or _field(message, "robot_state", "attached_collision_objects")
    )


def _is_shortened(value: Any) -> bool:
    if isinstance(value, Mapping):
        return any(map(_is_shortened, value.values()))
    return isinstance(value, list) and (value[-1:] == [_SHORTENED] or any(map(_is_shortened, value)))
