"""Opening ROS 1 bags, and ROS 2 bags in sqlite3 or MCAP. No ROS is needed."""

from __future__ import annotations

import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml

from cml_robot.demos.limits import MAX_UNPACKED_BAG, check_counts
from cml_robot.errors import InputError
from cml_robot.util.fields import read_bytes

_ROS2_FILE = re.compile(r".*\.(db3|mcap)(\.zstd?)?", re.IGNORECASE | re.DOTALL)
_METADATA = "metadata.yaml"
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"  # no serialised message of ROS 2 begins so
_LARGEST_MESSAGE = 256 << 20  # bytes


class Bag:
    """The open parts of one recording.

    Attributes:
        kinds: For each topic with messages, the name of their type without its package.
        span: When the first and the last message were recorded, s.
    """

    def __init__(self, path: Path, readers: Sequence[Any]) -> None:
        self.path = path
        self._readers = readers
        self._counts: Counter[str] = Counter()
        self.kinds: dict[str, str] = {}
        for connection in (each for reader in readers for each in reader.connections if each.msgcount):
            self._counts[connection.topic] += connection.msgcount
            self.kinds[connection.topic] = connection.msgtype.rpartition("/")[2]
        self.span = min(r.start_time for r in readers) / 1e9, max(r.end_time for r in readers) / 1e9

    def topics(self, *kinds: str) -> list[str]:
        """Those with messages of these types."""
        return sorted(topic for topic, kind in self.kinds.items() if kind in kinds)

    def messages(self, topic: str) -> Iterator[tuple[float, Any]]:
        """Each message on a topic, after the time at which it was recorded, s."""
        check_counts(self.path, self._counts[topic])
        with _damage_named(self.path):
            for reader in self._readers:
                wanted = [connection for connection in reader.connections if connection.topic == topic]
                for connection, arrival, data in reader.messages(connections=wanted) if wanted else ():
                    if reader.is2 and data[:4] == _ZSTD_MAGIC:  # only a bag's metadata would have said so
                        data = _zstd().ZstdDecompressor().decompress(data, _LARGEST_MESSAGE)
                    yield arrival / 1e9, reader.deserialize(data, connection.msgtype)


def stamp_of(message: Any) -> float:
    """From its header, s."""
    return (message.header.stamp.sec * 10**9 + message.header.stamp.nanosec) / 1e9


def is_bag(path: Path) -> bool:
    """Whether the path names a bag, its folder or a part of it."""
    is_file = path.suffix.lower() == ".bag" or path.name == _METADATA or _ROS2_FILE.fullmatch(path.name)
    return bool(is_file) or path.is_dir()


def listed_parts(path: Path) -> list[str]:
    """The names of the files of the ROS 2 bag in whose folder this file lies."""
    return _listed(path.parent) if _ROS2_FILE.fullmatch(path.name) else []


@contextmanager
def opened_bag(parts: Sequence[Path]) -> Iterator[Bag]:
    """A bag from its folder or its files. Each file is opened by itself, so faulty metadata does no harm."""
    try:
        from rosbags.highlevel import AnyReader
        from rosbags.typesys import Stores, get_typestore
    except ImportError:
        raise InputError(f"{parts[0]}: reading bags needs 'pip install rosbags'") from None
    # Bags from before Iron carry no message definitions.
    types = get_typestore(Stores.ROS2_HUMBLE)
    with ExitStack() as stack:
        readers = []
        for file in (file for part in parts for file in _files(part)):
            with _damage_named(file):
                plain = _unpacked(file, stack) if file.suffix.lower() in (".zstd", ".zst") else file
                if plain.suffix.lower() == ".db3" and re.search("[?#%]", str(plain)):
                    plain = _linked(plain, stack)  # rosbags gives SQLite the path as a URI, unquoted
                readers.append(stack.enter_context(AnyReader([plain], default_typestore=types)))
        yield Bag(parts[0], readers)


def _files(path: Path) -> list[Path]:
    folder = path.parent if path.name == _METADATA else path
    if not folder.is_dir():
        return [path]
    listed = [folder / name for name in _listed(folder)]
    for file in listed:
        if not file.is_file():
            raise InputError(f"{path}: is not a complete ROS bag: {file.name} is missing")
    if listed:
        return listed
    # A recorder that is killed writes no metadata.
    found = sorted(file for file in folder.iterdir() if _ROS2_FILE.fullmatch(file.name))
    if len(found) == 1:
        return found
    if (folder / _METADATA).exists():
        raise InputError(f"{path}: is not a complete ROS bag: its {_METADATA} lists no files")
    kind = "a Zarr store, which is not read" if any(folder.glob(".zgroup")) else "a folder"
    raise InputError(
        f"{path}: is {kind}, and no ROS 2 bag or LeRobot dataset: it has no {_METADATA} and no meta/info.json. "
        "Name its files"
    )


def _listed(folder: Path) -> list[str]:
    if not (folder / _METADATA).is_file():
        return []
    try:
        content = yaml.safe_load(read_bytes(folder / _METADATA))
        return [Path(name).name for name in content["rosbag2_bagfile_information"]["relative_file_paths"]]
    except (yaml.YAMLError, LookupError, TypeError):  # a part can be read without it
        return []


def _unpacked(path: Path, stack: ExitStack) -> Path:
    """A plain copy, which lasts as long as ``stack``."""
    plain = Path(stack.enter_context(TemporaryDirectory()), path.stem)
    with _zstd().open(path, "rb") as source, plain.open("wb") as target:
        while block := source.read(1 << 20):
            target.write(block)
            if target.tell() > MAX_UNPACKED_BAG:
                raise InputError(f"{path}: unpacks to over {MAX_UNPACKED_BAG >> 30} GiB; decompress it first")
    return plain


def _linked(path: Path, stack: ExitStack) -> Path:
    """A plain name for the file, which lasts as long as ``stack``."""
    link = Path(stack.enter_context(TemporaryDirectory()), "part.db3")
    link.symlink_to(path.absolute())
    return link


def _zstd() -> Any:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd


@contextmanager
def _damage_named(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # damage surfaces as the errors of whichever storage or codec meets it
        raise InputError(f"{path}: is not a complete ROS bag: {error!s:.200}") from None
