"""The kinds of value that a setting can take. Each reads a value from YAML, or from the text of an argument.

`cml-robot --help` imports this, so YAML is imported only where it is used.
"""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from typing import Any

from cml_robot.errors import InputError

_ROS_NAME = re.compile(r"/?[A-Za-z_]\w*(/[A-Za-z_]\w*)*", re.ASCII)
_LARGEST_COUNT = 2**53  # a float holds every whole number up to this


class Kind:
    """A kind of value. ``placeholder`` stands for one in the help."""

    placeholder = "TEXT"

    def read(self, key: str, value: Any) -> Any:
        """The value in the type that the node declares. Raises ``InputError``, naming ``key``."""
        raise NotImplementedError


class Text(Kind):
    """Any text, even an empty one."""

    def read(self, key: str, value: Any) -> str:
        if not isinstance(value, str):
            raise InputError(f"{key} must be text, not {value!r:.60}")
        return value


class File(Text):
    """A path. In a settings file, it is relative to that file."""

    placeholder = "FILE"


class Words(Text):
    """A text with commas, or a list of texts."""

    placeholder = "A,B"

    def read(self, key: str, value: Any) -> str:
        words = value if isinstance(value, (list, tuple)) else [value]
        return ",".join(Text().read(key, word) for word in words)


class Yaml(Text):
    """A mapping, which the node takes as YAML text."""

    placeholder = "YAML"

    def read(self, key: str, value: Any) -> str:
        import yaml

        from cml_robot.util.fields import load_yaml

        if isinstance(value, dict):
            return yaml.safe_dump(value, default_flow_style=True)
        if not isinstance(value, str) or not isinstance(load_yaml(value, key) or {}, dict):
            raise InputError(f"{key} must be a mapping such as {{key: value}}, not {value!r:.60}")
        return value


@dataclass(frozen=True)
class RosName(Text):
    """Of a topic, a node or an action."""

    may_be_empty: bool = False
    placeholder = "NAME"

    def read(self, key: str, value: Any) -> str:
        name = super().read(key, value)
        if (name or not self.may_be_empty) and not _ROS_NAME.fullmatch(name):
            raise InputError(
                f"{key}: {name!r:.60} is not a ROS name, which has letters, digits, _ and / only, "
                "and no part that starts with a digit"
            )
        return name


class Namespace(Text):
    """Empty, or with a leading slash, which is added if need be."""

    placeholder = "NAME"

    def read(self, key: str, value: Any) -> str:
        name = super().read(key, value)
        if not name.strip("/"):
            return name[:1]
        return RosName().read(key, "/" + name.strip("/"))


class Choice(Kind):
    """One of a few words."""

    placeholder = "WORD"

    def __init__(self, *words: str) -> None:
        self.words = words

    def read(self, key: str, value: Any) -> str:
        if value not in self.words:
            *others, last = self.words
            raise InputError(f"{key} must be {', '.join(others)} or {last}, not {value!r:.60}")
        return str(value)


class Selection(Kind):
    """At least one of some nodes, which are returned in the order that they have here."""

    placeholder = "A,B"

    def __init__(self, *nodes: str) -> None:
        self.nodes = nodes

    def read(self, key: str, value: Any) -> tuple[str, ...]:
        from cml_robot.util.fields import suggest

        chosen = value if isinstance(value, (list, tuple)) else str(value).replace(",", " ").split()
        for name in chosen:
            if name not in self.nodes:
                raise InputError(f"{key}: there is no node '{name}'; {suggest(name, self.nodes)}")
        if not chosen:
            raise InputError(f"{key}: name at least one of {', '.join(self.nodes)}")
        return tuple(name for name in self.nodes if name in chosen)


class Switch(Kind):
    """True or false."""

    placeholder = "[BOOL]"

    def read(self, key: str, value: Any) -> bool:
        word = str(value).lower()
        if word not in ("true", "false"):
            raise InputError(f"{key} must be true or false, not {value!r:.60}")
        return word == "true"


@dataclass(frozen=True)
class Number(Kind):
    """A finite float, though it may be typed as an integer."""

    above: float = -math.inf
    at_least: float = -math.inf
    at_most: float = math.inf
    placeholder = "NUMBER"

    def read(self, key: str, value: Any) -> float:
        number = _as_float(value)
        if math.isfinite(number) and number > self.above and self.at_least <= number <= self.at_most:
            return number
        bounds = {"above": self.above, "of at least": self.at_least, "at most": self.at_most}
        said = " and ".join(f"{words} {bound:g}" for words, bound in bounds.items() if math.isfinite(bound))
        raise InputError(f"{key} must be a number {said}".rstrip() + f", not {value!r:.60}")


@dataclass(frozen=True)
class Count(Kind):
    """A whole number."""

    at_least: int
    placeholder = "N"

    def read(self, key: str, value: Any) -> int:
        number = _as_float(value)
        if not (number.is_integer() and self.at_least <= number <= _LARGEST_COUNT):
            raise InputError(f"{key} must be a whole number of at least {self.at_least}, not {value!r:.60}")
        return int(number)


def _as_float(value: Any) -> float:
    """NaN for what is no number."""
    try:
        return math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan
