"""Quality-of-service profiles."""

from __future__ import annotations

from rclpy.qos import DurabilityPolicy, QoSProfile


def latched(depth: int = 1) -> QoSProfile:
    """Reliable, with the last ``depth`` messages kept for late joiners."""
    return QoSProfile(depth=depth, durability=DurabilityPolicy.TRANSIENT_LOCAL)
