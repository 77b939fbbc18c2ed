"""Repeat a demonstrated motion round an obstacle, and check the proof in physics."""

from pathlib import Path

import cml_robot as cml

TASKS = Path(__file__).parents[1] / "sim/tasks"

robot = cml.Robot.load("panda")
takes = cml.read_demonstrations(TASKS / "letter/*.csv", robot)  # three generated takes of the letter A
reference = cml.fit_reference(takes)

ball = cml.Sphere((0.546, 0.038, 0.226), radius=0.025, name="ball")  # on the first stroke
plan = cml.plan(cml.Task(robot, reference, obstacles=[ball], clearance=0.01))
print(
    f"Proved: at least {1000 * plan.certificate.clearance:.1f} mm clear for {plan.trajectory.duration:.1f} s."
)

with cml.Simulator(robot) as simulator:
    measured = simulator.execute(plan)
print(f"Simulated: {1000 * measured.min_clearance:.1f} mm clear, with {measured.collisions} collisions.")
