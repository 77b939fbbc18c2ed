"""Stand in for your hands: lead the simulated arm through a job, while `cml-robot record` listens.

Start `cml-robot up --require-grasp false` first, since the fingers close on nothing. Edit the stops to show another job.
"""

import tempfile
from pathlib import Path

import numpy as np

import cml_robot as cml

OPEN, CLOSED = 0, 1
# The tool's position in metres, and what the gripper does once it is there.
STOPS = [
    (0.45, 0.20, 0.25, OPEN),  # over the block
    (0.45, 0.20, 0.13, CLOSED),  # at the block
    (0.45, 0.20, 0.25, CLOSED),
    (0.45, -0.20, 0.25, CLOSED),  # over the tray
    (0.45, -0.20, 0.142, OPEN),  # on the tray
    (0.45, -0.20, 0.25, OPEN),
]
POINTING_DOWN = (1, 0, 0, 0)
SAMPLES = 30  # from one stop to the next, which takes a second

with cml.Client() as arm, tempfile.TemporaryDirectory() as folder:
    robot = arm.robot
    position = robot.tool_pose(robot.home)[:3, 3]
    gripper = OPEN
    rows = []
    for *stop, next_gripper in STOPS:
        for share in (1 - np.cos(np.linspace(0, np.pi, SAMPLES))) / 2:
            rows.append([*position + share * (stop - position), *POINTING_DOWN, gripper])
        position = np.array(stop)
        gripper = next_gripper

    poses = Path(folder, "poses.csv")
    np.savetxt(poses, rows, delimiter=",", header="x,y,z,qx,qy,qz,qw,gripper_closed", comments="")
    takes = cml.read_demonstrations(poses, robot, rate=SAMPLES, units="m", start=robot.home)
    arm.run(cml.Task(robot, cml.fit_reference(takes), goal=robot.home))
print("The arm has shown the job.")
