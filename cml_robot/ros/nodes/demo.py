"""The demo's director. It drives the other nodes through their topics and services, as a user would."""

from __future__ import annotations

import contextlib
import json
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from std_msgs.msg import String, UInt8MultiArray
from trajectory_msgs.msg import JointTrajectory
from visualization_msgs.msg import MarkerArray

from cml_robot.demo.letter_scenario import LetterScenario
from cml_robot.demo.pick_scenario import PickScenario
from cml_robot.demo.results import RoundResult, exit_status, prepare_folder, write_reports
from cml_robot.demo.scenario import DemoTask, Scenario
from cml_robot.demos.demonstration import Demonstration
from cml_robot.errors import CmlError, ExecutionError, InputError, PlanningError
from cml_robot.geometry.shapes import Shape
from cml_robot.reference.reference import Reference
from cml_robot.ros.bringup.graph import DEMO_FOLDER, DEMO_ROUNDS, DEMO_SCENARIO
from cml_robot.ros.conversions import formats
from cml_robot.ros.conversions.markers import pose_marker
from cml_robot.ros.conversions.messages import demonstration_to_message
from cml_robot.ros.runtime import names
from cml_robot.ros.runtime.node import CmlNode, NotReady, latched
from cml_robot.ros.runtime.process import run_node
from cml_robot.ros.runtime.shared_value import Followed
from cml_robot.safety.plan import Plan
from cml_robot.scene.mappings import scene_to_dict
from cml_robot.scene.scene import Scene
from cml_robot.simulation.simulator import Execution

_SCENARIOS: dict[str, Callable[[], Scenario]] = {"letter": LetterScenario, "pick": PickScenario}
_NODES = {"cml_fitter", "cml_learner", "cml_adaptation", "cml_executor", "cml_simulator"}
_LEARNING_OUTCOMES = ("prior_updated", "prior_unchanged", "learning_failed")
_WARNINGS = ("learning_failed", "prior_refused", "demonstration_refused")
_TAKE_QUEUE = 10  # messages; a round's later takes are published at once
_START_UP_TIMEOUT = 300.0  # s
_REMINDER_PERIOD = 15.0  # s
_LEARNING_TIMEOUT = 15.0  # s
_CALL_TIMEOUT = 300.0  # s
_UNTIL_LIFTING = 1.0  # s after the gripper begins to close


class Director(CmlNode):
    """Plays a scenario: in each round it shows a task, plans it, hands it to the learner and runs the plan."""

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
        self._prior_tasks = 0  # in the prior that the adaptation node has
        self._heard: list[dict[str, Any]] = []
        self._measured: list[Execution] = []
        self._later_plans: list[Plan] = []  # that took over during the run
        self._takes = self.create_publisher(JointTrajectory, names.DEMONSTRATIONS, _TAKE_QUEUE)
        self._scene = self.create_publisher(String, names.SCENE, 1)
        self._objects: Any = None  # a publisher that stays silent would delay the first calls
        self._reference = Followed(self, names.REFERENCE)
        self._plan = Followed(self, names.CERTIFIED_PLAN)
        self._triggers = {name: self.client(name) for name in (names.PLAN, names.EXECUTE, names.NEW_TASK)}
        self._settings = self.client("cml_adaptation/set_parameters", SetParameters)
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
        publishers = (self._takes, self._scene)
        await self.until(lambda: all(publisher.get_subscription_count() for publisher in publishers), 10.0)

    async def _play_round(self, number: int) -> RoundResult:
        scenario = self._scenario
        task = scenario.draw_task(self._random, number)
        result = RoundResult(number, task.scene)
        take = task.first_take
        if take is not None:
            await self._arrange(Scene(task.shown_among, objects=take.objects) if take.objects else task.scene)
            result.reference, result.reference_seconds = await self._show(take)
        await self._arrange(task.scene)
        if number > 1:
            await self._wait_for_prior(is_needed=take is None)
        result.prior_tasks = self._prior_tasks

        if scenario.error_measure:
            with contextlib.suppress(PlanningError):  # this plan is only for comparison
                baseline = await self._make_plan(use_prior=False)
                result.error_without_prior = scenario.error(task, baseline)
        try:
            result.plan = await self._make_plan(use_prior=True)
        except PlanningError as error:
            result.refusal = str(error)
        else:
            result.error = scenario.error(task, result.plan)

        await self._hand_to_learner(task)  # which trains while the arm moves
        if result.plan is not None:
            self._later_plans.clear()
            if task.intruder is not None and number == self._rounds:
                self.spawn(partial(self._intrude, task.scene, task.intruder(result.plan)))
            result.execution = await self._execute()
            *result.replaced, result.plan = result.plan, *self._later_plans
            result.scene = result.plan.scene
            result.outcome = scenario.outcome(task, result.execution)
        return result

    async def _arrange(self, scene: Scene) -> None:
        """Publish the scene, and the objects' poses as a tracker would."""
        self._scene.publish(String(data=yaml.safe_dump(scene_to_dict(scene))))
        if scene.objects:
            self._objects = self._objects or self.create_publisher(MarkerArray, names.OBJECTS, 10)
            await self.until(self._objects.get_subscription_count, 10.0)
            self._objects.publish(MarkerArray(markers=[pose_marker(thing) for thing in scene.objects]))

    async def _intrude(self, scene: Scene, intruder: Shape) -> None:
        if await self.until(lambda: self._events_of("gripper_event"), _CALL_TIMEOUT):
            await self.until(lambda: False, _UNTIL_LIFTING)
            await self._arrange(replace(scene, obstacles=[*scene.fixed_obstacles, intruder]))

    async def _show(self, take: Demonstration) -> tuple[Reference, float]:
        """Publish a round's first take. Return its reference, and the seconds that the fit took."""
        self._takes.publish(demonstration_to_message(take, self._scenario.robot))
        await self.until(lambda: self._events_of("reference_fitted", "demonstration_refused"), _CALL_TIMEOUT)
        payload = await self._reference.current()
        reference = Reference.from_bytes(payload.data)
        fitted = self._events_of("reference_fitted")[-1]
        return reference, fitted["reference_seconds"]

    async def _wait_for_prior(self, is_needed: bool) -> None:
        """Until the learner has done with the last round, and what it learned has reached the adaptation node."""
        timeout = _CALL_TIMEOUT if is_needed and not self._prior_tasks else _LEARNING_TIMEOUT
        await self.until(lambda: self._events_of(*_LEARNING_OUTCOMES), timeout)
        if updates := self._events_of("prior_updated"):
            await self.until(lambda: self._prior_tasks >= updates[-1]["tasks"], _LEARNING_TIMEOUT)

    async def _hand_to_learner(self, task: DemoTask) -> None:
        def all_answered() -> bool:
            answers = self._events_of("demonstration_accepted", "demonstration_refused")
            return len(answers) == len(task.later_takes)

        self._heard.clear()
        for take in task.later_takes:
            self._takes.publish(demonstration_to_message(take, self._scenario.robot))
        await self.until(all_answered, 60.0)
        await self._trigger(names.NEW_TASK, CmlError)
        self._heard = self._events_of(*_LEARNING_OUTCOMES)

    async def _execute(self) -> Execution:
        self._measured.clear()
        await self._trigger(names.EXECUTE, ExecutionError)
        if not await self.until(lambda: self._measured, 10.0):
            raise ExecutionError("the simulator did not report the run")
        return self._measured[-1]

    async def _make_plan(self, use_prior: bool) -> Plan:
        setting = Parameter("use_prior", value=use_prior).to_parameter_msg()
        await self.call(self._settings, SetParameters.Request(parameters=[setting]))
        await self._trigger(names.PLAN, PlanningError)
        payload = await self._plan.current()
        return Plan.from_bytes(payload.data)

    async def _trigger(self, name: str, failure: type[CmlError]) -> None:
        answer = await self.call(self._triggers[name], timeout=_CALL_TIMEOUT)
        if not answer.success:
            raise failure(answer.message)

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
        self._measured.append(formats.execution_from_bytes(bytes(message.data)))


def main() -> None:
    run_node(Director)


if __name__ == "__main__":
    main()
