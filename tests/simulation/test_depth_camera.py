import numpy as np

import cml_robot as cml
from cml_robot.simulation.depth_camera import DepthCamera

VIEW = {"position": [1.2, 0, 0.9], "look_at": [0.4, 0, 0.3], "width": 64, "height": 48, "noise": 0}


def test_a_camera_that_keeps_looking_sees_what_a_new_one_does(panda):
    rng = np.random.default_rng(0)
    camera = DepthCamera.read(VIEW, panda, "camera")
    table = cml.Box((0.5, 0, 0), (0.5, 0.9, 0.04))
    with cml.Simulator(panda) as simulator:
        for step in range(8):
            ball = cml.Sphere(rng.uniform([0.5, -0.2, 0.3], [0.6, 0.2, 0.5]), 0.05)
            simulator.set_obstacles([table, ball] if step % 3 else [table])
            simulator.reset(panda.home + step // 2 * 0.1)
            simulator.step()
            image = simulator.look(camera, rng)
            fresh = simulator.look(DepthCamera.read(VIEW, panda, "camera"), rng)
            np.testing.assert_allclose(image, fresh, atol=1e-3)
            on_ball = np.abs(np.linalg.norm(image - ball.position, axis=2) - 0.05) < 1e-3
            assert (on_ball.sum() > 10) == bool(step % 3)
