"""Use one demonstration twice, in one certified job: the block goes on the tray, and from there on a plate."""

from pathlib import Path

import cml_robot as cml

TASKS = Path(__file__).parents[1] / "sim/tasks"

robot = cml.Robot.load("panda")
reference = cml.fit_reference(cml.read_demonstrations(TASKS / "pick/1.csv", robot))
table = cml.Box((0.52, 0, 0.03), size=(0.5, 0.9, 0.04), name="table")
objects = [
    cml.Box((0.45, 0.25, 0.1), size=(0.05, 0.03, 0.1), name="block"),
    cml.Cylinder((0.55, -0.2, 0.055), radius=0.07, height=0.01, name="tray"),
    cml.Cylinder((0.38, -0.3, 0.055), radius=0.07, height=0.01, name="plate"),
]


def put_block_on(target):
    """Objects are matched by name, so whatever is named as the take's target gets the block."""
    as_shown = [cml.SceneObject("block", (0.5, 0.2, 0.1)), cml.SceneObject(target, (0.48, -0.2, 0.055))]
    return cml.Task(robot, reference, [table], objects=objects, taught_objects=as_shown, pace="steady")


plan = cml.plan([put_block_on("tray"), put_block_on("plate")])
for event, name in zip(plan.gripper, plan.handled):
    print(f"At {event.at:4.1f} s the gripper {'takes' if event.closes else 'lets go of'} the {name}.")
