"""A supervisor on a simulated clock, with the model of joint_trajectory_controller behind a slow network."""

import numpy as np

from cml_robot.errors import ExecutionError, InputError, PlanningError
from cml_robot.execution.arm_state import ArmState
from cml_robot.execution.controller import Command
from cml_robot.execution.fingers import FINGER_TIMEOUT
from cml_robot.execution.prover import Prover
from cml_robot.execution.supervisor import Host, Supervisor
from cml_robot.simulation.simulator import Simulator
from cml_robot.simulation.trajectory_controller import TrajectoryController, Waypoint

TICK = Simulator.time_step


class Objection(ExecutionError, PlanningError):
    """What a prover has found against a scene."""


def change_scene(run, scene, reached=None, holding=()):
    finding = Prover(run.proof).prove(scene, holding, run.progress.reached if reached is None else reached)
    run.enter_scene(finding)
    if finding.objection:
        raise Objection(finding.objection)


class Fingers:
    """A Panda's gripper, whose fingers move at ``speed`` m/s and come to rest at ``grasping`` m when they close."""

    must_grasp = True

    def __init__(self, position=0.04, grasping=0.015, speed=0.05):
        self.position = position
        self.target = position
        self.grasping = grasping
        self.speed = speed
        self.silent = False
        self.commands = []
        self.state = ArmState(["panda_finger_joint1"], FINGER_TIMEOUT)
        self._reported = 0.0

    def send(self, closes, closure=None):
        self.commands.append(closes)
        self.target = self.grasping if closes else 0.04

    def finished(self):
        return True

    def report(self, now):
        most = self.speed * (now - self._reported)
        self.position += np.clip(self.target - self.position, -most, most)
        self._reported = now
        if not self.silent:
            self.state.update(self.state.joint_names, [self.position], [], now)


class Bench:
    """The supervisor's controller, and an arm that follows it exactly. Tests set the faults as attributes."""

    def __init__(
        self,
        run,
        interface="topic",
        gripper=None,
        pace=1.0,
        skew=1e9,
        stamps_joint_states=True,
        may_splice=False,
        delays=(),
    ):
        self.interface = interface
        self.stamps_joint_states = stamps_joint_states
        self.has_goal = interface == "action"
        self.pace = pace
        self.skew = skew  # of the driver's clock, s
        self.hidden_skew = 0.0  # by which the controller's clock is ahead of the joint states' stamps
        self.delays = list(delays)  # of the next messages, s
        self.offset = 0.0  # of the reported positions
        self.silent = False
        self.failure = ""
        self.refusals = 0  # of the next goals
        self.goal_was_refused = False
        self.last_command = None
        self.cancellations = 0
        self.now = 0.0
        self.events = []
        self.sent = []
        self.commands = []  # positions and velocities after each wait
        self.steps = []  # by how much each trajectory moved the first joint's command at once
        self._names = run.trajectory.joint_names
        self._model = TrajectoryController(self._names, run.trajectory.positions[run.plan.first_knot])
        self._scaled_time = 0.0
        self._under_way = []
        self._fingers = gripper if isinstance(gripper, Fingers) else None
        self.arm = ArmState(self._names, 0.5)
        for _ in range(3 if may_splice else 1):  # it takes so many to know the controller's clock
            self._report()
        host = Host(self._announce, str, lambda: "the cable is out", lambda: self.now)
        self.supervisor = Supervisor(
            run, self.arm, self, gripper, host, getattr(gripper, "state", None), may_splice
        )

    @property
    def position(self):
        return self._model.sample(self._scaled_time)[0]

    @property
    def goal_ended(self):
        has_played = (
            all(message[0] == np.inf for message in self._under_way) and self._scaled_time >= self._model.end
        )
        return self.has_goal and (has_played or bool(self.failure))

    def send(self, trajectory, stamp=None):
        delay = self.delays.pop(0) if self.delays else 0.0
        self.sent.append(trajectory)
        self.goal_was_refused = self.refusals > 0
        if self.goal_was_refused:
            self.refusals -= 1
            return self.now
        self._under_way.append((self.now + delay, trajectory, stamp))
        self._deliver()
        return self.now

    def cancel(self):
        self.cancellations += 1
        self._model.hold(self.position + self.offset, self._scaled_time)

    def finished(self):
        if self.failure:
            self.cancel()
            raise ExecutionError(self.failure)
        return self.goal_ended or not self.has_goal

    def wait(self, seconds):
        """Let the arm move while the supervisor does not get to run."""
        self.now += seconds
        self._scaled_time += self.pace * seconds
        self._deliver()
        self.commands.append(self._model.sample(self._scaled_time)[:2])

    def run_for(self, seconds):
        """Return whether the supervisor has finished."""
        for tick in range(round(seconds / TICK)):
            self.wait(TICK)
            if tick % 5 == 4:
                self._report()
                if self.supervisor.poll():
                    return True
        return False

    def stop(self):
        self.supervisor.stop("asked", self.now)

    def _announce(self, event, **details):
        self.events.append({"event": event, **details})

    def _report(self):
        if self._fingers is not None:
            self._fingers.report(self.now)
        if not self.silent:
            positions, velocities, _ = self._model.sample(self._scaled_time)
            self.arm.update(self._names, positions + self.offset, self.pace * velocities, self.now)
            self.arm.note_stamp(self.now + self.skew, self.now)
            if self.has_goal:
                self.last_command = Command(self.now + self.skew + self.hidden_skew, positions)

    def _deliver(self):
        for message in [message for message in self._under_way if message[0] <= self.now]:
            self._under_way.remove(message)
            _, trajectory, stamp = message
            states = trajectory.positions, trajectory.velocities, trajectory.accelerations
            points = list(map(Waypoint, trajectory.times, *states))
            delay = 0.0 if stamp is None else stamp - (self.now + self.skew + self.hidden_skew)
            before = self.position
            try:
                self._model.follow(self._names, points, self._scaled_time, delay)
            except InputError:
                continue
            self.steps.append(float(np.subtract(self.position, before)[0]))
