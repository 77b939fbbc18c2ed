"""How large a recording may be. Each limit is checked before the data is loaded."""

from __future__ import annotations

from pathlib import Path

from cml_robot.errors import InputError

MAX_BYTES = 512 << 20  # not for bags, which are streamed and may hold images too
MAX_SAMPLES = 4_000_000  # over an hour at 1 kHz
MAX_TAKES = 1000
MAX_UNPACKED_BAG = 16 << 30  # bytes of a compressed bag, which is unpacked to a temporary file


def check_bytes(path: str | Path, size: int) -> None:
    """Refuse a file, or its unpacked content, that is too large."""
    if size > MAX_BYTES:
        raise InputError(f"{path}: holds {size >> 20} MiB, and the limit is {MAX_BYTES >> 20} MiB; split it")


def check_counts(path: str | Path, samples: int, takes: int = 1) -> None:
    """Refuse a file with too many samples in all, or too many takes."""
    for count, limit, what in ((samples, MAX_SAMPLES, "samples"), (takes, MAX_TAKES, "takes")):
        if count > limit:
            raise InputError(f"{path}: holds {count:,} {what}, and the limit is {limit:,}; split it")
