"""The scenario in which a Panda is shown once how to put a block on a tray, and then both keep moving."""

from __future__ import annotations

import numpy as np

from cml_robot.demo.pick import TABLE, PickLayout, pick_demonstration, pick_obstacle
from cml_robot.demo.scenario import DemoTask, Scenario
from cml_robot.geometry.shapes import Shape, Sphere
from cml_robot.robot.robot import Robot
from cml_robot.safety.plan import Plan
from cml_robot.scene.scene import Scene
from cml_robot.simulation.simulator import Execution


class PickScenario(Scenario):
    """Each round has the block, the tray and a divider in new places, in which the job has not been shown."""

    title = "A Panda puts a block on a tray"
    introduction = (
        "One generated demonstration shows the job. In each round the block, the tray and a divider move.\n"
        "Once a round is planned, the prior also learns from a generated take in that layout.\n"
        "In the last round a ball crosses the way, and the arm goes round it."
    )

    def __init__(self) -> None:
        self.robot = Robot.load("panda")

    def draw_task(self, rng: np.random.Generator, number: int = 1) -> DemoTask:
        first_take = pick_demonstration(self.robot, PickLayout(), rng) if number == 1 else None
        layout = PickLayout.random(rng)
        scene = Scene([TABLE, pick_obstacle(layout, rng)], objects=layout.objects)
        later_take = pick_demonstration(self.robot, layout, rng)
        return DemoTask(scene, first_take, (later_take,), intruder=self._crossing_ball)

    def _crossing_ball(self, plan: Plan) -> Shape:
        """It drifts towards the robot, across the way on which the block is carried."""
        taken, put = plan.gripper
        tool_path = self.robot.tool_pose(plan.trajectory.sample(np.linspace(taken.at, put.at, 200)))[:, :3, 3]
        _, divider = plan.scene.fixed_obstacles
        over_divider = tool_path[np.abs(tool_path[:, 1] - divider.position[1]).argmin()]
        start = over_divider + np.array([0.12, 0.0, -0.04])
        return Sphere(start, 0.025, name="ball", velocity=(-0.025, 0.0, 0.0), horizon=8.0)

    def outcome(self, task: DemoTask, execution: Execution) -> str:
        x, y, z = execution.objects["block"].position
        tray_x, tray_y, _ = execution.objects["tray"].position
        miss = np.hypot(x - tray_x, y - tray_y)
        return f"the block ended at [{x:.3f}, {y:.3f}, {z:.3f}] m, {1000 * miss:.1f} mm from the tray's axis"
