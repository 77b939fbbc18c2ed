"""Compiled templates, kept between runs. Losing them costs only time."""

from __future__ import annotations

import hashlib
from contextlib import suppress
from pathlib import Path

import jinja2
from jinja2.bccache import Bucket, BytecodeCache

from cml_robot.util.assets import cache_home
from cml_robot.util.durable import write_atomically

_DIGEST_SIZE = hashlib.sha256().digest_size


class TemplateCache(BytecodeCache):
    """Files in the user's cache. Jinja itself rejects one that came from another source text or another Python.

    Args:
        options: Whatever else shapes the compiled code.
    """

    def __init__(self, options: object) -> None:
        self._options = f"{jinja2.__version__} {options!r}".encode()

    def load_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):
            data = _path(bucket).read_bytes()
            code = data[_DIGEST_SIZE:]
            if data[:_DIGEST_SIZE] == self._digest(code):  # damaged bytecode must never run
                bucket.bytecode_from_string(code)

    def dump_bytecode(self, bucket: Bucket) -> None:
        code = bucket.bytecode_to_string()
        with suppress(OSError):
            write_atomically(_path(bucket), self._digest(code) + code)

    def _digest(self, code: bytes) -> bytes:
        return hashlib.sha256(self._options + code).digest()


def _path(bucket: Bucket) -> Path:
    return cache_home() / "templates" / bucket.key
