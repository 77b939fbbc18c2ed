"""Sources of the scene that must keep speaking. Times are the caller's, in s."""

from __future__ import annotations

import math


class Reporters:
    """When each was last heard, and for how long what it said holds."""

    def __init__(self) -> None:
        self._heard: dict[str, float] = {}
        self._limits: dict[str, tuple[float, str]] = {}

    def hear(self, name: str, now: float) -> None:
        self._heard[name] = now

    def expect(self, name: str, limit: float, why: str) -> None:
        """From now on it may be silent for ``limit`` s, which ``why`` explains in a fault; infinite to let it be."""
        self._limits[name] = (limit, why)

    def fault(self, now: float) -> str:
        """Names one that is overdue; empty if none is."""
        for name, (limit, why) in self._limits.items():
            silence = now - self._heard.get(name, -math.inf)
            if silence > limit:
                since = (
                    "has sent nothing"
                    if silence == math.inf
                    else f"has been silent for more than {limit:g} s"
                )
                return f"{name} {since} ({why}), so the scene is unknown"
        return ""
