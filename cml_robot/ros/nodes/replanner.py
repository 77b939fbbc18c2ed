"""The executor's end of replanning. It only asks and waits: the adaptation node plans, and the scene's reader proves."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from itertools import count

from std_msgs.msg import Empty, UInt8MultiArray

from cml_robot.errors import ExecutionError, PlanningError
from cml_robot.execution.run import Run
from cml_robot.execution.supervisor import Supervisor
from cml_robot.planning.going_on import Place
from cml_robot.ros.conversions.rest_request import REFUSED, RestRequest
from cml_robot.ros.nodes.scene_keeper import SceneKeeper
from cml_robot.ros.runtime import names
from cml_robot.ros.runtime.node import CmlNode, NotReady, latched
from cml_robot.ros.runtime.shared_value import Payload

# How far ahead a new plan takes over: some more than the last one took to come.
_FIRST_LEAD = 0.15  # s
_LEADS = (0.1, 0.6)  # s, at least and at most
_LEAD_PER_SECOND = 1.5
_LEAD_FOR_SENDING = 0.05  # s
_BUDGET_ON_THE_WAY = 0.05  # s; a plan that comes later has missed its place
_ANSWER = 10.0  # s beyond the budget
_DISCOVERY = 3.0  # s
_RETRY = 0.02  # s


class Replanner:
    """
    Attributes:
        new_goal_since: When a goal came that no plan has been made for, by ``time.monotonic()``; else infinite.
    """

    def __init__(self, node: CmlNode, scene: SceneKeeper) -> None:
        self._node = node
        self._scene = scene
        self._lead = _FIRST_LEAD
        self._numbers = count()
        self._answer = Payload()
        self.new_goal_since = math.inf
        self._requests = node.create_publisher(UInt8MultiArray, names.REST_WANTED, 10)
        self._running = node.create_publisher(UInt8MultiArray, names.RUNNING_PLAN, latched())
        node.create_subscription(UInt8MultiArray, names.REST_PLANNED, self._receive_answer, 10)
        node.create_subscription(Empty, names.GOAL_CHANGED, lambda _: self.note_new_goal(), 10)
        scene.on_new_options = self.note_new_goal

    def note_new_goal(self) -> None:
        self.new_goal_since = min(self.new_goal_since, time.monotonic())
        self._node.nudge()

    async def watch(self, supervisor: Supervisor) -> None:
        """While the arm moves, splice in a new plan whenever the running one is blocked or has an old goal."""

        def since() -> float:
            return min(self.new_goal_since, self._scene.objection_since)

        while (
            await self._node.until(lambda: since() < math.inf or not supervisor.is_moving)
            and supervisor.is_moving
        ):
            wanted_since = since()
            has_new_goal = self.new_goal_since < math.inf
            try:
                if await self._splice(supervisor, wanted_since):
                    continue
            except Exception as error:  # the supervisor brakes in time, whatever goes wrong here
                self._node.get_logger().debug(f"no splice: {self._node.explain(error)}")
                if has_new_goal and isinstance(error, PlanningError):
                    supervisor.stop(f"the goal changed: {error}", wanted_since, may_go_on=True)
            if has_new_goal:
                self.new_goal_since = min(self.new_goal_since, wanted_since)
            await self._node.until(lambda: False, _RETRY)

    async def from_rest(self, run: Run, position: Callable[[], Place], budget: float | None = None) -> bytes:
        """The plan for the rest of a run that has ended, from the place that ``position`` gives then.

        Args:
            budget: For the search, s; by default the adaptation node's own.
        """
        await self._node.until(self._requests.get_subscription_count, _DISCOVERY)
        self.new_goal_since = math.inf
        situation = await self._scene.situation(fresh=True)
        return await self._plan(RestRequest(run.plan.trajectory.fingerprint, position(), budget, situation))

    def took_over(self, data: bytes, run: Run, since: float, stopped: bool) -> None:
        """Tell of a new plan that has just been sent, and was wanted ``since``."""
        self._node.announce(
            "replanned",
            stopped=stopped,
            latency_s=round(time.monotonic() - since, 4),
            at_s=round(run.proof.origin, 3),
            duration_s=round(run.trajectory.duration, 3),
            clearance_m=float(run.plan.certificate.clearance),
        )
        self._running.publish(Payload(data).to_message())

    async def _splice(self, supervisor: Supervisor, since: float) -> bool:
        run = supervisor.run
        began = time.monotonic()
        self.new_goal_since = math.inf
        situation = await self._scene.situation()
        now = supervisor.splicing_time()
        place = (
            None
            if now is None
            else run.place_ahead(now + self._lead * run.plan_progress.pace(time.monotonic()))
        )
        if place is None:
            return False
        data = await self._plan(
            RestRequest(run.plan.trajectory.fingerprint, place, _BUDGET_ON_THE_WAY, situation)
        )
        try:
            is_spliced = await self._scene.try_out(data, run.options, supervisor.splice)
        finally:
            lead = _LEAD_PER_SECOND * (time.monotonic() - began) + _LEAD_FOR_SENDING
            self._lead = min(max(lead, _LEADS[0]), _LEADS[1])
        if is_spliced:
            self.took_over(data, supervisor.run, since, stopped=False)
        return is_spliced

    async def _plan(self, request: RestRequest) -> bytes:
        if not self._requests.get_subscription_count():
            raise NotReady("no adaptation node is running")
        label = f"{time.monotonic_ns()}-{next(self._numbers)}"
        self._requests.publish(Payload(request.to_bytes(), label).to_message())

        def is_over() -> bool:
            return self._answer.skill in (label, label + REFUSED) or not self._node.is_open

        await self._node.until(is_over, (request.budget or _ANSWER) + _ANSWER)
        if self._answer.skill == label + REFUSED:
            raise PlanningError(self._answer.data.decode())
        if self._answer.skill != label:
            raise ExecutionError("the adaptation node did not answer")
        return self._answer.data

    def _receive_answer(self, message: UInt8MultiArray) -> None:
        self._answer = Payload.from_message(message)
        self._node.nudge()
