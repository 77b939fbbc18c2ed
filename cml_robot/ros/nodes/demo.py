"""The demo's director. It drives the other nodes through a client, as a user's program would."""

from __future__ import annotations

import contextlib
import json
import queue
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from std_msgs.msg import String, UInt8MultiArray

from cml_robot.demo.letter_scenario import LetterScenario
from cml_robot.demo.pick_scenario import PickScenario
from cml_robot.demo.results import RoundResult, exit_status, prepare_folder, write_reports
from cml_robot.demo.scenario import DemoTask, Scenario
from cml_robot.errors import ExecutionError, InputError, PlanningError
from cml_robot.geometry.shapes import Shape
from cml_robot.ros.bringup.graph import DEMO_FOLDER, DEMO_ROUNDS, DEMO_SCENARIO, DEMO_SKILLS
from cml_robot.ros.client.client import Client
from cml_robot.ros.client.results import RunProgress
from cml_robot.ros.conversions import formats
from cml_robot.ros.drivers.simulated_run import judged
from cml_robot.ros.runtime import names
from cml_robot.ros.runtime.node import CmlNode, NotReady, latched
from cml_robot.ros.runtime.process import run_node
from cml_robot.safety.plan import Plan
from cml_robot.scene.scene import Scene
from cml_robot.simulation.recording import Execution, join_executions

_SCENARIOS: dict[str, Callable[[], Scenario]] = {"letter": LetterScenario, "pick": PickScenario}
_NODES = {"cml_fitter", "cml_learner", "cml_adaptation", "cml_executor", "cml_simulator"}
_LEARNING_OUTCOMES = ("prior_updated", "prior_unchanged", "learning_failed")
_WARNINGS = ("learning_failed", "prior_refused")
_START_UP_TIMEOUT = 300.0  # s
_REMINDER_PERIOD = 15.0  # s
_LEARNING_TIMEOUT = 15.0  # s
_FIRST_LEARNING_TIMEOUT = 300.0  # s, for a round that has nothing else to plan from
_MEASURING_TIMEOUT = 10.0  # s
_AT_END = 0.02  # rad or m from a plan's end, within which a measured motion has completed it
_UNTIL_LIFTING = 1.0  # s after the gripper begins to close


class Director(CmlNode):
    """Plays a scenario: in each round it shows a task, plans it, hands it to the learner and runs the plan.

    The client's calls block, so they are made on the background thread, while the node listens for the report.
    """

    def __init__(self) -> None:
        super().__init__("cml_demo")
        self._out = Path(self.setting("out", DEMO_FOLDER, "Folder for the report"))
        self._rounds = self.setting("rounds", DEMO_ROUNDS, "Letters to write, or blocks to pick")
        scenario = self.setting("scenario", DEMO_SCENARIO, " or ".join(_SCENARIOS))
        if scenario not in _SCENARIOS:
            raise InputError(f"scenario is {' or '.join(_SCENARIOS)}, not {scenario!r:.60}")
        self._random = np.random.default_rng(self.setting("seed", 0, "Of the tasks and the obstacles"))
        prepare_folder(self._out)
        print("Starting the nodes.", flush=True)
        self._scenario = _SCENARIOS[scenario]()
        self._skill = DEMO_SKILLS[scenario]
        self._client = Client()
        self._client.robot = self._scenario.robot
        self._prior_tasks = 0  # in the prior that the adaptation node has
        self._heard: list[dict[str, Any]] = []
        self._measured: queue.SimpleQueue[Execution] = queue.SimpleQueue()
        self._later_plans: list[Plan] = []  # that took over during the run
        self.create_subscription(String, names.EVENTS, self._hear, latched(200))
        self.create_subscription(UInt8MultiArray, names.MEASURED_RUN, self._receive_measured, latched())
        self.create_subscription(UInt8MultiArray, names.RUNNING_PLAN, self._receive_plan, latched(10))

    async def start(self) -> None:
        await self._wait_for_nodes()
        print(self._scenario.introduction, flush=True)
        rounds = []
        for number in range(1, self._rounds + 1):
            result = await self._play_round(number)
            rounds.append(result)
            print(f"Round {number}/{self._rounds}: {result.summary}", flush=True)
        page = await self.in_background(lambda: write_reports(self._out, self._scenario, rounds))
        print(f"Report: {page}", flush=True)
        self.exit_status = exit_status(rounds)

    async def _wait_for_nodes(self) -> None:
        began = time.monotonic()
        while not await self.until(lambda: not self._absent(), _REMINDER_PERIOD):
            absent = ", ".join(sorted(self._absent()))
            waited = time.monotonic() - began
            if waited > _START_UP_TIMEOUT:
                raise NotReady(f"{absent} did not start")
            print(f"Waiting for {absent} ({waited:.0f} s); a first start compiles kernels.", flush=True)

    async def _play_round(self, number: int) -> RoundResult:
        task = self._scenario.draw_task(self._random, number)
        result = RoundResult(number, task.scene)
        await self.in_background(lambda: self._show(task, result))
        if number > 1:
            await self._wait_for_prior(is_needed=task.first_take is None)
        result.prior_tasks = self._prior_tasks
        await self.in_background(lambda: self._plan(task, result))

        self._heard.clear()
        await self.in_background(lambda: self._hand_to_learner(task))  # which trains while the arm moves
        if (plan := result.plan) is not None:
            self._later_plans.clear()
            intruder = task.intruder(plan) if task.intruder is not None and number == self._rounds else None
            result.execution = await self.in_background(lambda: self._execute(plan, task.scene, intruder))
            *result.replaced, result.plan = plan, *self._later_plans
            result.scene = result.plan.scene
            result.outcome = self._scenario.outcome(task, result.execution)
        return result

    def _show(self, task: DemoTask, result: RoundResult) -> None:
        self._client.set_scene(task.scene.fixed_obstacles, task.scene.objects)
        if task.first_take is not None:
            began = time.perf_counter()
            self._client.teach(self._skill, task.first_take)
            result.reference_seconds = time.perf_counter() - began

    def _plan(self, task: DemoTask, result: RoundResult) -> None:
        taught = self._client.task(self._skill, objects=task.scene.objects)
        result.reference = taught.reference
        if self._scenario.error_measure:
            with contextlib.suppress(PlanningError):  # this plan is only for comparison
                baseline = self._client.plan(replace(taught, prior=None))
                result.error_without_prior = self._scenario.error(task, baseline)
        try:
            result.plan = self._client.plan(taught)
        except PlanningError as error:
            result.refusal = str(error)
        else:
            result.error = self._scenario.error(task, result.plan)

    def _hand_to_learner(self, task: DemoTask) -> None:
        self._client.teach(self._skill, task.later_takes)
        self._client.finish_task(self._skill)

    def _execute(self, plan: Plan, scene: Scene, intruder: Shape | None) -> Execution:
        def intrude(progress: RunProgress) -> None:
            nonlocal intruder
            if intruder is not None and progress.at > plan.gripper[0].at + _UNTIL_LIFTING:
                self._client.set_scene([*scene.fixed_obstacles, intruder], scene.objects)
                intruder = None

        while not self._measured.empty():
            self._measured.get()
        self._client.execute(plan, intrude)
        last_plan = [plan, *self._later_plans][-1]
        return judged(self._measure_up_to_end(last_plan), self._scenario.robot, last_plan)

    def _measure_up_to_end(self, plan: Plan) -> Execution:
        """The simulator reports each motion alone, and an arm that cannot go round in time stops and goes on."""
        end = plan.trajectory.positions[-1]
        parts: list[Execution] = []
        while not parts or np.abs(parts[-1].positions[-1] - end).max() > _AT_END:
            try:
                parts.append(self._measured.get(timeout=_MEASURING_TIMEOUT))
            except queue.Empty:
                raise ExecutionError("the simulator did not report the run's end") from None
        return join_executions(parts)

    async def _wait_for_prior(self, is_needed: bool) -> None:
        """Until the learner has done with the last round, and what it learned has reached the adaptation node."""
        timeout = _FIRST_LEARNING_TIMEOUT if is_needed and not self._prior_tasks else _LEARNING_TIMEOUT
        await self.until(lambda: self._events_of(*_LEARNING_OUTCOMES), timeout)
        if updates := self._events_of("prior_updated"):
            await self.until(lambda: self._prior_tasks >= updates[-1]["tasks"], _LEARNING_TIMEOUT)

    def _absent(self) -> set[str]:
        return _NODES - {event["node"] for event in self._events_of("ready")}

    def _events_of(self, *kinds: str) -> list[dict[str, Any]]:
        return [event for event in self._heard if event["event"] in kinds]

    def _hear(self, message: String) -> None:
        event = json.loads(message.data)
        self._heard.append(event)
        if event["event"] == "prior_received":
            self._prior_tasks = event["tasks"]
        if event["event"] in _WARNINGS:
            print(f"Warning: {event['event'].replace('_', ' ')}: {event['reason']}", flush=True)

    def _receive_plan(self, message: UInt8MultiArray) -> None:
        self._later_plans.append(Plan.from_bytes(bytes(message.data)))

    def _receive_measured(self, message: UInt8MultiArray) -> None:
        self._measured.put(formats.execution_from_bytes(bytes(message.data)))


def main() -> None:
    run_node(Director)


if __name__ == "__main__":
    main()
