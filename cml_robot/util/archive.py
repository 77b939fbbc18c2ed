"""The one container behind every stored or published value: a zip of NumPy arrays with a JSON header."""

from __future__ import annotations

import io
import json
import lzma
import struct
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from cml_robot.errors import InputError
from cml_robot.util.arrays import Array

MAX_BYTES = 1 << 30  # unpacked; a small file must not be able to fill the memory
_HEADER = "header.json"
_MEMBER = "$array"


def pack(kind: str, version: int, meta: Mapping[str, Any], arrays: Mapping[str, Array]) -> bytes:
    """Serialise a value. Equal values give equal bytes. An array within ``meta`` is stored as a member too."""
    members = dict(arrays)

    def as_member(array: Any) -> dict[str, str]:
        if not isinstance(array, np.ndarray):
            raise TypeError(f"{array!r:.60} cannot be stored")
        name = f"meta_{len(members)}"
        members[name] = array
        return {_MEMBER: name}

    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        header = {"kind": kind, "version": version, "meta": meta}
        archive.writestr(zipfile.ZipInfo(_HEADER), json.dumps(header, sort_keys=True, default=as_member))
        for name, array in members.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w") as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)
    return buffer.getvalue()


def unpack(data: bytes, kind: str, version: int) -> tuple[dict[str, Any], dict[str, Array]]:
    """Return the header's ``meta`` and the arrays of a ``kind`` stored in a format up to ``version``."""
    with reading(kind), zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise InputError(f"the {kind} unpacks to more than {MAX_BYTES >> 20} MiB")
        text = archive.read(_HEADER)
        header = json.loads(text)
        if header["kind"] != kind:
            raise InputError(f"expected a {kind}, but this is a {header['kind']}")
        if header["version"] > version:
            raise InputError(
                f"the {kind} has format version {header['version']}, and this release reads up to "
                f"{version}: upgrade cml_robot"
            )
        arrays = {
            name.removesuffix(".npy"): np.lib.format.read_array(
                io.BytesIO(archive.read(name)), allow_pickle=False
            )
            for name in archive.namelist()
            if name != _HEADER
        }
        if any(name.startswith("meta_") for name in arrays):
            header = json.loads(
                text, object_hook=lambda each: arrays.pop(each[_MEMBER]) if _MEMBER in each else each
            )
        return dict(header["meta"]), arrays


@contextmanager
def reading(kind: str) -> Iterator[None]:
    """Report whatever goes wrong while decoding a ``kind`` as damage to it."""
    try:
        yield
    except (
        zipfile.BadZipFile,
        zlib.error,
        lzma.LZMAError,
        OSError,  # bzip2's
        struct.error,
        tokenize.TokenError,  # this and the next from an array's header
        SyntaxError,
        AttributeError,
        LookupError,
        TypeError,
        ValueError,
        EOFError,
        OverflowError,
        MemoryError,
        RuntimeError,
    ) as error:
        raise InputError(f"the {kind} is damaged or is not a cml_robot file ({error})") from None
