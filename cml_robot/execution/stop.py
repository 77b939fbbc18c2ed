"""A braking trajectory, made to meet the controller where it is when the message arrives.

A controller jumps to a new trajectory. Without a stamp it jumps to the first point, which is as stale as the
message is late. With one it jumps to the point for the present time, so a stop that first follows the plan for a
short lead joins without a step. A stamped message that has ended by the time it arrives is rejected, and the arm
goes on along its certified path until another comes.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from cml_robot.execution.arm_state import ArmState
from cml_robot.execution.run import Run
from cml_robot.motion.trajectory import Trajectory

LEADS = (0.01, 0.08, 0.32)  # s, for each attempt; one after these has no stamp, so that it cannot expire
_LONGEST_HOLD = 1.0  # s
_HOLD_STEP = 0.01  # s
_HARMLESS = 0.02  # rad or m by which the arm may be taken back, rather than be left moving
_OVERSHOOT = 0.05  # s of the plan by which an arm may run past its command
_SLOWEST_PACE = 0.05


@dataclass(frozen=True, eq=False)
class Stop:
    """What to send.

    Attributes:
        stamp: The trajectory's time 0 on the controller's clock, s; None for on arrival.
        expiry: The time of the plan, s, which a controller that takes this stop never passes.
    """

    trajectory: Trajectory
    stamp: float | None
    expiry: float

    def was_missed(self, run: Run, arm: ArmState) -> bool:
        """Whether the arm has gone on along the plan, so that the stop was lost or rejected."""
        reached = run.plan_progress.reached
        if not self.expiry + _OVERSHOOT < reached < run.trajectory.duration:
            return False
        from_plan = np.abs(arm.positions - run.trajectory.sample(reached)).max()
        from_rest = np.abs(arm.positions - self.trajectory.positions[-1]).max()
        return bool(from_plan < _HARMLESS < from_rest)


def unstamped_stop(run: Run, now: float) -> Stop:
    """For a controller whose clock is unknown. It starts from the state at ``now`` (s), whenever it arrives."""
    braking = run.braking(now)
    return Stop(braking, None, run.plan_progress.commanded(now) + braking.duration)


def stamped_stop(run: Run, now: float, stamp: float, lead: float, may_expire: bool) -> Stop:
    """A stop that joins the running plan without a step if it arrives within ``lead`` s.

    Args:
        now, stamp: The present, s, on the run's clock and on the controller's.
        may_expire: Whether the joint states would show a miss, so that another stop could follow.
    """
    # A controller skips to the present at full rate even under speed scaling, so the message carries the pace.
    pace = max(run.plan_progress.pace(now), _SLOWEST_PACE)
    start = run.plan_progress.commanded(now)
    braking = run.braking(now, lead, pace)
    rest = braking.positions[-1]

    # A hold at the end keeps the message valid for as long as taking it does no harm.
    holds = np.arange(_HOLD_STEP, _LONGEST_HOLD, _HOLD_STEP)
    unbraked = run.trajectory.sample(start + pace * (braking.duration + holds))
    is_harmful = np.abs(unbraked - rest).max(axis=1) > _HARMLESS
    hold = float(holds[is_harmful.argmax()]) if may_expire and is_harmful.any() else _LONGEST_HOLD
    trajectory = braking.then(Trajectory.at_rest(braking.joint_names, rest, hold))
    return Stop(trajectory, stamp, start + pace * trajectory.duration)
