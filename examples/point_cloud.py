"""Keep clear of something that is known only as measured points."""

from pathlib import Path

import numpy as np

import cml_robot as cml

TASKS = Path(__file__).parents[1] / "sim/tasks"

# In place of a depth camera's picture: 20,000 noisy points on a ball that lies on the letter.
random = np.random.default_rng(0)
directions = random.normal(size=(20_000, 3))
directions /= np.linalg.norm(directions, axis=1, keepdims=True)
points = (0.546, 0.038, 0.226) + 0.025 * directions + random.normal(0, 0.0005, directions.shape)

robot = cml.Robot.load("panda")
reference = cml.fit_reference(cml.read_demonstrations(TASKS / "letter/*.csv", robot))
plan = cml.plan(cml.Task(robot, reference, obstacles=[cml.PointCloud(points=points, name="scan")]))
print(f"Proved: at least {1000 * plan.certificate.clearance:.1f} mm from every point.")
