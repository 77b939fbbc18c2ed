"""Planned against executed motion, one file a run."""

from __future__ import annotations

import contextlib
import os
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import numpy as np

from cml_robot.safety.plan import Plan
from cml_robot.util import archive
from cml_robot.util.arrays import Array
from cml_robot.util.durable import write_atomically

FORMAT_VERSION = 1
KEPT_RUNS = 200
_META = ("speed", "interface", "reason", "planned_clearance")
_ARRAYS = ("times", "executed", "planned", "clearances")


@dataclass(frozen=True, eq=False)
class RunLog:
    """N joint states of one run, braking included.

    Attributes:
        reason: Why it ended early; empty if it did not.
        planned_clearance: The certificate's bound, m.
        times: (N,), s since the plan was sent.
        executed: (N, D), as measured.
        planned: (N, D), the place on the path that the arm had reached.
        clearances: (N,), m from the measured arm to the obstacles known then, at most 0.25.
    """

    plan: Plan
    speed: float
    interface: str
    reason: str
    planned_clearance: float
    times: Array
    executed: Array
    planned: Array
    clearances: Array

    @property
    def summary(self) -> dict[str, float]:
        """The figures of the ``run_ended`` event."""
        return {
            "planned_clearance_m": round(float(self.planned_clearance), 5),
            "executed_clearance_m": round(float(self.clearances.min()), 5),
            "max_deviation": round(float(np.abs(self.executed - self.planned).max()), 5),
        }

    def to_bytes(self) -> bytes:
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        arrays["plan"] = np.frombuffer(self.plan.to_bytes(), dtype=np.uint8)
        return archive.pack("run", FORMAT_VERSION, {name: getattr(self, name) for name in _META}, arrays)

    @classmethod
    def from_bytes(cls, data: bytes) -> RunLog:
        meta, arrays = archive.unpack(data, "run", FORMAT_VERSION)
        with archive.reading("run"):
            fields: dict[str, Any] = {name: meta[name] for name in _META}
            fields |= {name: arrays[name] for name in _ARRAYS}
            return cls(Plan.from_bytes(arrays["plan"].tobytes()), **fields)

    def save(self, folder: Path, keep: int = KEPT_RUNS) -> Path:
        """Write a new file, named by the time, and delete all but the ``keep`` latest. Raises ``OSError``."""
        path = folder / f"run-{datetime.now(timezone.utc):%Y%m%dT%H%M%S.%f}Z-{os.getpid()}.zip"
        write_atomically(path, self.to_bytes())
        # The new one stays even if the clock was set back.
        for old in sorted(set(folder.glob("run-*Z-*.zip")) - {path}, reverse=True)[keep - 1 :]:
            with contextlib.suppress(FileNotFoundError):  # another executor may share the folder
                old.unlink()
        return path
