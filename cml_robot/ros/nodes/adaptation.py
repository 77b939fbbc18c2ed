"""The adaptation node: plans from the measured state, and latches the certified plan for the executor."""

from __future__ import annotations

import contextlib
import gc
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any, NamedTuple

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
from cml_robot.ros.conversions.tasks import tasks_from_fields
from cml_robot.ros.drivers import arm
from cml_robot.ros.nodes.task_delivery import learner_topic
from cml_robot.ros.runtime import names
from cml_robot.ros.runtime.arrivals import HEARTBEAT
from cml_robot.ros.runtime.calls import Call, serve_calls
from cml_robot.ros.runtime.node import CmlNode, NotReady, latched
from cml_robot.ros.runtime.process import run_node
from cml_robot.ros.runtime.shared_value import Followed, Owned, Payload
from cml_robot.safety.plan import Plan
from cml_robot.skills.prior import Prior
from cml_robot.store.store import Store
from cml_robot.util.arrays import Array
from cml_robot.util.fields import Fields, load_yaml, located

_PLANS_KEPT = 8


class _Known(NamedTuple):
    """A plan that may be gone on with. If it ``carries_goal``, a client's task gave that, and not the YAML."""

    underway: Underway
    carries_goal: bool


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
        self._told: set[str] = set()  # the notes on the takes of the last plan
        self._reference = Followed(self, names.REFERENCE)
        self._scene = Followed(self, names.KNOWN_SCENE)
        self._plan = Owned(self, names.CERTIFIED_PLAN, self._check_not_planning)
        self._trajectory = self.create_publisher(JointTrajectory, names.PLANNED_TRAJECTORY, latched())
        self.create_subscription(
            UInt8MultiArray, learner_topic(self, names.PRIOR), self._receive_prior, latched(20)
        )
        self.listen(PoseStamped, names.GOAL_POSE, self._receive_goal)
        self.listen(JointState, names.GOAL_JOINTS, self._receive_goal)
        self._underway: dict[str, _Known] = {}  # the latest plans, by their trajectory's fingerprint
        self._goal_changed = self.create_publisher(Empty, names.GOAL_CHANGED, 10)
        self._rest = self.create_publisher(UInt8MultiArray, names.REST_PLANNED, 10)
        self.create_subscription(UInt8MultiArray, names.REST_WANTED, self._plan_rest, 10)
        self.serve(names.FORGET_GOAL, self._forget_goal)
        self.serve(names.PLAN, self._serve_plan)

    async def start(self) -> None:
        self._plan.publish(Payload())
        await self.in_background(partial(warm_up, self._robot))
        serve_calls(self, "adaptation", {"plan": self._answer_plan, "prior": self._answer_prior})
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
            known = self._underway.get(request.trajectory)
            if known is None:
                raise NotReady("the adaptation node did not make the running plan, or not lately; plan again")
            self._remember(known)
            running = known.underway
            setup = formats.Setup.from_bytes(request.situation)
            goal = self._goal_of(known, setup)
            budget = request.budget or self.get_parameter("budget").value
            go_on = partial(running.go_on, request.place, setup.scene, goal, budget)
            rest = await self.in_background(partial(go_on, is_asked_for=request.budget is None))
            self._remember(known._replace(underway=rest))
            answer = Payload(rest.plan.to_bytes(), payload.skill)
        except Exception as error:
            answer = Payload(self.explain(error).encode(), payload.skill + REFUSED)
        self._rest.publish(answer.to_message())

    def _goal_of(self, known: _Known, setup: formats.Setup) -> Any:
        """Where the rest of a plan is to end now."""
        if not known.carries_goal:
            return self._options(setup, known.underway.robot).get("goal")
        newer = self._read_goal()
        return known.underway.steps[-1].task.goal if newer is None else newer

    def _remember(self, known: _Known) -> None:
        fingerprint = known.underway.plan.trajectory.fingerprint
        others = [entry for entry in self._underway.items() if entry[0] != fingerprint]
        self._underway = dict([*others, (fingerprint, known)][-_PLANS_KEPT:])

    async def _forget_goal(self) -> str:
        with contextlib.suppress(InputError):
            await self.settle()
        self._goal = None
        return "the goal is forgotten"

    async def _check_not_planning(self) -> None:
        if self._planning:
            raise NotReady("a plan is being made")

    async def _serve_plan(self) -> str:
        steps, result = await self._make_plan(self._steps_from_topics, self.get_parameter("budget").value)
        return _plan_answer(result, steps[0].reference, self._untold(result, steps))

    async def _answer_plan(self, call: Call) -> dict[str, Any]:
        async def steps() -> list[Task]:
            self._goal = None  # the task carries its own
            setup = await self.in_background(partial(formats.Setup.from_bytes, call["setup"]))
            robot = await self.in_background(partial(self._robot.holding, setup.holding))
            start = await self._measured_start()
            return await self.in_background(
                partial(tasks_from_fields, call["steps"], robot, setup.scene, start)
            )

        budget = self.get_parameter("budget").value if call["budget"] is None else call["budget"]
        await self._make_plan(steps, budget, call["seed"], carries_goal=True)
        return {"plan": self._plan.payload.data}

    async def _answer_prior(self, call: Call) -> dict[str, Any]:
        prior = self._prior(call["skill"])
        return {"prior": prior and prior.to_bytes()}

    def _untold(self, result: Plan, steps: Sequence[Task]) -> list[str]:
        """The plan's notes, less those on its takes that the last plan's answer gave already."""
        told = self._told
        self._told = {note for task in steps if task.reference for note in task.reference.notes}
        return [note for note in result.notes if note not in told]

    async def _make_plan(
        self,
        read_steps: Callable[[], Awaitable[list[Task]]],
        budget: float,
        seed: int = 0,
        carries_goal: bool = False,
    ) -> tuple[list[Task], Plan]:
        await self._check_not_planning()
        self._planning = True
        self._plan.publish(Payload())  # after a refusal, the older plan must not be run by mistake
        try:
            steps = await read_steps()
            planned = await self.in_background(partial(plan_steps, steps, budget, seed))
        except CmlError as error:
            spot = ("link", "obstacle", "time") if isinstance(error, PlanningError) else ()
            self.announce("plan_refused", reason=str(error), **{key: getattr(error, key) for key in spot})
            raise
        finally:
            self._planning = False
        result = planned.plan
        self._remember(_Known(Underway.of(steps, planned), carries_goal))
        self._plan.publish(Payload(result.to_bytes()))
        self.spawn(partial(self._show, result))  # after the answer, which the arm is waiting for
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
        return steps, result

    async def _show(self, plan: Plan) -> None:
        self._trajectory.publish(messages.trajectory_to_message(plan.trajectory))

    async def _measured_start(self) -> Array:
        # A driver may take heartbeats to discover a node that has just started.
        await self.until(lambda: not self._arm.stale(time.monotonic()), 2 * HEARTBEAT)
        self._arm.check_fresh(time.monotonic())
        return self._arm.positions

    async def _steps_from_topics(self) -> list[Task]:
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
        scene = setup.scene
        task = Task(
            robot,
            reference,
            scene.fixed_obstacles,
            start=await self._measured_start(),
            clearance=scene.clearance,
            prior=prior,
            regions=scene.regions,
            risk=scene.risk,
            objects=scene.objects,
            **options,
        )
        return [task]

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


def _plan_answer(result: Plan, reference: Reference | None, notes: Sequence[str]) -> str:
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
    return messages.with_warnings(answer, notes)


def main() -> None:
    run_node(Adaptation)


if __name__ == "__main__":
    main()
