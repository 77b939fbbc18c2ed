"""VAMP: vectorised RRT-Connect and simplifier on its own sphere model of the robot."""

from __future__ import annotations

import time

import vamp
from serving import Message, serve
from vamp.transformations import euler_from_quaternion

# VAMP allocates its whole tree before it searches. At its own size, the last here, that takes longer than most searches.
TREE_SIZES = (10_000, 1_000_000)


class Server:
    """Times the search and the simplifier. Building the scene is not timed, and the path gets no timing."""

    def __init__(self, setup: Message) -> None:
        configured = vamp.configure_robot_and_planner_with_kwargs(setup["name"], "rrtc")
        self._robot, self._search, self._search_settings, self._simplify_settings = configured
        self._sampler = self._robot.halton()

    def __call__(self, problem: Message) -> Message:
        ends = (problem["start"], problem["goal"])
        # VAMP has no cylinders. Capsules enclose them, and so do boxes, which leave room for a grasp from above.
        for capsules in (True, False):
            scene = _scene(problem["obstacles"], capsules)
            if all(self._robot.validate(end, scene) for end in ends):
                return self._plan(*ends, scene)
        return {"seconds": 0.0, "refusal": "an end collides in the sphere model"}

    def _plan(self, start: list[float], goal: list[float], scene: vamp.Environment) -> Message:
        self._sampler.reset()
        began = time.process_time()
        for samples in TREE_SIZES:
            self._search_settings.max_samples = samples
            found = self._search(start, goal, scene, self._search_settings, self._sampler)
            if found.solved:
                break
        else:
            return {"seconds": time.process_time() - began, "refusal": "out of iterations"}
        simplified = self._robot.simplify(found.path, scene, self._simplify_settings, self._sampler)
        seconds = time.process_time() - began
        return {"seconds": seconds, "path": simplified.path.numpy().tolist()}


def _scene(obstacles: list[Message], capsules: bool) -> vamp.Environment:
    scene = vamp.Environment()
    for obstacle in obstacles:
        position = obstacle["position"]
        angles = euler_from_quaternion(obstacle["orientation"])
        if obstacle["shape"] == "sphere":
            scene.add_sphere(vamp.Sphere(position, obstacle["radius"]))
        elif obstacle["shape"] == "box":
            scene.add_cuboid(vamp.Cuboid(position, angles, [edge / 2 for edge in obstacle["size"]]))
        elif capsules:
            scene.add_capsule(vamp.Cylinder(position, angles, obstacle["radius"], obstacle["height"]))
        else:
            half_size = [obstacle["radius"], obstacle["radius"], obstacle["height"] / 2]
            scene.add_cuboid(vamp.Cuboid(position, angles, half_size))
    return scene


if __name__ == "__main__":
    serve(Server)
