"""The Python client of the running nodes. It imports ROS only when one is made."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from cml_robot.demos.demonstration import Demonstration
from cml_robot.demos.reading import read_demonstrations
from cml_robot.errors import CmlError, InputError
from cml_robot.geometry.shapes import Shape
from cml_robot.planning.steps import as_steps
from cml_robot.planning.straight_move import straight_move
from cml_robot.planning.task import Task
from cml_robot.planning.task_file import TaskFile, read_task_file
from cml_robot.reference.reference import Reference
from cml_robot.robot.profile import load_profile
from cml_robot.robot.robot import Robot
from cml_robot.ros.bringup.launcher import require_ros
from cml_robot.ros.client.results import RunProgress, RunResult, StoredTake
from cml_robot.ros.conversions.formats import Setup
from cml_robot.ros.conversions.tasks import bare_and_load, task_to_fields
from cml_robot.safety.plan import Plan
from cml_robot.scene.mappings import as_objects
from cml_robot.scene.objects import SceneObject
from cml_robot.scene.scene import DEFAULT_CLEARANCE, DEFAULT_RISK, Region, Scene
from cml_robot.skills.prior import Prior
from cml_robot.store.store import Store
from cml_robot.util.arrays import Array, finite_array, positive

AnyTask = Task | Sequence[Task] | TaskFile | str | os.PathLike[str]
ProgressListener = Callable[[RunProgress], object]

_NAMESPACE = re.compile(r"(/[A-Za-z_]\w*)*", re.ASCII)


class Client:
    """Teaches, plans and runs through the nodes that ``cml-robot up`` or ``robot.launch.py`` has started.

    Each call returns once its work is done, or raises the error that the node met. Use it as a context manager.
    It needs no ``rclpy.init``, and leaves the program's own nodes alone.

    Args:
        namespace: Of the nodes.
        timeout: Seconds for which a call looks for its node. One that is still starting is waited for longer.
        domain_id: By default that of ``ROS_DOMAIN_ID``.
    """

    def __init__(self, namespace: str = "", *, timeout: float = 20.0, domain_id: int | None = None) -> None:
        require_ros()
        from cml_robot.ros.client.link import Link

        namespace = f"/{namespace.strip('/')}".rstrip("/")
        if not _NAMESPACE.fullmatch(namespace):
            raise InputError(f"namespace: {namespace!r:.60} is not a ROS name")
        self.namespace = namespace
        self._link = Link(namespace, positive(timeout, "timeout"), domain_id)

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Leave the ROS graph. The nodes go on."""
        self._link.close()

    @cached_property
    def robot(self) -> Robot:
        """The nodes' robot, loaded from their own files. On another machine, those must be at the same paths."""
        described = self._link.call("executor", "robot")
        advice = "give the task a robot, loaded from a copy of the nodes' profile"
        try:
            robot = Robot(load_profile(described["source"], named_by_user=False))
        except InputError as error:
            raise InputError(f"the nodes' robot cannot be loaded here; {advice}: {error}") from None
        if robot.fingerprint != described["fingerprint"]:
            raise InputError(f"{described['source']} is not the robot here that it is to the nodes; {advice}")
        return robot

    # Teaching

    def teach(
        self,
        skill: str,
        takes: Demonstration | Iterable[Demonstration] | str | os.PathLike[str],
        objects: Sequence[SceneObject] = (),
    ) -> list[StoredTake]:
        """Add takes to the skill's open task.

        Args:
            takes: Demonstrations, or a file or a pattern of files.
            objects: Where those stood for the takes. By default a take keeps its own, or else gets the scene's.
        """
        if isinstance(takes, (str, os.PathLike)):
            takes = read_demonstrations(Path(takes), self.robot)
        listed = [takes] if isinstance(takes, Demonstration) else list(takes)
        if not listed or not all(isinstance(take, Demonstration) for take in listed):
            raise InputError("takes must be one or more Demonstrations, or the name of their files")
        data = [(replace(take, objects=objects) if objects else take).to_bytes() for take in listed]
        answer = self._link.call("fitter", "teach", skill=str(skill), takes=data)
        return [_stored_take(fields) for fields in answer["takes"]]

    def start_recording(self, skill: str) -> str:
        """Begin a take of the skill from the joint states. Returns what is being recorded, in words."""
        return self._said("start_recording", skill=str(skill))

    def stop_recording(self) -> StoredTake:
        """End the take, and store it."""
        return _stored_take(self._link.call("fitter", "stop_recording"))

    def discard_recording(self) -> str:
        """End the take, and drop it."""
        return self._said("discard_recording")

    def undo(self, skill: str) -> str:
        """Remove the last take of the skill's open task."""
        return self._said("undo", skill=str(skill))

    def finish_task(self, skill: str) -> str:
        """Hand the skill's open task to the learner. Later takes begin a new one."""
        return self._said("finish_task", skill=str(skill))

    # Planning

    def set_scene(
        self,
        obstacles: Sequence[Shape] = (),
        objects: Sequence[SceneObject] = (),
        *,
        regions: Sequence[Region | Shape] = (),
        clearance: float = DEFAULT_CLEARANCE,
        risk: float = DEFAULT_RISK,
        holding: Sequence[Shape] | None = None,
    ) -> None:
        """Replace the last scene, as YAML on ``/cml/scene`` does. Markers, clouds and the task's scene add to it.

        Args:
            holding: Shapes that are fixed to the tool, posed in its frame. An empty list says that the hand is empty.
        """
        scene = Scene(obstacles, clearance, regions, risk, as_objects(objects, "objects"))
        held = Scene(holding or ()).obstacles
        self._link.call(
            "executor",
            "set_scene",
            setup=Setup(scene, tuple(held)).to_bytes(),
            says_holding=holding is not None,
        )

    def task(self, skill: str, **options: Any) -> Task:
        """The skill's open task, with its latest prior. ``options`` are further arguments of ``Task``."""
        shown = self._link.call("fitter", "reference", skill=str(skill))["reference"]
        prior = self._prior(skill)
        if not shown and prior is None:
            raise InputError(
                f"the skill '{skill}' has neither a take in its open task nor a prior; teach it first"
            )
        return Task(self.robot, Reference.from_bytes(shown) if shown else None, **{"prior": prior, **options})

    def plan(self, task: AnyTask, *, budget: float | None = None, seed: int = 0) -> Plan:
        """Have the nodes plan from the measured state, among the task's own scene and all that they know of.

        Args:
            task: A task, the steps of a job, or a task file. Its ``start`` is not used.
            budget: Seconds to search for; by default the adaptation node's ``budget``.
        """
        steps, setup = self.set_task_scene(task)
        fields = [task_to_fields(step) for step in steps]
        budget = None if budget is None else positive(budget, "budget", allow_zero=True)
        answer = self._link.call("adaptation", "plan", steps=fields, setup=setup, budget=budget, seed=seed)
        return Plan.from_bytes(answer["plan"])

    # Moving

    def enable(self, on: bool = True) -> None:
        """Allow or forbid motion. A real arm starts with it forbidden."""
        self._link.call("executor", "enable", on=bool(on))

    def run(self, task: AnyTask, progress: ProgressListener | None = None) -> RunResult:
        """``plan``, and then ``execute``."""
        return self.execute(self.plan(task), progress)

    def execute(self, plan: Plan, progress: ProgressListener | None = None) -> RunResult:
        """Run a new or a stored plan, once it is proved again for the present scene. The arm must be at its start.

        Args:
            progress: Is called ten times a second, in this thread. If it raises, or on Ctrl-C, the arm is stopped.

        Raises:
            ExecutionError: If the run is refused or cut short.
        """
        if not isinstance(plan, Plan):
            raise InputError(f"execute takes a Plan, not {plan!r:.60}; run takes a task")
        return self._see_through("execute", progress, plan=plan.to_bytes())

    def resume(self, progress: ProgressListener | None = None) -> RunResult:
        """Plan and run the rest of a stopped job, as ``execute`` does."""
        return self._see_through("resume", progress)

    def move_to(self, joints: Array | Sequence[float], progress: ProgressListener | None = None) -> RunResult:
        """Plan and run an unhurried move to joint positions (D,), in the scene as the nodes have it now."""
        goal = finite_array(joints, (len(self.robot.joint_names),), "joints")
        start = np.array(self._link.call("executor", "joints")["positions"])
        setup = self._link.call("executor", "setup")["setup"]
        steps = [task_to_fields(straight_move(self.robot, start, goal))]
        answer = self._link.call("adaptation", "plan", steps=steps, setup=setup, budget=None, seed=0)
        return self.execute(Plan.from_bytes(answer["plan"]), progress)

    def stop(self) -> None:
        """Brake along the path. Call it from ``progress`` or from any thread; the run then raises."""
        self._link.call("executor", "stop")

    def open_gripper(self) -> None:
        """Let go, outside of a run. Whatever the hand holds falls, and a stopped job can no longer be resumed."""
        self._link.call("executor", "open_gripper")

    # For the commands. These are not public.

    def finds(self, role: str, timeout: float) -> bool:
        """Whether the node ``cml_<role>`` takes calls within ``timeout`` s."""
        return self._link.finds(role, timeout)

    def is_at_start(self, plan: Plan) -> bool:
        return bool(
            self._link.call("executor", "is_at", joints=plan.trajectory.positions[0].tolist())["is_at"]
        )

    def read_task_file(self, file: str | os.PathLike[str]) -> TaskFile:
        """Its robot, unless it names one, and its skills' priors are the nodes'."""

        def load_prior(skill: str) -> Prior | None:
            return self._prior(skill) or Store().load_prior(skill)

        return read_task_file(Path(file), load_prior, lambda: self.robot)

    def set_task_scene(self, task: AnyTask) -> tuple[list[Task], bytes]:
        """Give the executor a task's scene. Returns its steps, and the bytes of the whole setup."""
        if isinstance(task, (str, os.PathLike)):
            task = self.read_task_file(task)
        steps = task.tasks() if isinstance(task, TaskFile) else as_steps(task)
        scene = steps[0].scene
        bare, load = bare_and_load(steps[0].robot)
        answer = self._link.call(
            "executor",
            "set_task",
            robot={"name": bare.name, "fingerprint": bare.fingerprint},
            setup=Setup(scene, load).to_bytes(),
            says_holding=task.says_holding if isinstance(task, TaskFile) else bool(load),
            counts_as_scene=isinstance(task, TaskFile) or bool(scene.fixed_obstacles),
        )
        return steps, answer["setup"]

    def _said(self, name: str, **arguments: Any) -> str:
        return str(self._link.call("fitter", name, **arguments)["message"])

    def _prior(self, skill: str) -> Prior | None:
        data = self._link.call("adaptation", "prior", skill=str(skill))["prior"]
        return Prior.from_bytes(data) if data else None

    def _see_through(self, name: str, progress: ProgressListener | None, **arguments: Any) -> RunResult:
        def tell(fields: Mapping[str, Any]) -> None:
            if progress is not None:
                progress(RunProgress(fields["share"], fields["at_s"], fields["duration_s"]))

        run = None
        try:
            run = self._link.begin("executor", name, **arguments)
            figures = run.result(tell)
        except BaseException as error:
            # Nobody would be watching the arm any more. The call may have left even if ``begin`` did not return.
            is_going_on = not isinstance(error, CmlError) if run is None else not run.is_over
            if is_going_on:
                with contextlib.suppress(CmlError):
                    self.stop()
                    if run is not None:
                        run.result()
            raise
        log = Path(figures["log"]) if "log" in figures else None
        return RunResult(
            figures["planned_clearance_m"], figures["executed_clearance_m"], figures["max_deviation"], log
        )


def _stored_take(fields: Mapping[str, Any]) -> StoredTake:
    take = Demonstration.from_bytes(fields["data"])
    return StoredTake(
        fields["skill"], fields["task"], fields["take"], take, tuple(fields["notes"]), fields["message"]
    )
