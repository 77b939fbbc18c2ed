"""Learning a skill's prior from its tasks."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import numpy as np

from cml_robot.errors import InputError
from cml_robot.meta.knowledge import Knowledge
from cml_robot.meta.online import LearnerSettings, OnlineLearner, held_out_loss
from cml_robot.reference.feedback import common_events
from cml_robot.reference.reference import Reference
from cml_robot.robot.robot import Robot
from cml_robot.scene.scene import Scene
from cml_robot.skills.layout import SkillLayout
from cml_robot.skills.learned_job import CarriedTask, LearnedJob
from cml_robot.skills.network import Network
from cml_robot.skills.past_task import PastTask, task_key
from cml_robot.skills.prior import Prior
from cml_robot.skills.spread import predictor
from cml_robot.trajopt.objective import control_count
from cml_robot.util.threads import single_threaded

DEFAULT_STEPS = 40
_SETTINGS = LearnerSettings(weight_rate=1e-4, scalar_rate=0.08)
_MOST_CONTROL_POINTS = 64
_MOST_HELD_OUT = 8
_SPLITS = 16  # on which versions are compared
_FEWEST_TASKS = 3  # for gradient steps; with fewer, leaving one out leaves nothing to tell how tasks vary
_LOSS_TOLERANCE = 1e-3  # relative


@dataclass(frozen=True, eq=False)
class TrainingResult:
    """The outcome of ``SkillLearner.train``.

    Attributes:
        prior: The new version if ``kept``, else the earlier one. Either way it holds the added tasks.
        kept: Whether there is a new version. False only if no task was new and the steps were undone.
        loss_before, loss_after: On held-out tasks, before and after the gradient steps; None if none was made.
        steps_undone: Whether the gradient steps raised that loss, or were stopped before it was known.
        curve: The validation loss at each step that had a feasible solution.
    """

    prior: Prior
    kept: bool
    loss_before: float | None
    loss_after: float | None
    curve: tuple[float, ...] = ()
    steps_undone: bool = False


class SkillLearner:
    """Improves a prior as tasks are added. Tasks always go in; gradient steps stay only if they do no harm."""

    def __init__(self, robot: Robot, prior: Prior | None = None, seed: int = 0) -> None:
        if prior is not None and tuple(prior.joint_names) != robot.joint_names:
            raise InputError(
                f"the prior is for joints {', '.join(prior.joint_names)}, not those of {robot.name}"
            )
        self.robot = robot
        self.prior = prior
        self._seed = seed
        self._online = self._start(prior.knowledge, prior.tasks) if prior else None
        job = prior.job if prior else None
        self._layout = job.layout if job else None
        self._carried = dict(job.tasks) if job else {}

    def add(self, reference: Reference, scene: Scene | None = None) -> bool:
        """Put a finished task in the buffer, once however often it is added. Returns whether the prior lacks it.

        A task that works at objects is carried to the layout of the skill's first task.

        Raises:
            InputError: If it does not do the same job with the same objects as that one.
        """
        reference = reference.ordered(self.robot.joint_names)
        key = task_key(reference)
        layout = self._layout_for(reference)
        if layout is not None:
            reference = self._carry(layout, key, reference)
            scene = None  # its obstacles stood round another layout
        if self._online is None:
            count = min(control_count(reference), _MOST_CONTROL_POINTS)
            network = Network(count, len(self.robot.joint_names), harmonics=count, at_rest=True)
            weights = network.initial_weights(self._seed)
            knowledge = Knowledge(network, weights, regularisation=30.0, jitter=1e-6)
            self._online = self._start(knowledge, seen=0)
        network = cast(Network, self._online.knowledge.model)
        task = PastTask.from_reference(self.robot, reference, scene, network.count, key)
        self._online.add(task)
        return self.prior is None or key not in self.prior.knowledge.solutions

    def train(
        self,
        steps: int = DEFAULT_STEPS,
        stop: Callable[[], bool] | None = None,
        progress: Callable[[], object] | None = None,
    ) -> TrainingResult:
        """Take up the added tasks, make ``steps`` meta-gradient steps, and undo those if held-out tasks fare worse.

        The result has the ``prior``, and ``kept``, which says whether that is a new version.

        Args:
            stop: Polled between steps; once it is true, training ends early.
            progress: Called after each step.
        """
        online = self._online
        stop = stop or (lambda: False)
        if online is None or not online.buffer:
            raise InputError("there is no task to learn from")
        tasks = cast("list[PastTask]", list(online.buffer.values()))
        remembered = self._remembered()
        held_out = (tasks[1::4] + remembered)[:_MOST_HELD_OUT]
        training = [task for task in tasks if task not in held_out]
        curve: tuple[float, ...] = ()
        before = after = None
        undone = False
        with single_threaded():
            # The tasks are not put to the test: a few held-out ones cannot tell whether another task belongs.
            online.absorb()
            absorbed = online.knowledge
            if len(absorbed.solutions) >= _FEWEST_TASKS:
                curve = _descend(online, training, steps, stop, progress)
            if curve:
                before, after = self._compare([absorbed, online.knowledge], held_out, stop)
                no_worse = after <= before * (1 + _LOSS_TOLERANCE) < np.inf
                undone = not no_worse
        if undone:
            online.knowledge = absorbed
        earlier = self.prior
        if undone and earlier and earlier.knowledge is absorbed and earlier.tasks == online.seen:
            prior = earlier
        else:
            prior = self._new_prior(online, tasks + remembered)
        self.prior = prior
        return TrainingResult(
            prior,
            kept=prior is not earlier,
            loss_before=before,
            loss_after=after,
            curve=curve,
            steps_undone=undone,
        )

    def _layout_for(self, reference: Reference) -> SkillLayout | None:
        """The skill's layout, which its first task sets."""
        if self._layout is not None:
            return self._layout
        layout = SkillLayout.of_reference(self.robot, reference)
        if layout is not None and self._online is not None:
            raise InputError(
                f"it works at {', '.join(layout.followed)}, and the skill was begun without objects; "
                "teach it as a new skill"
            )
        return layout

    def _carry(self, layout: SkillLayout, key: str, reference: Reference) -> Reference:
        """The task in the skill's layout. What its own layout was is kept for the residual."""
        carried = layout.carry(self.robot, reference).reference
        self._carried[key] = CarriedTask.of(layout, reference.objects, carried)
        self._layout = layout.shared_with(reference.objects)
        return carried

    def _start(self, knowledge: Knowledge, seen: int) -> OnlineLearner:
        return OnlineLearner(knowledge, _SETTINGS, self._seed, seen, predictor(self.robot))

    def _new_prior(self, online: OnlineLearner, tasks: list[PastTask]) -> Prior:
        """What has been learned, with the tasks' usual pace and gripper events."""
        network = cast(Network, online.knowledge.model)
        pace = np.median([task.pace for task in tasks], axis=0)
        gripper, _ = common_events([task.gripper for task in tasks])
        job = None
        if self._layout is not None:
            with single_threaded():
                job = LearnedJob.fit(self._layout, self._carried, online.knowledge.solutions)
            self._carried = dict(job.tasks)  # without those that the buffer has let go
        return Prior(self.robot.joint_names, network, online.knowledge, pace, online.seen, gripper, job)

    def _remembered(self) -> list[PastTask]:
        """The tasks that are known only by their solutions in the prior, as when it came from elsewhere."""
        prior = self.prior
        if prior is None:
            return []
        buffer = self._online.buffer if self._online else {}
        return [
            PastTask(self.robot, key, solution.reshape(1, prior.network.count, -1), prior.pace, prior.gripper)
            for key, solution in prior.knowledge.solutions.items()
            if key not in buffer
        ]

    def _compare(
        self, versions: list[Knowledge], tasks: list[PastTask], stop: Callable[[], bool]
    ) -> list[float]:
        """Each version's loss on the same splits. Obstacles are left out: the side passed would swamp the rest."""
        rng = np.random.default_rng(self._seed)
        chosen = [tasks[index % len(tasks)] for index in range(_SPLITS)]
        splits = [(task.key, *task.split(rng, constrained=False)) for task in chosen]
        return [held_out_loss(version, splits, _SETTINGS.tolerance, stop) for version in versions]


def _descend(
    online: OnlineLearner,
    tasks: list[PastTask],
    steps: int,
    stop: Callable[[], bool],
    progress: Callable[[], object] | None,
) -> tuple[float, ...]:
    """Make meta-gradient steps. Returns the validation loss at each that had a feasible solution."""
    losses = []
    for _ in range(steps):
        if stop():
            break
        loss = online.step(tasks)
        if loss is not None:
            losses.append(loss)
        if progress:
            progress()
    return tuple(losses)
