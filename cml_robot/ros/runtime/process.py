"""The main loop of a node's process, from start-up to a clean exit."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from typing import NoReturn

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.logging import get_logger
from rclpy.signals import SignalHandlerOptions

from cml_robot.errors import CmlError, InputError
from cml_robot.ros.runtime import lifetime
from cml_robot.ros.runtime.node import CmlNode
from cml_robot.util.compilation_notice import compilation_notice

_CLOSING_TIMEOUT = 4.0  # s; `ros2 launch` sends SIGTERM after 5


def run_node(make_node: Callable[[], CmlNode]) -> NoReturn:
    """Run a node until a signal, or its own ``exit_status``, ends it. Then exit the process."""
    lifetime.catch_signals()
    # rclpy's own handler would close the context before the arm has been told to stop.
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    executor = SingleThreadedExecutor()
    node = None
    try:
        with compilation_notice(lambda line: get_logger("cml_robot").info(line)):
            node = make_node()
            executor.add_node(node)
            status = _spin(node, executor)
    except CmlError as error:
        print(f"Error: {error}", file=sys.stderr, flush=True)
        status = 2 if isinstance(error, InputError) else 1
    lifetime.ignore_signals()
    if node is not None:
        is_idle = node.scheduler.cancel_jobs()
        node.destroy_node()
        if not is_idle:  # a solver cannot be interrupted, and Python would wait for its thread
            sys.stdout.flush()
            os._exit(status)
    rclpy.try_shutdown()
    sys.exit(status)


def _spin(node: CmlNode, executor: SingleThreadedExecutor) -> int:
    async def start() -> None:
        await node.start()
        node.announce("ready")

    node.spawn(start)
    try:
        while node.exit_status is None and not lifetime.exit_requested():
            executor.spin_once(timeout_sec=0.1)
    finally:
        node.is_open = False
        closing = node.spawn(node.close)
        executor.spin_until_future_complete(closing, timeout_sec=_CLOSING_TIMEOUT)
    return node.exit_status or 0
