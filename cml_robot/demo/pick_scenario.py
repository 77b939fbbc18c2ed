"""The scenario in which a Panda is shown once how to put a block on a tray, and then both keep moving."""

from __future__ import annotations

import numpy as np

from cml_robot.demo.pick import TABLE, PickLayout, pick_demonstration, pick_obstacle
from cml_robot.demo.scenario import DemoTask, Scenario
from cml_robot.robot.robot import Robot
from cml_robot.scene.scene import Scene
from cml_robot.simulation.simulator import Execution


class PickScenario(Scenario):
    """Each round has the block, the tray and a divider in new places, in which the job has not been shown."""

    title = "A Panda puts a block on a tray"
    introduction = (
        "One generated demonstration shows the job. In each round the block, the tray and a divider move.\n"
        "Once a round is planned, the prior also learns from a generated take in that layout."
    )

    def __init__(self) -> None:
        self.robot = Robot.load("panda")

    def draw_task(self, rng: np.random.Generator, number: int = 1) -> DemoTask:
        first_take = pick_demonstration(self.robot, PickLayout(), rng) if number == 1 else None
        layout = PickLayout.random(rng)
        scene = Scene([TABLE, pick_obstacle(layout, rng)], objects=layout.objects)
        later_take = pick_demonstration(self.robot, layout, rng)
        return DemoTask(scene, first_take, (later_take,), shown_among=(TABLE,))

    def outcome(self, task: DemoTask, execution: Execution) -> str:
        x, y, z = execution.objects["block"].position
        tray_x, tray_y, _ = execution.objects["tray"].position
        miss = np.hypot(x - tray_x, y - tray_y)
        return f"the block ended at [{x:.3f}, {y:.3f}, {z:.3f}] m, {1000 * miss:.1f} mm from the tray's axis"
