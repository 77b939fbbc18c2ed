"""Where the objects stand for a take, as the executor knows it."""

from __future__ import annotations

from dataclasses import dataclass, replace

from cml_robot.demos.demonstration import Demonstration
from cml_robot.errors import CmlError
from cml_robot.ros.conversions import formats
from cml_robot.ros.runtime import names
from cml_robot.ros.runtime.node import CmlNode
from cml_robot.ros.runtime.shared_value import Followed
from cml_robot.scene.objects import SceneObject


@dataclass(frozen=True)
class Layout:
    """The objects, or a note on why they are unknown: a take is worth keeping without them."""

    objects: tuple[SceneObject, ...] = ()
    notes: tuple[str, ...] = ()

    def given_to(self, take: Demonstration) -> Demonstration:
        return replace(take, objects=self.objects).noting(*self.notes)


class LayoutSource:
    def __init__(self, node: CmlNode) -> None:
        self._node = node
        self._objects = Followed(node, names.KNOWN_OBJECTS)

    async def current(self) -> Layout:
        """After everything that was sent before this call."""
        if not self._objects.has_owner():
            if self._node.count_publishers(self._node.resolve_topic_name(names.OBJECTS)):
                return _unknown(f"no cml_executor runs to read /{names.OBJECTS}")
            return Layout()
        try:
            payload = await self._objects.current()
            return Layout(formats.objects_from_bytes(payload.data) if payload.data else ())
        except CmlError as error:
            return _unknown(str(error))


def _unknown(cause: str) -> Layout:
    return Layout(notes=(f"it is stored without objects: {cause}",))
