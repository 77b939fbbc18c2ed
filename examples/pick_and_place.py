"""Show a pick once, and do it wherever the block and the tray now stand."""

from pathlib import Path

import cml_robot as cml

TASKS = Path(__file__).parents[1] / "sim/tasks"

robot = cml.Robot.load("panda")
reference = cml.fit_reference(cml.read_demonstrations(TASKS / "pick/1.csv", robot))
as_shown = [cml.SceneObject("block", (0.5, 0.2, 0.1)), cml.SceneObject("tray", (0.48, -0.2, 0.055))]

table = cml.Box((0.52, 0, 0.03), size=(0.5, 0.9, 0.04), name="table")
tray = cml.Cylinder((0.56, -0.24, 0.055), radius=0.07, height=0.01, name="tray")
for x, y in [(0.42, 0.27), (0.6, 0.15)]:
    block = cml.Box((x, y, 0.1), size=(0.05, 0.03, 0.1), name="block")
    plan = cml.plan(cml.Task(robot, reference, [table], objects=[block, tray], taught_objects=as_shown))
    with cml.Simulator(robot) as simulator:
        measured = simulator.execute(plan)
    end_x, end_y, _ = measured.objects["block"].position
    print(f"The block went from ({x}, {y}) to ({end_x:.2f}, {end_y:.2f}): {measured.failure or 'done'}.")
