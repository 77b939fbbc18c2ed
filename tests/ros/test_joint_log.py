import numpy as np
import pytest

from cml_robot.ros.conversions.joint_log import JointLog

WALL = 1.7e9
FINGERS = ["panda_finger_joint1", "panda_finger_joint2"]


def recorded(panda, stamp, finger_stamp=None, silence=0.0):
    """2 s at 100 Hz. The fingers close half-way, in messages of their own."""
    log = JointLog(panda)
    for time in np.arange(201) / 100:
        log.add(panda.joint_names, panda.home + time / 10, stamp(time), WALL + time, WALL + time)
        opening = [0.04 * (time < 1)] * 2
        log.add(FINGERS, opening, (finger_stamp or stamp)(time), WALL + time, WALL + time)
    return log.demonstration("take", WALL + 2 + silence)


@pytest.mark.parametrize(
    ("stamp", "duration", "note"),
    [
        (lambda t: WALL + t, 2, None),
        (lambda t: t, 2, None),
        (lambda t: 5 + t / 4, 0.5, "0.25 times the wall clock"),
        (lambda t: 0.0, 2, "missing or stand still"),
        (lambda t: t % 1.5, 2, "stamps jump"),
        (lambda t: t + WALL * (t > 1), 2, "stamps jump"),
    ],
)
def test_any_clock_times_the_take_or_is_named(panda, stamp, duration, note):
    take, notes = recorded(panda, stamp)
    assert len(take.times) == 201 and take.duration == pytest.approx(duration, abs=1e-3)
    assert [note in text for text in notes] == ([True] if note else [])


def test_a_gripper_on_another_clock_keeps_its_place(panda):
    take, _ = recorded(panda, lambda t: 30 + t, lambda t: WALL + t)
    assert [(event.at - take.times[0], event.closes) for event in take.gripper] == [
        (pytest.approx(1, abs=0.02), True)
    ]


def test_a_stream_that_ended_early_is_named(panda):
    assert "silent for the last 3.0 s" in recorded(panda, lambda t: t, silence=3)[1][0]


def test_losses_are_counted_for_each_publisher(panda):
    log = JointLog(panda)
    for publisher, number in [(b"arm", 70), (b"hand", 3), (b"arm", 71), (b"hand", 5), (b"arm", 80)]:
        log.count(publisher, number)
    assert log.lost == 9
    log.count(None, None)
    assert log.lost is None
