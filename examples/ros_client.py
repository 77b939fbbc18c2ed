"""Run a job on the nodes, stop it on the way, and resume it. Start `cml-robot up` first."""

from pathlib import Path

import cml_robot as cml

TASKS = Path(__file__).parents[1] / "sim/tasks"

with cml.Client() as arm:

    def stop_halfway(progress):
        if progress.share > 0.5:
            arm.stop()

    try:
        arm.run(TASKS / "pick.yaml", progress=stop_halfway)
    except cml.ExecutionError as stop:
        print(f"With the block in the hand, the arm {stop}.")
    result = arm.resume()
print(f"The rest was proved {1000 * result.planned_clearance:.0f} mm clear, and the job is done.")
