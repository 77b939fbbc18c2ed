"""A URDF's XML, read as ROS reads it: a prefix is part of a name, and need not be declared."""

from __future__ import annotations

from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from cml_robot.errors import InputError

MAX_DEPTH = 100  # of nested tags; a URDF has five
XACRO_ADVICE = "xacro runs code, so it is expanded only in a file that you name and that ends in .xacro"


def parse_xml(data: bytes) -> Element:
    """The ``<robot>`` element. Namespace declarations are dropped, and xacro is refused."""
    builder = TreeBuilder()
    parser = expat.ParserCreate()
    xacro_prefixes = {"xacro"}
    open_tags: list[str] = []

    def start(tag: str, attributes: dict[str, str]) -> None:
        for name in [name for name in attributes if name.partition(":")[0] == "xmlns"]:
            if "xacro" in attributes.pop(name):
                xacro_prefixes.add(name.partition(":")[2])
        if tag.partition(":")[0] in xacro_prefixes:
            raise InputError(f"not a plain URDF, as it has <{tag}>; {XACRO_ADVICE}")
        open_tags.append(tag)
        if len(open_tags) > MAX_DEPTH:
            raise InputError(f"tags are nested more than {MAX_DEPTH} deep")
        builder.start(tag, attributes)

    def refuse_entity(name: str | None, *_: object) -> int:
        raise InputError(f"the entity &{name}; is defined in another file; put its text in its place")

    parser.StartElementHandler = start
    parser.EndElementHandler = lambda _: builder.end(open_tags.pop())
    parser.CharacterDataHandler = builder.data
    parser.ExternalEntityRefHandler = refuse_entity
    parser.SkippedEntityHandler = refuse_entity
    try:
        parser.Parse(data.lstrip(), True)
    except InputError:
        raise
    except (expat.ExpatError, LookupError, ValueError) as error:  # the last two are about its encoding
        raise InputError(f"not valid XML: {error}") from None
    root = builder.close()
    if root.tag != "robot":
        raise InputError(f"not a URDF: it begins with <{root.tag}>, not <robot>")
    return root


def drop_prefixed(root: Element) -> None:
    """Remove the tags and attributes that have a prefix, which only other programs read."""
    for element in root.iter():
        element[:] = [child for child in element if ":" not in child.tag]
        element.attrib = {name: value for name, value in element.attrib.items() if ":" not in name}
