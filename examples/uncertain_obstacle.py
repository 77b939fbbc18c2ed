"""Leave room for an obstacle whose position is only roughly known, and get a bound on the risk."""

from pathlib import Path

import cml_robot as cml

TASKS = Path(__file__).parents[1] / "sim/tasks"

robot = cml.Robot.load("panda")
reference = cml.fit_reference(cml.read_demonstrations(TASKS / "letter/*.csv", robot))
ball = cml.Sphere((0.546, 0.038, 0.226), radius=0.025, position_std=0.01)
plan = cml.plan(cml.Task(robot, reference, obstacles=[ball], risk=0.05), budget=60)
print(
    f"The risk of a collision is at most {plan.risk.bound:.1%}, with {plan.risk.confidence:.0%} confidence."
)
