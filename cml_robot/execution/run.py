"""One execution of a plan: what is sent, whether it is still safe, and how to stop it. Needs no ROS."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cml_robot.collision.checker import FAR, CollisionChecker, by_kind
from cml_robot.collision.contact_kernels import OBSTACLES
from cml_robot.errors import CmlError, ExecutionError, InputError, PlanningError
from cml_robot.execution.arm_state import ArmState
from cml_robot.execution.fingers import FINGER_TIMEOUT, check_closure, check_grasped, check_heard, has_a_say
from cml_robot.execution.interlocks import check_plan
from cml_robot.execution.outlines import CheckerOutline
from cml_robot.execution.path_proof import PathProof
from cml_robot.execution.planned_objects import OBJECT_TOLERANCE, PlannedObjects
from cml_robot.execution.progress import ARRIVAL_TOLERANCE, Progress
from cml_robot.execution.prover import Finding, Prover
from cml_robot.execution.run_log import RunLog
from cml_robot.execution.staged_path import StagedPath
from cml_robot.geometry.shapes import Box, Shape, Sphere
from cml_robot.motion.braking import brake
from cml_robot.motion.gripper import GripperEvent
from cml_robot.motion.trajectory import Trajectory
from cml_robot.planning.going_on import Place
from cml_robot.planning.warming import warm_up_geometry
from cml_robot.robot.robot import Robot
from cml_robot.safety.certificate import certify_with
from cml_robot.safety.plan import Plan
from cml_robot.safety.stages import certify_stages, resting_knot
from cml_robot.scene.scene import Scene
from cml_robot.util.arrays import Array

SLOWEST = 0.01
MAX_DEVIATION = 0.1  # rad or m
_KEPT = 0.5  # the share of the scene's clearance that tracking error may not touch
_JITTER = 0.003  # s
_LEFT = 0.005  # rad or m from a gripper event's place, by which the fingers must have done their work
_HOLD = 0.1  # s
_REACTION = 0.05  # s from deciding to stop until the controller brakes
_USUAL_REPLANNING = 0.2  # s
_MOST_IN_HAND = 0.5  # s by which an arm that finds no way brakes early
_TOO_NEAR_A_REST = 0.15  # s
_STATE_OF_A_RUN = (
    "events_done",
    "_heard",
    "_samples",
    "_now",
    "_fingers_due",
    "_has_left_event",
    "_fingers_were_checked",
)
# Seconds of path over which the present error is carried, to stop in time. A hand at 1 m/s goes 10 mm in each step.
_AHEAD = np.linspace(0.0, 0.5, 51)


def checked_speed(speed: object) -> float:
    if isinstance(speed, bool) or not isinstance(speed, (int, float)) or not SLOWEST <= speed <= 1:
        raise InputError(f"speed is a share of the planned pace from {SLOWEST} to 1, not {speed!r}")
    return float(speed)


class RunOptions(NamedTuple):
    """The arguments of ``Run`` after the plan."""

    speed: float
    max_deviation: float
    object_tolerance: float
    holding: Sequence[Shape]
    arrival_tolerance: float


class _Sample(NamedTuple):
    """One row of a ``RunLog``."""

    time: float
    executed: Array
    planned: Array
    clearance: float


class Run:
    """A plan at ``speed`` times its pace, proved again as it will be sent. Times are the caller's, in s.

    Attributes:
        trajectory: What to send, from ``proof.origin`` on.
        finding: Of the latest scene. With an objection, the arm must brake by its ``last_braking``.
        proof: Decides whether it may go on in a new scene.
        progress: Along what the controller was sent last: ``trajectory``, or the stop.
        plan_progress: Along ``trajectory``, even after a stop, which the controller may have missed.
    """

    def __init__(
        self,
        robot: Robot,
        plan: Plan,
        speed: float,
        max_deviation: float = MAX_DEVIATION,
        object_tolerance: float = OBJECT_TOLERANCE,
        holding: Sequence[Shape] = (),
        arrival_tolerance: float = ARRIVAL_TOLERANCE,
    ) -> None:
        """
        Args:
            max_deviation: How far a joint may be off the path, rad or m.
            object_tolerance: How far an object may be reported from its planned place, m.
            holding: Shapes that are fixed to the tool, posed in its frame.
            arrival_tolerance: How far from its goal a joint may come to rest, rad or m. Like any tracking error, that
                may take no more than half of the clearance.
        """
        self._robot = robot.holding(holding)
        stages = check_plan(self._robot, plan, proves=speed != 1)  # else the proof below is the same one
        self.plan = plan
        self.speed = checked_speed(speed)
        self._max_deviation = max_deviation
        self.options = RunOptions(speed, max_deviation, object_tolerance, holding, arrival_tolerance)
        self.trajectory = plan.trajectory if speed == 1 else plan.trajectory.scaled(speed)
        try:
            self._clearance = certify_stages(self._robot, stages, self.trajectory, plan.first_knot).clearance
        except PlanningError as error:
            at_speed = "" if speed == 1 else f"at speed {speed:g} "
            raise ExecutionError(f"{at_speed}the plan fails its certificate: {error}") from error
        self._path = StagedPath(self.trajectory, stages)
        self._present = [CheckerOutline(stage.checker) for stage in stages]
        # A new cloud is too large to hand over many times a second, so tracking is judged in the plan's.
        self._with_clouds = list(self._present) if plan.scene.clouds else []
        self.finding = Finding()
        # A stop must not pass a gripper event, since the fingers no longer work then.
        self._up_to_stage_end = [self.trajectory.between(0, stage.last) for stage in stages]
        objects = PlannedObjects(self._robot, plan, self._path, object_tolerance)
        self.proof = PathProof(plan, self._path, objects, holding)
        self.begin(0.0)

    @property
    def gripper_wait(self) -> float:
        """The shortest rest at a gripper event of a job, s. It is infinite for any other plan."""
        return float((self._path.ends - self._path.begins)[1::2].min(initial=np.inf))

    @property
    def handling_stage(self) -> int:
        """The stage that says where the objects are. One is let go only once the fingers were seen to open."""
        stage = self._stage_of_fingers
        has_just_opened = stage > 0 and not self.plan.gripper[stage // 2 - 1].closes
        return stage - 2 if has_just_opened and not self._fingers_were_checked else stage

    def begin(self, now: float) -> None:
        """Note that ``trajectory`` was sent."""
        self.plan_progress = Progress(self.trajectory, now, self.proof.origin, self.options.arrival_tolerance)
        self.progress = self.plan_progress
        self._heard = -np.inf
        begins = self.plan.trajectory.times[self.plan.first_knot]
        self.events_done = sum(bool(event.at < begins - 1e-6) for event in self.plan.gripper)
        self._is_stopping = False
        self._samples: list[_Sample] = []
        self._now = now
        self._blocked_at = now  # when a scene first objected
        self._fingers_due = -np.inf  # when they should have done their work for the last event
        self._has_left_event = True
        self._fingers_were_checked = False

    def take_over(self, other: Run) -> None:
        """Note that ``trajectory`` has replaced that of a run which is on its way, and has been the same so far."""
        self.progress = self.plan_progress = other.plan_progress.along(self.trajectory)
        for name in _STATE_OF_A_RUN:
            setattr(self, name, getattr(other, name))
        self._clearance = min(self._clearance, other._clearance)

    def place_ahead(self, time: float) -> Place | None:
        """The first place from ``time`` (s) on at which another plan can take over; None if the path has none left."""
        knots = self.trajectory.times
        knot = int(np.searchsorted(knots, time))
        rests = [resting_knot(self.plan.trajectory, event.at) for event in self.plan.gripper]
        for rest in rests:  # just before the gripper works, there is no room to do anything else
            if knots[rest] - _TOO_NEAR_A_REST <= time and knot <= rest:
                knot = rest + 1
        if knot >= len(knots) - 1 or knots[knot] > self.finding.clear_until:
            return None
        return Place(knot, events_done=sum(rest < knot for rest in rests))

    def place_at_rest(self, position: Array) -> Place:
        """For going on after a stop, with the arm at ``position`` (D,)."""
        knot = int(np.searchsorted(self.trajectory.times, self.plan_progress.reached, side="right")) - 1
        rests = [resting_knot(self.plan.trajectory, event.at) for event in self.plan.gripper]
        earliest = rests[self.events_done - 1] + 1 if self.events_done else 0
        latest = rests[self.events_done] if self.events_done < len(rests) else knot
        return Place(max(min(knot, latest), earliest), self.events_done, tuple(position.tolist()))

    @property
    def job_time(self) -> float:
        """How far the job has got, s. Unlike the progress, it passes a gripper event just when that is sent."""
        events = [event.at / self.speed for event in self.plan.gripper]
        earliest = events[self.events_done - 1] + 1e-6 if self.events_done else -1e-6
        latest = events[self.events_done] - 1e-6 if self.events_done < len(events) else np.inf
        return float(min(max(self.plan_progress.reached, earliest), latest))

    @property
    def _stage_of_fingers(self) -> int:
        """The motion that follows the last gripper event."""
        return 2 * self.events_done if self.plan.is_job else 0

    def follow(self, arm: ArmState, now: float) -> bool:
        """Take in the arm's state. Return whether it rests at the end of what was sent last.

        Raises:
            ExecutionError: If it has stalled.
        """
        self._now = now
        if self.progress is not self.plan_progress:
            with contextlib.suppress(ExecutionError):  # a stopped arm is meant to stall on the plan
                self.plan_progress.update(arm, now)
        try:
            return self.progress.update(arm, now)
        finally:
            self.record(arm)

    def record(self, arm: ArmState) -> None:
        """Log the arm's state, if it is new."""
        if arm.heard > self._heard:
            self._heard = arm.heard
            outlines = self._outlines(int(self._path.index_at(self.plan_progress.reached)))
            found = [each.nearest(arm.positions[None], by_kind(obstacles=FAR))[0] for each in outlines]
            distances = np.min(found, axis=0)
            planned = self.progress.trajectory.sample(self.progress.reached)
            clearance = max(0.0, float(distances[0, OBSTACLES]))
            elapsed = max(0.0, arm.heard - self.plan_progress.began)
            self._samples.append(_Sample(elapsed, arm.positions, planned, clearance))

    def check_tracking(self, arm: ArmState) -> None:
        """Raise ``ExecutionError`` if the arm is too far off the path. Being late on it is no error."""
        times = self.progress.reached + _AHEAD
        path = self.progress.trajectory.sample(times)
        error = arm.positions - path[0]
        joint = int(np.abs(error).argmax())
        off = f"tracking error: {arm.joint_names[joint]} is {abs(error[joint]):.3f} off the path"
        if abs(error[joint]) > self._max_deviation:
            raise ExecutionError(f"{off}, and max_deviation is {self._max_deviation:g}")
        stages = self._path.index_at(times)
        is_proved = times <= max(self.finding.clear_until, times[0])  # the arm does not get farther
        path = path[is_proved]
        stages = stages[is_proved]
        for stage, present in [
            (index, each) for index in np.unique(stages) for each in self._outlines(index)
        ]:
            least = _KEPT * present.required
            distances, culprits = present.nearest(path[stages == stage] + error, least + 1e-6)
            if (distances <= least).any():
                sample, kind = np.unravel_index((distances - least).argmin(), distances.shape)
                link, other = present.names(*culprits[sample, kind])
                gap = max(0.0, 1000 * distances[sample, kind])
                raise ExecutionError(
                    f"{off}, which eats the clearance: {link} comes {gap:.1f} mm from {other}"
                )

    def _outlines(self, stage: int) -> set[CheckerOutline]:
        return {self._present[stage], *self._with_clouds[stage : stage + 1]}

    def check_fingers(self, fingers: ArmState | None, now: float) -> bool:
        """Raise ``ExecutionError`` unless a job's fingers are as its certificate has them.

        Args:
            fingers: The state of the gripper's joints, if anything reports it.

        Returns:
            Whether that could be told. It cannot while they work, or until they are next heard of.
        """
        stage = self._path.stages[self._stage_of_fingers]
        if not self._has_left_event:
            # Progress runs a little ahead of an arm that rests, and a servo's offset is no departure.
            places = np.array([self.trajectory.sample(self.progress.reached), self._samples[-1].executed])
            from_event = np.abs(places - self.trajectory.positions[stage.first]).max(axis=1)
            if from_event.min() > _LEFT:
                self._has_left_event = True
                self._fingers_due = min(self._fingers_due, self._heard)
        if now < self._fingers_due:
            return False
        if stage.handling is not None and has_a_say(self._robot.gripper, stage.handling):
            fingers = fingers or ArmState(self._robot.gripper.joint_names, FINGER_TIMEOUT)
            check_heard(fingers, now)
            if fingers.heard < self._fingers_due:
                return False
            try:
                check_closure(self._robot.gripper, stage.handling, fingers)
            except ExecutionError:
                # Late fingers do no harm while the arm is late too.
                if not self._has_left_event and now < self._fingers_due + FINGER_TIMEOUT:
                    return False
                raise
        self._fingers_were_checked = True
        return True

    @property
    def expected_closure(self) -> float | None:
        """Where the fingers meet the object of the last gripper event, from 0 for open to 1; None if none is known."""
        handling = self._path.stages[self._stage_of_fingers].handling
        return None if handling is None or handling.grasp is None else handling.grasp.closure

    def check_grasped(self, fingers: ArmState) -> None:
        """Raise ``ExecutionError`` if the last event closed the fingers on no known shape, and they have met."""
        has_closed = self.events_done and self.plan.gripper[self.events_done - 1].closes
        if has_closed and self.expected_closure is None:
            check_grasped(self._robot.gripper, fingers)

    def states_jump(self) -> bool:
        """Whether the latest joint states left the path faster than the joints can move, so that they are false."""
        times, executed, planned, _ = map(np.array, zip(*self._samples[-4:], strict=True))
        possible = np.outer(np.diff(times) + _JITTER, self._robot.limits.velocity)
        return bool((np.abs(np.diff(executed - planned, axis=0)) > possible).any())

    def enter_scene(self, finding: Finding) -> None:
        """Measure in a new scene from now on, with what a ``Prover`` found in any process."""
        if not self.finding.objection:
            self._blocked_at = self._now
        self.finding = finding
        for stage, checker in finding.checkers.items():
            self._present[stage] = checker

    def must_brake(self, now: float) -> bool:
        """Whether it is high time to brake for what the latest scene has in the way."""
        if not self.finding.objection:
            return False
        # The longer no way is found, the less is gained by leaving a busy machine no time to spare.
        in_hand = np.clip(now - self._blocked_at - _USUAL_REPLANNING, 0.0, _MOST_IN_HAND)
        return self.plan_progress.commanded(now) + _REACTION + in_hand >= self.finding.last_braking

    def due_gripper_events(self) -> list[GripperEvent]:
        """Those whose place the arm has reached, each once. A job's come one by one, each after the last's wait."""
        left = () if self._is_stopping else self.plan.gripper[self.events_done :]
        timed = (event._replace(at=event.at / self.speed) for event in left)
        due = [event for event in timed if event.at <= self.progress.reached + 1e-6]
        if self.plan.is_job:
            due = due[:1] if self._now >= self._fingers_due else []
        self.events_done += len(due)
        if due and self.plan.is_job:
            # By the clock, since a resting arm does not show how much of the rest is left.
            rest = self._stage_of_fingers - 1
            self._fingers_due = self._now + self._path.ends[rest] - self._path.begins[rest]
            self._has_left_event = False
            self._fingers_were_checked = False
        return due

    def braking(self, now: float, lead: float = 0.0, pace: float = 1.0) -> Trajectory:
        """A stop along the path, from where the controller has the arm.

        It is proved with what the hand carries there, in the plan's scene: a new obstacle may be too near to avoid,
        and braking is still best.
        Its knots are on the path, but its pieces may stray by micrometres, so where the plan has no clearance
        to spare it may use the share that tracking error may. Failing that, the arm is held where it is.

        Args:
            lead: For how long it follows the plan before it slows, s.
            pace: The share of the plan's rate at which it does so.
        """
        start = self.plan_progress.commanded(now)
        stage = int(self._path.index_at(start))
        is_at_event = stage % 2 == 1
        if start < self.trajectory.duration and not is_at_event:
            path = self._up_to_stage_end[stage]
            paced = path if pace == 1 else path.scaled(pace)
            stop = brake(paced, start / pace, self._robot.limits, lead)
            certified = self._path.stages[stage].checker
            for share in (1.0, _KEPT):
                with contextlib.suppress(PlanningError):
                    certify_with(certified.relaxed(share), stop, start_is_proved=True)
                    return stop
        return Trajectory.at_rest(self._robot.joint_names, self.trajectory.sample(start), _HOLD)

    def begin_stop(self, stop: Trajectory, now: float) -> None:
        """Note that ``stop`` was sent."""
        self.progress = Progress(stop, now, tolerance=self.options.arrival_tolerance)
        self._is_stopping = True

    def log(self, interface: str, reason: str) -> RunLog:
        """What happened. ``reason`` is why it ended early, if it did."""
        times, executed, planned, clearances = map(np.array, zip(*self._samples, strict=True))
        return RunLog(
            self.plan, self.speed, interface, reason, self._clearance, times, executed, planned, clearances
        )


def warm_up(robot: Robot) -> None:
    """Rehearse a run and its stop, so that a real one never waits for the compiler or an import."""
    with contextlib.suppress(CmlError):
        warm_up_geometry(robot)
    with contextlib.suppress(CmlError):
        robot.with_moving_gripper()
    scene = Scene([Sphere((0.0, 0.0, -50.0), 0.05), Box((0.0, 0.0, -60.0), (0.1, 0.1, 0.1))])
    still = Trajectory.at_rest(robot.joint_names, robot.home, _HOLD)
    arm = ArmState(robot.joint_names, 1.0)
    arm.update(robot.joint_names, robot.home.tolist(), [], 0.0)
    with contextlib.suppress(CmlError):
        run = Run(robot, Plan(still, certify_with(CollisionChecker(robot, scene), still), scene), 0.5)
        run.follow(arm, 0.0)
        run.check_tracking(arm)
        run.enter_scene(Prover(run.proof).prove(Scene(scene.obstacles[:1]), (), 0.0))
        run.braking(0.0, lead=0.01)
