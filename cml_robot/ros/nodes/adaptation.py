"""The adaptation node: plans from the measured state, and latches the certified plan for the executor."""

from __future__ import annotations

import contextlib
import gc
import time
from dataclasses import asdict
from functools import partial
from typing import Any

from geometry_msgs.msg import PoseStamped
from sensor_msgs.msg import JointState
from std_msgs.msg import Empty, UInt8MultiArray
from trajectory_msgs.msg import JointTrajectory

from cml_robot.errors import CmlError, InputError, PlanningError
from cml_robot.planning import Task, ToolGoal, warm_up
from cml_robot.planning.going_on import Underway
from cml_robot.planning.planner import DEFAULT_BUDGET, plan_steps
from cml_robot.planning.task_file import OPTION_KEYS, motion_options
from cml_robot.reference.reference import Reference
from cml_robot.report.answers import lower_bound, risk_statement
from cml_robot.robot.robot import Robot
from cml_robot.ros.conversions import formats, messages
from cml_robot.ros.conversions.frames import watch_frames
from cml_robot.ros.conversions.rest_request import REFUSED, RestRequest
from cml_robot.ros.drivers import arm
from cml_robot.ros.nodes.task_delivery import learner_topic
from cml_robot.ros.runtime import names
from cml_robot.ros.runtime.node import CmlNode, NotReady, latched
from cml_robot.ros.runtime.process import run_node
from cml_robot.ros.runtime.shared_value import Followed, Owned, Payload
from cml_robot.safety.plan import Plan
from cml_robot.skills.prior import Prior
from cml_robot.store.store import Store
from cml_robot.util.arrays import Array
from cml_robot.util.fields import Fields, load_yaml, located

_PLANS_KEPT = 8


class Adaptation(CmlNode):
    def __init__(self) -> None:
        super().__init__("cml_adaptation")
        self._robot = self.load_robot()
        self._frames = watch_frames(self, self._robot, arm.is_simulated(self))
        self._store = Store()
        self._arm = arm.watch_arm(self, self._robot)
        self.health_checks.append(lambda: self._arm.check_fresh(time.monotonic()))
        self.setting("use_prior", True, "Adapt from the skill's prior, if it has one", changeable=True)
        self.setting("budget", DEFAULT_BUDGET, "Seconds to search for a clear motion", changeable=True)
        self._priors: dict[str, Prior] = {}
        self._goal: PoseStamped | JointState | None = None
        self._planning = False
        self._reference = Followed(self, names.REFERENCE)
        self._scene = Followed(self, names.KNOWN_SCENE)
        self._plan = Owned(self, names.CERTIFIED_PLAN, self._check_not_planning)
        self._trajectory = self.create_publisher(JointTrajectory, names.PLANNED_TRAJECTORY, latched())
        self.create_subscription(
            UInt8MultiArray, learner_topic(self, names.PRIOR), self._receive_prior, latched(20)
        )
        self.listen(PoseStamped, names.GOAL_POSE, self._receive_goal)
        self.listen(JointState, names.GOAL_JOINTS, self._receive_goal)
        self._underway: dict[str, Underway] = {}  # the latest plans, by their trajectory's fingerprint
        self._goal_changed = self.create_publisher(Empty, names.GOAL_CHANGED, 10)
        self._rest = self.create_publisher(UInt8MultiArray, names.REST_PLANNED, 10)
        self.create_subscription(UInt8MultiArray, names.REST_WANTED, self._plan_rest, 10)
        self.serve(names.FORGET_GOAL, self._forget_goal)
        self.serve(names.PLAN, self._serve_plan)

    async def start(self) -> None:
        self._plan.publish(Payload())
        await self.in_background(partial(warm_up, self._robot))
        gc.freeze()  # a full collection of all that was imported would hold up a plan for a moving arm

    def _receive_prior(self, message: UInt8MultiArray) -> None:
        payload = Payload.from_message(message)
        try:
            prior = Prior.from_bytes(payload.data)
            if tuple(prior.joint_names) != tuple(self._robot.joint_names):
                raise InputError(f"the prior is for another robot's joints: {', '.join(prior.joint_names)}")
        except InputError as error:
            self.announce("prior_refused", skill=payload.skill, reason=str(error))
            return
        self._priors[payload.skill or "default"] = prior
        with contextlib.suppress(CmlError):  # only a restart while the learner is away would miss it
            self._store.keep_received_prior(payload.skill or "default", prior)
        self.announce("prior_received", skill=payload.skill, tasks=int(prior.tasks))

    def _prior(self, skill: str) -> Prior | None:
        """The learner's latest, else the last that it sent to this store, else the store's own."""
        return self._priors.get(skill) or self._store.received_prior(skill) or self._store.load_prior(skill)

    def _receive_goal(self, message: PoseStamped | JointState) -> None:
        is_empty = isinstance(message, JointState) and not message.name and not message.position
        earlier = self._goal
        self._goal = None if is_empty else message
        if _meaning(earlier) != _meaning(self._goal):
            self._goal_changed.publish(Empty())

    async def _plan_rest(self, message: UInt8MultiArray) -> None:
        payload = Payload.from_message(message)
        try:
            request = RestRequest.from_bytes(payload.data)
            running = self._underway.get(request.trajectory)
            if running is None:
                raise NotReady("the adaptation node no longer knows the running plan; plan again")
            self._remember(running)
            setup = formats.Setup.from_bytes(request.situation)
            goal = self._options(setup, running.task.robot).get("goal")
            budget = request.budget or self.get_parameter("budget").value
            go_on = partial(running.go_on, request.place, setup.scene, goal, budget)
            rest = await self.in_background(partial(go_on, is_asked_for=request.budget is None))
            self._remember(rest)
            answer = Payload(rest.plan.to_bytes(), payload.skill)
        except Exception as error:
            answer = Payload(self.explain(error).encode(), payload.skill + REFUSED)
        self._rest.publish(answer.to_message())

    def _remember(self, underway: Underway) -> None:
        fingerprint = underway.plan.trajectory.fingerprint
        others = [entry for entry in self._underway.items() if entry[0] != fingerprint]
        self._underway = dict([*others, (fingerprint, underway)][-_PLANS_KEPT:])

    async def _forget_goal(self) -> str:
        with contextlib.suppress(InputError):
            await self.settle()
        self._goal = None
        return "the goal is forgotten"

    async def _check_not_planning(self) -> None:
        if self._planning:
            raise NotReady("a plan is being made")

    async def _serve_plan(self) -> str:
        await self._check_not_planning()
        self._planning = True
        self._plan.publish(Payload())  # after a refusal, the older plan must not be run by mistake
        try:
            task = await self._task()
            budget = self.get_parameter("budget").value
            planned = await self.in_background(partial(plan_steps, [task], budget))
        except CmlError as error:
            spot = ("link", "obstacle", "time") if isinstance(error, PlanningError) else ()
            self.announce("plan_refused", reason=str(error), **{key: getattr(error, key) for key in spot})
            raise
        finally:
            self._planning = False
        result = planned.plan
        self._remember(Underway.of(task, planned))
        self._plan.publish(Payload(result.to_bytes()))
        self._trajectory.publish(messages.trajectory_to_message(result.trajectory))
        duration = result.trajectory.duration
        clearance = float(result.certificate.clearance)
        self.announce(
            "plan_made",
            duration_s=round(duration, 3),
            clearance_m=clearance,
            plan_seconds=round(result.plan_seconds, 4),
            prior_used=bool(result.prior_used),
            notes=list(result.notes),
            **({"risk": asdict(result.risk)} if result.risk else {}),
        )
        return _plan_answer(result, task.reference)

    async def _task(self) -> Task:
        shown = await self._reference.current()
        await self.settle()
        known_scene = await self._scene.current()  # last, so that it is the newest
        setup = formats.Setup.from_bytes(known_scene.data)
        prior = self._prior(shown.skill) if self.get_parameter("use_prior").value else None
        if not shown.data and prior is None:
            raise NotReady(
                f"skill '{shown.skill}' has no prior, and /{names.DEMONSTRATIONS} gave no take; "
                "cml_fitter's parameter 'skill' chooses another skill"
            )
        reference = Reference.from_bytes(shown.data) if shown.data else None
        with located(f"/{names.SCENE}: holding"):
            robot = await self.in_background(partial(self._robot.holding, setup.holding))
        options = self._options(setup, robot)
        await self.until(lambda: not self._arm.stale(time.monotonic()), 1.0)
        self._arm.check_fresh(time.monotonic())
        scene = setup.scene
        return Task(
            robot,
            reference,
            scene.fixed_obstacles,
            start=self._arm.positions,
            clearance=scene.clearance,
            prior=prior,
            regions=scene.regions,
            risk=scene.risk,
            objects=scene.objects,
            **options,
        )

    def _options(self, setup: formats.Setup, robot: Robot) -> dict[str, Any]:
        """Those for the motion, as ``Task`` takes them."""
        where = f"/{names.SCENE}"
        options = motion_options(Fields(load_yaml(setup.options, where) or {}, where, OPTION_KEYS), robot)
        if (goal := self._read_goal()) is not None:
            options["goal"] = goal
        return options

    def _read_goal(self) -> ToolGoal | Array | None:
        """A bad goal blocks planning until it is replaced."""
        if isinstance(self._goal, JointState):
            with located(f"the goal on /{names.GOAL_JOINTS}"):
                return messages.joints_from_message(self._goal, self._robot.joint_names)
        if isinstance(self._goal, PoseStamped):
            with located(f"the goal on /{names.GOAL_POSE}"):
                pose = messages.position_and_orientation(self._goal.pose)
                position, orientation = self._frames.to_base(self._goal.header.frame_id, *pose)
                return ToolGoal(position, orientation if any(orientation) else None)
        return None


def _meaning(goal: PoseStamped | JointState | None) -> object:
    """What a goal says, without its stamp."""
    if isinstance(goal, PoseStamped):
        return goal.header.frame_id, goal.pose
    return goal and (list(goal.name), list(goal.position))


def _plan_answer(result: Plan, reference: Reference | None) -> str:
    """What the service says of a certified plan."""
    takes = len(reference.takes) if reference else 0
    clearance = lower_bound(float(result.certificate.clearance))
    answer = (
        f"certified {result.trajectory.duration:.1f} s of motion with {clearance} of clearance, "
        f"from {takes} demonstration(s) and {len(result.scene.fixed_obstacles)} obstacle(s)"
    )
    if result.scene.objects:
        answer += f", among {len(result.scene.objects)} object(s)"
    if result.risk:
        answer += f"; {risk_statement(result.risk)}"
    reference_notes = reference.notes if reference else ()
    return messages.with_warnings(answer, [*reference_notes, *result.notes])


def main() -> None:
    run_node(Adaptation)


if __name__ == "__main__":
    main()
