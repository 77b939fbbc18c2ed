"""Learn a skill from past tasks, and then plan a new one from its goal alone."""

import numpy as np

import cml_robot as cml

robot = cml.Robot.load("panda")
random = np.random.default_rng(0)
PHASE = np.linspace(0, 1, 80)


def generated_take(turn):
    """The teacher turns the base by ``turn`` rad, and has a habit: the farther the swing, the higher."""
    progress = PHASE**2 * (3 - 2 * PHASE)
    positions = np.tile(robot.home, (len(PHASE), 1))
    positions[:, 0] += turn * progress
    positions[:, 3] += 0.5 * turn * np.sin(np.pi * progress)
    return cml.Demonstration(
        robot.joint_names, 3 * PHASE, positions + random.normal(0, 1e-4, positions.shape)
    )


def top_height(positions):
    return robot.tool_pose(positions)[:, 2, 3].max()


learner = cml.SkillLearner(robot)
for turn in (0.3, 0.5, 0.7, 0.9, 1.3, 1.5):
    learner.add(cml.fit_reference([generated_take(turn)]))
prior = learner.train(steps=5).prior

never_shown = generated_take(1.1)
plan = cml.plan(cml.Task(robot, prior=prior, goal=never_shown.positions[-1]))
print(f"The tool rises to {top_height(plan.trajectory.positions):.3f} m.")
print(f"The teacher's would have risen to {top_height(never_shown.positions):.3f} m.")
