import pickle

import numpy as np
import pytest

import cml_robot as cml
from cml_robot.demo.pick import TABLE, PickLayout
from cml_robot.simulation import window


@pytest.fixture(autouse=True)
def _process_left_alone(monkeypatch):
    monkeypatch.setattr(window, "_into_the_background", lambda: None)


def test_a_window_follows_the_arm_what_moves_and_a_new_load(panda, monkeypatch):
    mirrors = []
    monkeypatch.setattr(
        window, "Simulator", lambda robot, gui: mirrors.append(cml.Simulator(robot)) or mirrors[-1]
    )
    drifting = cml.Sphere((1, 1, 1), 0.05, velocity=(1, 0, 0), horizon=5)
    show = window.Window(panda)
    for holding in ((), (cml.Sphere((0, 0, 0.05), 0.01),)):
        contents = window.Contents(holding, (TABLE, drifting), PickLayout().objects)
        with cml.Simulator(panda.holding(holding), contents.obstacles) as simulator:
            simulator.set_objects(contents.objects[::-1])
            assert show(pickle.loads(pickle.dumps((contents, simulator.snapshot()))))
            simulator.reset(panda.home + 0.1)
            for _ in range(24):
                simulator.step()
            assert show((None, simulator.snapshot()))
            assert mirrors[-1].positions == pytest.approx(simulator.positions)
            shown, true = (
                [pose.position for pose in each.snapshot().bodies] for each in (mirrors[-1], simulator)
            )
            assert np.allclose(shown, true) and shown[1][0] > 1.05
    mirrors[-1].close()
    assert not show((None, simulator_at_home(panda)))


def simulator_at_home(robot):
    with cml.Simulator(robot) as simulator:
        return simulator.snapshot()


def test_without_a_display_it_says_so_and_does_not_raise(panda, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    assert not window.Window(panda)((window.Contents(), simulator_at_home(panda)))
