"""What the simulator node measures of one motion, and whether that did the job of the certified plan."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from cml_robot.execution.planned_objects import put_down
from cml_robot.robot.robot import Robot
from cml_robot.safety.plan import Plan
from cml_robot.simulation.simulator import Execution, Simulator

_AT_START = 0.01  # rad or m from a plan's start, within which a motion is taken to be that plan's
_MISPLACED = 0.02  # m from where the plan puts an object


class SimulatedRun:
    """Call ``add`` after each step.

    Attributes:
        job: The plan that it is judged by, if the motion began at the start of a job's.
        handled: The objects that it has had in the hand.
    """

    def __init__(self, simulator: Simulator, plan: Plan | None) -> None:
        self.job = plan if plan is not None and _is_job_from_here(plan, simulator) else None
        self.handled: set[str] = set()
        self._simulator = simulator
        self._recording = simulator.record()
        self._has_closed = self._is_closed()
        events = zip(self.job.gripper, self.job.handled) if self.job else ()
        self._to_grasp = [name for event, name in events if event.closes]

    def add(self, time: float) -> float:
        """Measure at ``time`` (s), and return the clearance, m."""
        measurement = self._recording.add(time)
        if (held := self._simulator.gripper_state.holding) is not None:
            self.handled.add(held)
        is_closed = self._is_closed()
        if is_closed and not self._has_closed and self.job is not None and self._to_grasp:
            name = self._to_grasp.pop(0)
            self._recording.expect(None if name is None else self.job.scene.object(name))
        self._has_closed = is_closed
        return measurement.clearance

    def finish(self) -> Execution:
        """What was measured, before it is judged by the job."""
        return self._recording.finish()

    def _is_closed(self) -> bool:
        state = self._simulator.gripper_state
        return state.holding is not None or state.closed_on_air


def judged(execution: Execution, robot: Robot, job: Plan | None) -> Execution:
    """A job has also failed if an object is not where the plan puts it, as after a stop."""
    if job is None or execution.failure:
        return execution
    for thing in put_down(robot, job):
        if thing.name in execution.objects:
            miss = np.linalg.norm(np.subtract(execution.objects[thing.name].position, thing.position))
            if miss > _MISPLACED:
                failure = f"{thing.name} ended {1000 * miss:.0f} mm from where the plan leaves it"
                return replace(execution, failure=failure)
    return execution


def _is_job_from_here(plan: Plan, simulator: Simulator) -> bool:
    start = plan.trajectory.positions[0]
    positions = simulator.positions
    return plan.is_job and start.shape == positions.shape and np.abs(start - positions).max() <= _AT_START
