"""One run: teach, plan, execute, inject the fault, and note what was heard."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from builtin_interfaces.msg import Duration
from std_msgs.msg import String
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint
from visualization_msgs.msg import Marker, MarkerArray

from benchmarks.arm.referee import Referee
from benchmarks.cell import CONTROLLER, Cell, marker_message, scene_message
from benchmarks.faults import cases
from benchmarks.faults.judge import Motion, flaw, is_avoidable
from cml_robot.geometry.shapes import Shape
from cml_robot.ros.conversions import formats
from cml_robot.ros.conversions.messages import demonstration_to_message, seconds
from cml_robot.ros.nodes.scene_keeper import SCENE_TIMEOUT
from cml_robot.ros.runtime import names

_NO_TIMEOUT = 60.0  # s; the executor would otherwise brake by itself, and hide a slow /cml/stop
_BAD_SCENES = (
    "obstacles: [{shape: cone, position: [0.4, 0, 0.3]}]",
    "obstacles: [{shape: sphere, radius: .nan, position: [0.4, 0, 0.3]}]",
    "obstacles: [{shape: sphere, radius: 0.05",
)


@dataclass
class Record:
    """Times are in s. The figures of a stop are None without one."""

    fault: str
    interface: str
    refused_plans: int = 0
    duration: float = 0.0
    moment: float = 0.0  # of the fault, on the plan's clock
    outcome: str = ""
    reason: str = ""
    as_expected: bool = False
    sent: int = 0  # trajectories
    stamped: bool = False  # the first braking trajectory
    flaws: list[str] = field(default_factory=list)
    collisions: int = 0
    avoidable: bool = True
    clearance: float | None = None  # m, the least that the simulator measured
    strayed: float = 0.0  # rad from the plan's path
    latency: float | None = None
    end_to_end: float | None = None
    plan_called: bool = False  # these three: at the stop
    solving: bool = False
    training: bool = False


class Trial:
    def __init__(self, cell: Cell, referee: Referee, fault: cases.Fault, interface: str, seed: int) -> None:
        self._cell = cell
        self._referee = referee
        self._fault = fault
        self._random = np.random.default_rng(seed)
        self._record = Record(fault.name, interface)
        self._ball: Shape | None = None
        self._calls: list[list[float]] = []  # when each /cml/plan during the run began and ended
        self._injected = np.inf

    def run(self) -> Record:
        cell = self._cell
        fault = self._fault
        patience = _NO_TIMEOUT if fault in (cases.CROWD_STOP, cases.FLOOD_STOP) else SCENE_TIMEOUT
        cell.set("executor", interface=self._record.interface, scene_timeout=patience)
        self._make_plan()
        if cases.REFUSED in fault.outcomes:
            self._spoil_start()
        self._burden = self._make_burden()
        cell.forget()
        answer = cell.begin(names.EXECUTE)
        cell.wait_for(lambda: cell.commanded or answer.done() and cell.events("run_refused"))
        if cell.commanded:
            self._disturb()
        undone = cell.begin(names.RECORD_UNDO)
        cell.wait_for(lambda: cell.events("run_ended") or cell.events("run_refused"))
        if cell.commanded:
            cell.wait_for(lambda: cell.events("run_measured") and cell.measured)
        cell.set("simulator", lag=0.0, speed_scaling=1.0, noise=0.0, dropout=False)
        cell.wait_for(lambda: undone.done() and all(ended < np.inf for _, ended in self._calls))
        self._judge()
        if fault.timed_outside:
            self._clear_scene()
        if fault is cases.SIGTERM:
            cell.wait_for(lambda: cell.processes["executor"].poll() is not None)
            cell.start("executor")
        if fault is cases.DISABLE:
            cell.call(names.ENABLE, data=True)
        if self._record.collisions:  # an arm that leans on an obstacle springs back when it goes
            cell.publish(names.SCENE, scene_message([]))
            deadline = time.monotonic() + 0.5
            cell.wait_for(lambda: time.monotonic() > deadline)
        return self._record

    def _clear_scene(self) -> None:
        cell = self._cell
        cell.forget()
        cell.publish(names.OBSTACLES, MarkerArray(markers=[Marker(action=Marker.DELETEALL)]))
        cell.publish(names.SCENE, scene_message([]))
        cell.wait_for(lambda: any(not event["obstacles"] for event in cell.events("scene_changed")))
        cell.shows_scenes_to_simulator = True

    def _make_plan(self) -> None:
        cell = self._cell
        record = self._record
        for record.refused_plans in range(10):
            cell.forget()
            take, self._obstacle = cases.sweep(self._referee, cell.resting_joints(), self._random)
            cell.publish(names.SCENE, scene_message([self._obstacle]))
            cell.publish(names.DEMONSTRATIONS, demonstration_to_message(take))
            if (answer := cell.call(names.PLAN)).success:
                cell.wait_for(lambda: cell.planned)
                self._planned = cell.planned[-1][1]
                self.plan = Motion.from_message(self._planned)
                record.duration = self.plan.duration
                self._choose_moment()
                return
            cell.call(names.RECORD_UNDO)
        raise RuntimeError(f"ten plans in a row were refused: {answer.message}")

    def _choose_moment(self) -> None:
        fault = self._fault
        plan = self.plan
        random = self._random
        latest = 0.85 * plan.duration - (cases.STATE_TIMEOUT if fault is cases.DROPOUT else 0.0)
        if fault.timed_outside:  # the arm must still be on its way after the burden has been sent
            latest = 0.4 * plan.duration
        for _ in range(100):
            self._record.moment = moment = random.uniform(0.05, latest)
            if fault is cases.ON_PATH:
                self._ball = cases.ball_on(self._referee, plan.dense(moment, step=0.01), random)
            elif fault is cases.SCENE_CHANGED:
                self._ball = cases.ball_on(self._referee, plan.dense(0.0, step=0.01), random)
            elif fault is cases.OFF_PATH:
                self._ball = cases.ball_beside(self._referee, plan.dense(moment - 0.2, step=0.01), random)
            else:
                return
            if self._ball is not None:
                return
        raise RuntimeError("there is no place for a new obstacle")

    def _make_burden(self) -> list[tuple[str, Any]]:
        """The topics and messages of a fault that overloads the executor, made before the clock runs."""
        if self._fault in (cases.CROWD, cases.CROWD_STOP):
            return [(names.SCENE, scene_message([self._obstacle, *cases.far_spheres(3000, self._random)]))]
        if self._fault is cases.FLOOD_STOP:
            spheres = enumerate(cases.far_spheres(500, self._random))
            return [(names.OBSTACLES, marker_message(number, sphere)) for number, sphere in spheres]
        if self._fault is cases.ALIASES:
            return [(names.SCENE, String(data=cases.nested_aliases()))]
        return []

    def _send_burden(self) -> None:
        self._cell.shows_scenes_to_simulator = False
        for topic, message in self._burden:
            self._cell.publish(topic, message)

    def _spoil_start(self) -> None:
        cell = self._cell
        random = self._random
        if self._ball is not None:
            cell.publish(names.SCENE, scene_message([self._obstacle, self._ball]))
            return
        positions = self.plan.at(0.0)
        positions[random.integers(len(positions))] += random.choice([-1, 1]) * random.uniform(0.004, 0.03)
        point = JointTrajectoryPoint(positions=positions.tolist(), time_from_start=Duration(nanosec=10**8))
        cell.publish(CONTROLLER, JointTrajectory(joint_names=self._planned.joint_names, points=[point]))
        cell.wait_for(lambda: cell.received and cell.events("run_measured"))
        cell.resting_joints()

    def _disturb(self) -> None:
        """Inject the fault, and keep the planner busy until the run stops or ends."""
        cell = self._cell
        record = self._record
        began = cell.commanded[0][0]
        inject = self._injection()
        used = cell.learner_seconds()
        if self._fault is cases.SLOWED_STOP:
            self._plan_until(lambda: time.monotonic() > began + record.moment / 2)
            cell.set("simulator", speed_scaling=self._random.uniform(0.3, 0.8))
        self._plan_until(lambda: time.monotonic() > began + record.moment)
        if self._fault in (cases.CROWD_STOP, cases.FLOOD_STOP):
            self._send_burden()
            later = time.monotonic() + self._random.uniform(0.0, 0.1)
            self._plan_until(lambda: time.monotonic() > later)
        self._injected = time.monotonic()
        record.moment = self._injected - began
        inject()
        self._plan_until(lambda: cell.events("stop_sent") or cell.events("run_ended"))
        record.training = cell.training and cell.learner_seconds() > used
        if self._fault is cases.TRACKING:  # or the arm would never be seen to rest
            cell.set("simulator", noise=0.0)

    def _injection(self) -> Callable[[], object]:
        cell = self._cell
        uniform = self._random.uniform

        def simulator(**faults: object) -> Callable[[], object]:
            return partial(cell.set, "simulator", **faults)

        def scene(message: String) -> Callable[[], object]:
            return partial(cell.publish, names.SCENE, message)

        if self._ball is not None:
            return scene(scene_message([self._obstacle, self._ball]))
        return {
            cases.STOP: partial(cell.begin, names.STOP),
            cases.SLOWED_STOP: partial(cell.begin, names.STOP),
            cases.CROWD_STOP: partial(cell.begin, names.STOP),
            cases.FLOOD_STOP: partial(cell.begin, names.STOP),
            cases.CROWD: self._send_burden,
            cases.ALIASES: self._send_burden,
            cases.DISABLE: partial(cell.begin, names.ENABLE, data=False),
            cases.BAD_SCENE: scene(String(data=_BAD_SCENES[self._random.integers(len(_BAD_SCENES))])),
            cases.DROPOUT: simulator(dropout=True),
            cases.TRACKING: simulator(noise=uniform(0.05, 0.1)),
            cases.SIGTERM: cell.processes["executor"].terminate,
            cases.LAG: simulator(lag=uniform(0.02, 0.15)),
            cases.NOISE: simulator(noise=uniform(1e-4, 5e-4)),
            cases.SLOWED: simulator(speed_scaling=uniform(0.3, 0.8)),
        }.get(self._fault, lambda: None)

    def _plan_until(self, condition: Callable[[], object]) -> None:
        def is_idle() -> bool:
            return not self._calls or self._calls[-1][1] < np.inf

        while not condition():
            if is_idle():
                self._calls.append(call := [time.monotonic(), np.inf])
                answer = self._cell.begin(names.PLAN)
                answer.add_done_callback(lambda _, call=call: call.__setitem__(1, time.monotonic()))
            self._cell.wait_for(lambda: condition() or is_idle())

    def _judge(self) -> None:
        cell = self._cell
        record = self._record
        fault = self._fault
        ended = (cell.events("run_ended") or cell.events("run_refused"))[0]
        record.reason = ended.get("reason", "")
        record.outcome = cases.FINISHED if ended["completed"] else cases.STOPPED
        if ended["event"] == "run_refused":
            record.outcome = cases.REFUSED
        self._judge_sent()
        record.collisions = sum(event["collisions"] for event in cell.events("run_measured"))
        record.clearance = min((e["min_clearance_m"] for e in cell.events("run_measured")), default=None)
        for _, message in cell.measured:
            executed = formats.execution_from_bytes(bytes(message.data)).positions
            record.strayed = max(record.strayed, self.plan.distance(executed))
        if fault is cases.ON_PATH:
            record.avoidable = is_avoidable(self._referee, self.plan, self._ball, record.moment)
        for stop in cell.events("stop_sent")[:1]:
            self._time_stop(stop)
        record.as_expected = (
            record.outcome in fault.outcomes
            and (record.outcome == cases.FINISHED or fault.says in record.reason)
            and (record.outcome == cases.STOPPED) == (record.latency is not None)
            and all(event["interface"] == record.interface for event in cell.events("run_started"))
        )

    def _judge_sent(self) -> None:
        cell = self._cell
        record = self._record
        sent = [message for _, message in cell.commanded]
        record.sent = len(sent)
        record.stamped = len(sent) > 1 and seconds(sent[1].header.stamp) > 0
        if any(message not in sent for _, message in cell.received):
            record.flaws.append("the controller received what the executor did not report")
        if sent and cases.REFUSED in self._fault.outcomes:
            record.flaws.append("a plan was sent from a start that it was not certified for")
        if sent and sent[0] != self._planned:
            record.flaws.append("what was sent is not the plan")
        for index, message in enumerate(sent):
            motion = Motion.from_message(message)
            if found := flaw(self._referee, motion, [self._obstacle], self.plan if index else None):
                record.flaws.append(found)

    def _time_stop(self, stop: dict[str, Any]) -> None:
        cell = self._cell
        record = self._record
        heard = cell.commanded[1][0] if len(cell.commanded) > 1 else stop["heard"]
        record.latency = stop["latency_s"]
        if heard > self._injected:
            record.end_to_end = heard - self._injected
        seen = heard - record.latency
        record.plan_called = any(began < heard and seen < ended for began, ended in self._calls)
        record.solving = any(
            made["heard"] - made["plan_seconds"] < heard and seen < made["heard"]
            for made in cell.events("plan_made")
        )
