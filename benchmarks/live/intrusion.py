"""One run in which a ball gets in the way, and the verdict on all that was sent."""

from __future__ import annotations

import time
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

import cml_robot as cml
from benchmarks.arm.referee import TOLERANCE, Referee
from benchmarks.cell import Cell, marker_message, scene_message
from benchmarks.faults.judge import Motion, flaw
from benchmarks.live import stage
from cml_robot.ros.conversions.messages import seconds
from cml_robot.ros.runtime import names
from cml_robot.scene.scene import DEFAULT_CLEARANCE

KINDS = ("appears", "moves", "crosses", "seen", "in a job")
WARNING = 0.5  # s by which the ball is ahead of the arm, at least
_LONGEST_WARNING = 1.2  # s
_SLIDE = 0.3  # s in which a ball that moves comes from 15 cm to the side
_TRACKER_PERIOD = 1 / 30  # s
_ROOM_AT_RESTS = 0.05  # m


@dataclass
class Record:
    """Times are in s."""

    kind: str
    interface: str
    fault: str
    warning: float = 0.0
    finished: bool = False
    stops: int = 0
    splices: int = 0
    reason: str = ""
    collisions: int = 0
    flaws: list[str] = field(default_factory=list)
    latency: float | None = None  # from the change to the first new trajectory
    step: float = 0.0  # rad; the largest jump of the command at a splice, at full pace


class Intrusion:
    def __init__(self, cell: Cell, referee: Referee, record: Record, pace: float, seed: int) -> None:
        """``pace`` is the simulator's speed scaling."""
        self._cell = cell
        self._referee = referee
        self._record = record
        self._pace = pace
        self._rng = np.random.default_rng(seed)
        self._told: list[tuple[float, cml.Sphere]] = []  # when, and where the ball was

    def run(self) -> Record:
        cell = self._cell
        record = self._record
        if record.kind == "seen":
            cell.publish(names.UNANNOUNCED, scene_message([stage.TABLE]))
            stage.use_camera(cell, True, width=80, height=60)  # more would make the simulated controller late
        while True:
            staged = (stage.job if record.kind == "in a job" else stage.swing)(
                cell, self._referee.robot, self._rng
            )
            if drawn := self._draw_ball(staged):
                break
            cell.call(names.RECORD_UNDO)
        cell.forget()
        answer = cell.begin(names.EXECUTE)
        cell.wait_for(lambda: cell.commanded or answer.done())
        if not cell.commanded:
            raise RuntimeError(answer.result().message)
        self._intrude(staged, *drawn)
        cell.wait_for(lambda: answer.done() and cell.events("run_ended") and cell.events("run_measured"), 60)
        stage.pause(cell, 0.15)
        self._judge(staged, answer.result())
        if record.kind == "seen":
            stage.use_camera(cell, False)
        stage.clear(cell)
        return record

    def _draw_ball(self, staged: stage.Staged) -> tuple[float, cml.Sphere] | None:
        """The time of the plan at which it is in place, and a ball that the plan meets only later."""
        rng = self._rng
        motion = staged.motion
        referee = self._referee
        times = np.arange(0, motion.duration, 0.02)
        path = motion.at(times)
        rests = path[np.abs(motion.at(times, 1)).max(axis=1) < 1e-9]
        for _ in range(200):
            radius = rng.uniform(0.02, 0.05)
            centre = referee.robot.tool_pose(motion.at(rng.uniform(0.3, 0.8) * motion.duration))[:3, 3]
            ball = cml.Sphere(centre + rng.normal(0, 0.02, 3), radius, name="ball")
            lane = [ball]
            if self._record.kind in ("crosses", "moves"):
                lane = [
                    self._aside(ball, share)
                    for share in np.linspace(-0.5 * (self._record.kind == "crosses"), 1, 10)
                ]
            referee.place(lane)
            if not all(referee.is_clear(q, _ROOM_AT_RESTS) for q in (*rests[::20], *path[[0, -1]])):
                continue
            met = next(
                (time for time, q in zip(times, path) if not referee.is_clear(q, DEFAULT_CLEARANCE)), None
            )
            self._record.warning = rng.uniform(WARNING, _LONGEST_WARNING)
            if met is not None and met - self._pace * (self._record.warning + _SLIDE) > 0.1:
                return met - self._pace * self._record.warning, ball
        return None

    def _aside(self, ball: cml.Sphere, share: float) -> cml.Sphere:
        """On the ball's way in, which is level and towards the base."""
        return replace(ball, position=ball.position + 0.15 * share * _outwards(ball))

    def _intrude(self, staged: stage.Staged, moment: float, ball: cml.Sphere) -> None:
        cell = self._cell
        kind = self._record.kind
        due = cell.commanded[0][0] + moment / self._pace
        shares = np.linspace(1, 0, round(_SLIDE / _TRACKER_PERIOD) + 1) if kind == "moves" else [0.0]
        for share in shares:
            stage.pause(cell, due - share * _SLIDE - time.monotonic())
            self._told.append((time.monotonic(), self._aside(ball, share)))
            if kind == "seen":
                cell.publish(names.UNANNOUNCED, scene_message([stage.TABLE, ball]))
            elif kind == "crosses":
                crossing = replace(self._aside(ball, 0.5), velocity=-0.03 * _outwards(ball), horizon=5.0)
                cell.publish(names.SCENE, scene_message([crossing]))
            else:
                cell.publish(names.OBSTACLES, marker_message(0, self._told[-1][1]))

    def _judge(self, staged: stage.Staged, answer: object) -> None:
        cell = self._cell
        record = self._record
        record.finished = answer.success
        record.stops = len(cell.events("stop_sent"))
        record.reason = cell.events("stop_sent")[0]["reason"] if record.stops else ""
        record.reason += "" if answer.success else f" | {answer.message}"
        record.collisions = sum(event["collisions"] for event in cell.events("run_measured"))
        splices = [event for event in cell.events("replanned") if not event["stopped"]]
        record.splices = len(splices)
        if splices:
            # A ball that slides in blocks the path only from some report on, which the executor alone knows.
            from_outside = cell.commanded[1][0] - self._told[0][0]
            record.latency = splices[0]["latency_s"] if record.kind in ("moves", "seen") else from_outside

        sent = [(heard, message, Motion.from_message(message)) for heard, message in cell.commanded]
        plans = [sent[0][2]]
        for (_, earlier, before), (heard, message, motion) in pairwise(sent):
            is_braking = any(
                abs(event["heard"] - heard) < 0.05
                for event in cell.events("stop_sent") + cell.events("stop_repeated")
            )
            # A stop follows the plan before the last, if the controller has not taken that.
            braked = min(plans[-2:], key=lambda plan: plan.distance(motion.dense())) if is_braking else None
            if found := self._flaw(motion, heard, braked):
                record.flaws.append(found)
            plans += [] if is_braking else [motion]
            if self._pace == 1 and not is_braking and motion.knots[0, 1].any():
                at = seconds(message.header.stamp) - seconds(earlier.header.stamp)
                record.step = max(record.step, float(np.abs(before.at(at) - motion.at(0.0)).max()))

    def _flaw(self, motion: Motion, heard: float, braked: Motion | None) -> str:
        """A stop must keep to its path. A new plan must clear the ball as it was reported a moment before."""
        referee = self._referee
        if braked is not None:
            return flaw(referee, motion, [], braked)
        if self._record.kind == "seen":  # held to the whole ball, though only its front is known
            referee.place([self._told[0][1]])
            return referee.fault(motion.dense(), TOLERANCE) or flaw(referee, motion, [])
        told = [ball for when, ball in self._told if when < heard]
        found = [flaw(referee, motion, [ball]) for ball in told[-3:]]
        return "" if "" in found else found[-1]


def _outwards(ball: cml.Sphere) -> np.ndarray:
    level = np.array([*ball.position[:2], 0.0])
    return level / np.linalg.norm(level)
