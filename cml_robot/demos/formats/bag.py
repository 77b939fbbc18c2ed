"""ROS 1 bags, and ROS 2 bags in sqlite3 or MCAP. No ROS is needed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from cml_robot.demos.formats.topics import choose_topic
from cml_robot.demos.joint_stream import JointStream
from cml_robot.demos.limits import check_counts
from cml_robot.demos.table import Table
from cml_robot.errors import InputError
from cml_robot.util.fields import read_bytes


def is_bag(path: Path) -> bool:
    """Whether the path names a bag, its folder or a part of it."""
    return path.is_dir() or path.suffix.lower() in (".bag", ".db3", ".mcap") or path.name == "metadata.yaml"


def read_bag(parts: Sequence[Path], topic: str | None, arm: Sequence[str]) -> Table:
    """The joint states on one topic, from a bag or from the parts of a split one."""
    path = parts[0]
    counts: Counter[str] = Counter()
    for part in parts:
        with _opened(part) as reader:
            for connection in _joint_connections(reader):
                counts[connection.topic] += connection.msgcount
    chosen = choose_topic(path, set(counts), topic)
    check_counts(path, counts[chosen])
    stream = JointStream()
    for part in parts:
        with _opened(part) as reader:
            joints = [connection for connection in _joint_connections(reader) if connection.topic == chosen]
            for connection, arrival, data in reader.messages(connections=joints) if joints else ():
                message = reader.deserialize(data, connection.msgtype)
                stamp = message.header.stamp.sec * 10**9 + message.header.stamp.nanosec
                stream.add(stamp / 1e9, message.name, message.position.tolist(), arrival / 1e9)
    table = stream.table(str(path) if len(parts) == 1 else f"{path} to {parts[-1].name}", arm)
    listed = listed_parts(path)
    if path.name in listed and len(parts) < len(listed):
        note = f"it is only {len(parts)} of the {len(listed)} parts of its bag; name the folder to read all"
        return replace(table, notes=(*table.notes, note))
    return table


def bag_span(path: Path) -> tuple[float, float]:
    """When the first and the last message were recorded, s."""
    with _opened(path) as reader:
        return reader.start_time / 1e9, reader.end_time / 1e9


def listed_parts(path: Path) -> list[str]:
    """The names of the files of the ROS 2 bag in whose folder this file lies."""
    metadata = path.with_name("metadata.yaml") if path.suffix.lower() in (".db3", ".mcap") else None
    if metadata is None or not metadata.is_file():
        return []
    try:
        content = yaml.safe_load(read_bytes(metadata))
        return [Path(name).name for name in content["rosbag2_bagfile_information"]["relative_file_paths"]]
    except (yaml.YAMLError, LookupError, TypeError):  # a part can be read without it
        return []


def _joint_connections(reader: Any) -> list[Any]:
    return [c for c in reader.connections if c.msgtype == "sensor_msgs/msg/JointState" and c.msgcount]


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        from rosbags.highlevel import AnyReader
        from rosbags.typesys import Stores, get_typestore
    except ImportError:
        raise InputError(f"{path}: reading bags needs 'pip install rosbags'") from None
    source = path.parent if path.name == "metadata.yaml" else path
    if source.is_dir() and not (source / "metadata.yaml").exists():
        raise InputError(f"{path}: is a folder, and no ROS 2 bag: it has no metadata.yaml. Name its files")
    try:
        # Bags from before Iron carry no message definitions.
        with AnyReader([source], default_typestore=get_typestore(Stores.ROS2_HUMBLE)) as reader:
            yield reader
    except InputError:
        raise
    except Exception as error:  # damage surfaces as the errors of whichever storage or codec meets it
        raise InputError(f"{path}: is not a complete ROS bag: {error!s:.200}") from None
