import os

import numpy as np
import pytest

from cml_robot.errors import ExecutionError
from cml_robot.execution.worker import Worker


def test_a_worker_keeps_its_state_and_its_death_is_an_error():
    values = np.arange(3.0)
    values.flags.writeable = False
    worker = Worker([values, "next"].pop, os.environ)
    assert not worker.call(0).flags.writeable
    assert worker.call(0) == "next"
    with pytest.raises(ExecutionError, match="ended with status"):
        worker.call(0)


def test_a_worker_ends_with_its_parent():
    worker = Worker(abs, os.environ)
    assert worker.call(-1) == 1
    worker.process.stdin.close()  # as the system does for a parent that was killed
    assert worker.process.wait(60) == 0
