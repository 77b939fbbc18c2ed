"""The demo's director. It drives the other nodes through their topics and services, as a user would."""

from __future__ import annotations

import json
import time
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from std_msgs.msg import String, UInt8MultiArray
from trajectory_msgs.msg import JointTrajectory

from cml_robot.demo.letter import LetterPlacement, letter_demonstration, letter_obstacle, letter_path
from cml_robot.demo.results import Round, letter_error, prepare_folder, write_reports
from cml_robot.errors import CmlError, ExecutionError, PlanningError
from cml_robot.reference.reference import Reference
from cml_robot.robot.robot import Robot
from cml_robot.ros.bringup.graph import DEMO_FOLDER, DEMO_ROUNDS
from cml_robot.ros.conversions import formats
from cml_robot.ros.conversions.messages import demonstration_to_message
from cml_robot.ros.runtime import names
from cml_robot.ros.runtime.node import CmlNode, NotReady, latched
from cml_robot.ros.runtime.process import run_node
from cml_robot.ros.runtime.shared_value import Followed
from cml_robot.safety.plan import Plan
from cml_robot.scene.mappings import scene_to_dict
from cml_robot.scene.scene import Scene
from cml_robot.simulation.simulator import Execution

_NODES = {"cml_fitter", "cml_learner", "cml_adaptation", "cml_executor", "cml_simulator"}
_TAKES = 4  # of each letter: the first to plan from, and all of them to learn from
_START_UP, _REMINDER, _LEARNING, _LONGEST_CALL = 300.0, 15.0, 15.0, 300.0  # s


class Director(CmlNode):
    def __init__(self) -> None:
        super().__init__("cml_demo")
        self._out = Path(self.setting("out", DEMO_FOLDER, "Folder for the report"))
        self._rounds = self.setting("rounds", DEMO_ROUNDS, "Letters to write")
        self._random = np.random.default_rng(self.setting("seed", 0, "Of the letters and the obstacles"))
        prepare_folder(self._out)
        print("Starting the nodes.", flush=True)
        self._robot = Robot.load("panda")
        self._heard: list[dict[str, Any]] = []
        self._measured: list[Execution] = []
        self._takes = self.create_publisher(JointTrajectory, names.DEMONSTRATIONS, _TAKES)
        self._scene = self.create_publisher(String, names.SCENE, 1)
        self._reference = Followed(self, names.REFERENCE)
        self._plan = Followed(self, names.CERTIFIED_PLAN)
        self._triggers = {name: self.client(name) for name in (names.PLAN, names.EXECUTE, names.NEW_TASK)}
        self._settings = self.client("cml_adaptation/set_parameters", SetParameters)
        self.create_subscription(String, names.EVENTS, self._hear, latched(200))
        self.create_subscription(UInt8MultiArray, names.MEASURED_RUN, self._receive_measured, latched())

    async def start(self) -> None:
        began = time.monotonic()
        while not await self.until(lambda: not self._absent(), _REMINDER):
            absent, waited = ", ".join(sorted(self._absent())), time.monotonic() - began
            if waited > _START_UP:
                raise NotReady(f"{absent} did not start")
            print(f"Waiting for {absent} ({waited:.0f} s); a first start compiles kernels.", flush=True)
        await self.until(
            lambda: self._takes.get_subscription_count() and self._scene.get_subscription_count(), 10
        )
        print(
            "Each round plans from one generated demonstration. Error: mean distance from tool to letter.",
            flush=True,
        )
        rounds = []
        for number in range(1, self._rounds + 1):
            rounds.append(await self._round(number))
            print(f"Round {number}/{self._rounds}: {rounds[-1].summary}", flush=True)
        page = await self.in_background(lambda: write_reports(self._out, self._robot, rounds))
        print(f"Report: {page}", flush=True)
        if any(round_.execution and round_.execution.collisions for round_ in rounds):
            raise ExecutionError("the simulator measured a collision")
        self.exit_status = 0 if all(round_.plan for round_ in rounds) else 3

    async def _round(self, number: int) -> Round:
        placement = LetterPlacement.random(self._random)
        scene = Scene([letter_obstacle(placement, self._random)])
        takes = [letter_demonstration(self._robot, placement, self._random) for _ in range(_TAKES)]
        self._scene.publish(String(data=yaml.safe_dump(scene_to_dict(scene))))
        self._takes.publish(demonstration_to_message(takes[0]))
        await self.until(lambda: self._events_of("reference_fitted", "demonstration_refused"), _LONGEST_CALL)
        reference = Reference.from_bytes((await self._reference.current()).data)
        result = Round(number, scene, reference, self._events_of("reference_fitted")[-1]["reference_seconds"])
        learned = ("prior_updated", "prior_unchanged", "learning_failed")
        if number > 1:
            await self.until(lambda: self._events_of(*learned), _LEARNING)

        for use_prior in (False, True):
            try:
                plan = await self._make_plan(use_prior)
            except PlanningError as error:
                result.refusal = str(error) if use_prior else None
                continue
            error_m = letter_error(self._robot, plan, letter_path(placement))
            if use_prior:
                result.plan, result.error = plan, error_m
            else:
                result.error_without_prior = error_m

        # The learner trains on this letter while the arm writes it.
        self._heard.clear()
        for take in takes[1:]:
            self._takes.publish(demonstration_to_message(take))
        await self.until(
            lambda: len(self._events_of("demonstration_accepted", "demonstration_refused")) == _TAKES - 1, 60
        )
        await self._trigger(names.NEW_TASK, CmlError)
        self._heard = self._events_of(*learned)
        if result.plan is not None:
            self._measured.clear()
            await self._trigger(names.EXECUTE, ExecutionError)
            if not await self.until(lambda: self._measured, 10.0):
                raise ExecutionError("the simulator did not report the run")
            result.execution = self._measured[-1]
        return result

    async def _make_plan(self, use_prior: bool) -> Plan:
        setting = Parameter("use_prior", value=use_prior).to_parameter_msg()
        await self.call(self._settings, SetParameters.Request(parameters=[setting]))
        await self._trigger(names.PLAN, PlanningError)
        return Plan.from_bytes((await self._plan.current()).data)

    async def _trigger(self, name: str, failure: type[CmlError]) -> None:
        answer = await self.call(self._triggers[name], timeout=_LONGEST_CALL)
        if not answer.success:
            raise failure(answer.message)

    def _absent(self) -> set[str]:
        return _NODES - {event["node"] for event in self._events_of("ready")}

    def _events_of(self, *kinds: str) -> list[dict[str, Any]]:
        return [event for event in self._heard if event["event"] in kinds]

    def _hear(self, message: String) -> None:
        self._heard.append(event := json.loads(message.data))
        if event["event"] in ("learning_failed", "prior_refused", "demonstration_refused"):
            print(f"Warning: {event['event'].replace('_', ' ')}: {event['reason']}", flush=True)

    def _receive_measured(self, message: UInt8MultiArray) -> None:
        self._measured.append(formats.execution_from_bytes(bytes(message.data)))


def main() -> None:
    run_node(Director)


if __name__ == "__main__":
    main()
