"""What a command says while it is busy. This loads Numba, so `--help` must not import it."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

from cml_robot.util.compilation_notice import compilation_notice

_TICK = 0.5  # s


def _write(line: str) -> None:
    tqdm.write(line, file=sys.stderr)  # above any status line or bar


@contextmanager
def announcing_compilation(say: Callable[[str], object] = _write) -> Iterator[None]:
    """Say so, with progress, if any thread has to compile a kernel inside the block. Also a decorator."""
    with compilation_notice(say):
        yield


@contextmanager
def working(label: str) -> Iterator[None]:
    """On a terminal, show the label with a running clock until the block ends."""
    # With a size of its own: some terminals report none, and tqdm would then show nothing.
    with tqdm(
        desc=label, bar_format="{desc}... {elapsed}", leave=False, disable=None, ncols=60, nrows=9
    ) as line:
        done = threading.Event()

        def tick() -> None:
            while not done.wait(_TICK):
                line.refresh()

        ticker = threading.Thread(target=tick, daemon=True)
        ticker.start()
        try:
            yield
        finally:
            done.set()
            ticker.join()
