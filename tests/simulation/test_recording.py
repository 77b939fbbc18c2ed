import numpy as np

from cml_robot.simulation.bullet_records import Pose
from cml_robot.simulation.recording import Execution, join_executions


def part(clearances, height, **fields):
    times = 0.5 * np.arange(len(clearances))
    objects = {"block": Pose((0.5, 0.0, height), (0.0, 0.0, 0.0, 1.0))}
    collisions = int(min(clearances) <= 0)
    positions = np.full((len(times), 2), height)
    return Execution(min(clearances), collisions, times, positions, np.array(clearances), objects, **fields)


def test_a_motion_that_stopped_and_went_on_is_measured_as_one():
    first = part([0.05, -0.001, 0.02], 0.1, failure="link3 hit ball at 0.50 s", notes=("held",))
    second = part([0.02, 0.03], 0.2, notes=("held", "no shape"))

    whole = join_executions([first, second])

    assert (whole.min_clearance, whole.collisions, whole.failure) == (-0.001, 1, first.failure)
    assert whole.times.tolist() == [0.0, 0.5, 1.0, 1.0, 1.5]
    assert whole.clearances.tolist() == [0.05, -0.001, 0.02, 0.02, 0.03]
    assert whole.positions[:, 0].tolist() == [0.1, 0.1, 0.1, 0.2, 0.2]
    assert whole.objects == second.objects
    assert whole.notes == ("held", "no shape")
