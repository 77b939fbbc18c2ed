"""Running a job's layouts on this machine's cores, or on a Dask cluster."""

from __future__ import annotations

import os
import pickle
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError
from contextlib import contextmanager
from functools import cache, lru_cache

from joblib import Parallel, delayed

from cml_robot.errors import ExecutionError, InputError
from cml_robot.generation.job import Job
from cml_robot.generation.outcome import Outcome
from cml_robot.util.extras import import_extra

Runner = Callable[[Sequence[int]], Iterator[Outcome]]  # gives the outcomes of layouts as they finish

_CONNECTING = 10  # s
_GO_ON = "The same command goes on from here"
_one_at_a_time = threading.Lock()  # a Dask worker may have several threads, which would share a job's caches


@contextmanager
def on_cores(job: Job, count: int) -> Iterator[Runner]:
    """Run layouts in ``count`` processes; with one, in this process."""
    packed = _pack(job)
    parent = os.getpid()

    def run(layouts: Sequence[int]) -> Iterator[Outcome]:
        parallel = Parallel(count, backend="loky", return_as="generator_unordered", batch_size=1)
        try:
            yield from parallel(delayed(_run_for)(parent, packed, layout) for layout in layouts)
        except BrokenExecutor:
            raise ExecutionError(f"a worker was killed, perhaps for want of memory. {_GO_ON}") from None

    yield run


@contextmanager
def on_cluster(job: Job, address: str, say: Callable[[str], object]) -> Iterator[Runner]:
    """Run layouts on the workers of the Dask scheduler at ``address``."""
    distributed = import_extra("distributed", "dask", "running on a cluster")
    try:
        client = distributed.Client(address, timeout=_CONNECTING, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address}: {error}") from None
    with client:
        if not client.nthreads():
            say(f"The cluster at {address} has no workers yet; waiting for one.")
        # A task and not scattered data, so that the scheduler still has it after a worker is lost.
        packed = client.submit(bytes, _pack(job), pure=False)

        def run(layouts: Sequence[int]) -> Iterator[Outcome]:
            futures = distributed.as_completed(
                [client.submit(_run, packed, layout, pure=False) for layout in layouts], loop=client.loop
            )
            try:
                for future in futures:
                    yield future.result()
            except (distributed.KilledWorker, CancelledError, ImportError, OSError) as error:
                raise ExecutionError(f"the cluster at {address} failed: {error}. {_GO_ON}") from None

        yield run


def _pack(job: Job) -> bytes:
    """Every way of running gets the same copy. Protocol 5 keeps arrays read-only, as the kernels were compiled for."""
    return pickle.dumps(job, protocol=5)


@lru_cache(maxsize=1)
def _unpack(packed: bytes) -> Job:
    """Only ever given what ``_pack`` made in the same run; nothing that is read from a file."""
    return pickle.loads(packed)


def _run(packed: bytes, layout: int) -> Outcome:
    with _one_at_a_time:
        return _unpack(packed).run(layout)


def _run_for(parent: int, packed: bytes, layout: int) -> Outcome:
    if os.getpid() != parent:
        _end_with(parent)
    return _run(packed, layout)


@cache
def _end_with(parent: int) -> None:
    """A worker whose command was killed would hold on to its memory for minutes."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(1.0)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
