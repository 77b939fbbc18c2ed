"""Strict reading of YAML that people write."""

from __future__ import annotations

import difflib
import io
import math
import os
import re
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from cml_robot.errors import InputError

MAX_FILE_BYTES = 1 << 30
MAX_YAML_BYTES = 16 << 20
MAX_YAML_DEPTH = 64  # levels, with every alias written out
MAX_YAML_REPEATED = 4_000_000  # characters that all the aliases of a document may stand for
_MAX_INTEGER_LENGTH = 100  # characters; any such integer fits a float
_CHUNK = 1 << 20  # bytes
_DECIMAL = re.compile(r"[-+]?\d+")


class _Extent(NamedTuple):
    """Of a YAML value with every alias written out."""

    characters: int
    levels: int


def _refusal(problem: str, mark: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=mark)


class _Loader(yaml.SafeLoader):
    """Checks each node as it is read, so that nothing is built from a document past the limits."""

    def __init__(self, text: str | bytes) -> None:
        super().__init__(text)
        self._extents: dict[yaml.Node, _Extent] = {}  # of the nodes that are complete
        self._depth = 0
        self._repeated = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()
        self._check_depth(1, event.start_mark)
        self._depth += 1
        node: Any = super().compose_node(parent, index)
        self._depth -= 1
        if isinstance(event, yaml.AliasEvent):
            self._count_alias(node, event.start_mark)
        elif isinstance(node, yaml.ScalarNode):
            node.value = _whole_characters(node)
            self._extents[node] = _Extent(1 + len(node.value), 1)
        elif isinstance(node, yaml.SequenceNode):
            _check_commas(node)
            self._extents[node] = self._extent_around(node.value)
        else:
            _check_keys(node)
            self._extents[node] = self._extent_around(chain.from_iterable(node.value))
        return node

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except yaml.YAMLError:
            raise
        except Exception:  # PyYAML's constructors trust that a value fits its tag
            value = f"{node.value!r:.60}" if isinstance(node, yaml.ScalarNode) else "this"
            raise _refusal(f"{value} is no {node.tag.rpartition(':')[2]}", node.start_mark) from None

    def _extent_around(self, children: Iterable[yaml.Node]) -> _Extent:
        extents = [self._extents[child] for child in children]
        characters = sum(extent.characters for extent in extents)
        levels = max((extent.levels for extent in extents), default=0)
        return _Extent(1 + characters, 1 + levels)

    def _check_depth(self, levels: int, mark: Any) -> None:
        if self._depth + levels > MAX_YAML_DEPTH:
            raise _refusal(f"it is nested more than {MAX_YAML_DEPTH} levels deep", mark)

    def _count_alias(self, target: yaml.Node, mark: Any) -> None:
        if target not in self._extents:
            raise _refusal("an alias stands inside its own anchor", mark)
        extent = self._extents[target]
        self._check_depth(extent.levels, mark)
        self._repeated += extent.characters
        if self._repeated > MAX_YAML_REPEATED:
            raise _refusal(f"its aliases repeat more than {MAX_YAML_REPEATED:,} characters", mark)


def _whole_characters(node: yaml.ScalarNode) -> str:
    """The text with JSON's surrogate pairs joined. A lone half could be neither printed nor sent."""
    try:
        return str(node.value).encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeError:
        raise _refusal(f"{node.value!a:.60} holds a lone surrogate", node.start_mark) from None


def _check_keys(node: yaml.MappingNode) -> None:
    # PyYAML keeps the last of two equal keys, which would drop a whole list of obstacles.
    seen = set()
    for key, _ in node.value:
        if isinstance(key, yaml.ScalarNode):
            if key.value in seen:
                raise _refusal(f"'{key.value}' is given twice", key.start_mark)
            seen.add(key.value)


def _check_commas(node: yaml.SequenceNode) -> None:
    # [0,4, 1] would pass for three numbers. [0,0,1] and [0,0, 0.5] are unambiguous.
    items = node.value
    integers = all(isinstance(item, yaml.ScalarNode) and _DECIMAL.fullmatch(item.value) for item in items)
    if node.flow_style and integers:
        tight = [b.start_mark.index - a.end_mark.index == 1 for a, b in zip(items, items[1:])]
        if any(tight) and not all(tight):
            problem = "this list seems to have decimal commas; write 0.5, and a space after each comma"
            raise _refusal(problem, node.start_mark)


def _integer(loader: yaml.SafeLoader, node: yaml.ScalarNode) -> int:
    text = str(loader.construct_scalar(node))
    if len(text) > _MAX_INTEGER_LENGTH:
        raise _refusal(f"an integer has more than {_MAX_INTEGER_LENGTH} digits", node.start_mark)
    # YAML 1.1 reads 010 as eight.
    return int(text) if _DECIMAL.fullmatch(text) else loader.construct_yaml_int(node)


_Loader.add_constructor("tag:yaml.org,2002:int", _integer)
# YAML 1.1 reads 1e-3 as text.
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?(\d+(\.\d*)?|\.\d+)[eE][-+]?\d+$"), list("-+0123456789.")
)


class _AngleLoader(_Loader):
    """Also reads xacro's tags for angles, into radians."""


_AngleLoader.add_constructor("!degrees", lambda _, node: math.radians(float(node.value)))
_AngleLoader.add_constructor("!radians", lambda _, node: float(node.value))


def load_yaml(text: str | bytes, where: str, angle_tags: bool = False) -> Any:
    """Parse one YAML document. Any text gives a value or an ``InputError`` that names ``where``.

    Args:
        angle_tags: Whether ``!degrees`` and ``!radians`` may precede a number.
    """
    with _parsing(text, where):
        return yaml.load(text, Loader=_AngleLoader if angle_tags else _Loader)


def load_yaml_documents(text: str | bytes, where: str) -> list[Any]:
    """As ``load_yaml``, for documents with "---" between them. An empty one is None."""
    with _parsing(text, where):
        return list(yaml.load_all(text, Loader=_Loader))


@contextmanager
def _parsing(text: str | bytes, where: str) -> Iterator[None]:
    if len(text) > MAX_YAML_BYTES:
        raise _too_large(where, MAX_YAML_BYTES)
    try:
        yield
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{where}{line}: not valid YAML: {error.problem}") from None
    except Exception as error:  # the scanner lets Python's own errors through, as for "\UFFFFFFFF"
        raise InputError(f"{where}: not valid YAML in UTF-8: {error}") from None


def read_yaml(path: Path) -> Any:
    """Parse a YAML file that the user named, whatever its suffix."""
    return load_yaml(read_bytes(path, MAX_YAML_BYTES), str(path))


def read_bytes(path: Path, limit: int | None = None) -> bytes:
    """Read a file or a pipe that the user named. A file that is too large is refused unread.

    Args:
        limit: The most bytes. By default ``MAX_YAML_BYTES`` for .yaml and .yml, else ``MAX_FILE_BYTES``.
    """
    if limit is None:
        limit = MAX_YAML_BYTES if path.suffix.lower() in (".yaml", ".yml") else MAX_FILE_BYTES
    try:
        status = path.stat()
        is_pipe = stat.S_ISFIFO(status.st_mode)
        if not is_pipe and not stat.S_ISREG(status.st_mode):
            kind = "a folder" if stat.S_ISDIR(status.st_mode) else "not a regular file"
            raise InputError(f"{path}: cannot be read: it is {kind}")
        if status.st_size > limit:
            raise _too_large(path, limit)
        data = _read_up_to(path, limit)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"{str(path)!a}: cannot be read: {error}") from None
    if is_pipe and not data:
        raise InputError(f"{path}: cannot be read: it is a pipe that nothing writes to")
    return data


def _read_up_to(path: Path, limit: int) -> bytes:
    """A pipe has no size, and a file may grow, so the reading is bounded too."""
    # A blocking open would wait for ever on a pipe without a writer.
    with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
        os.set_blocking(file.fileno(), True)
        data = io.BytesIO()
        while chunk := file.read(_CHUNK):
            data.write(chunk)
            if data.tell() > limit:
                raise _too_large(path, limit)
        return data.getvalue()


def _too_large(where: object, limit: int) -> InputError:
    size = f"{limit / (1 << 20):g} MiB" if limit >= 1 << 20 else f"{limit} bytes"
    return InputError(f"{where}: larger than {size}")


def suggest(name: object, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, or all of them."""
    names = list(known)
    nearest = difflib.get_close_matches(str(name).lower(), names, n=1)
    return f"did you mean '{nearest[0]}'?" if nearest else f"known: {', '.join(names)}"


@contextmanager
def located(where: str) -> Iterator[None]:
    """Put ``where`` in front of any InputError raised inside."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {error}") from None


class Fields:
    """A mapping whose keys are all known. ``fields[key]`` is required, ``fields.get(key)`` optional."""

    def __init__(self, mapping: Any, where: str, known_keys: Iterable[str]) -> None:
        known = list(known_keys)
        if not isinstance(mapping, Mapping):
            raise InputError(f"{where}: expected keys such as {', '.join(known[:3])}, not {mapping!r:.60}")
        for key in mapping:
            if key not in known:
                raise InputError(f"{where}: unknown key '{key}'; {suggest(key, known)}")
        self.where = where
        self._mapping = mapping

    def __contains__(self, key: str) -> bool:
        return key in self._mapping

    def __getitem__(self, key: str) -> Any:
        if key not in self._mapping:
            raise InputError(f"{self.where}: '{key}' is missing")
        if self._mapping[key] is None:
            raise InputError(f"{self.where}: '{key}' has no value")
        return self._mapping[key]

    def get(self, key: str, default: Any = None) -> Any:
        """The value, or ``default`` if the key is absent. A key left without a value is an error."""
        return self[key] if key in self._mapping else default

    def sequence(self, key: str) -> list[Any]:
        """The list under ``key``; empty if the key is absent."""
        value = self.get(key, [])
        if not isinstance(value, (list, tuple)):
            raise InputError(f"{self.where}: '{key}' must be a list, not {value!r:.60}")
        return list(value)

    def mapping(self, key: str) -> dict[str, Any]:
        """The mapping under ``key``; empty if the key is absent."""
        value = self.get(key, {})
        if not isinstance(value, Mapping):
            raise InputError(f"{self.where}: '{key}' must hold names with values, not {value!r:.60}")
        return {str(name): item for name, item in value.items()}
