"""mplib: OMPL's RRT-Connect and simplifier, FCL's collision checks, and TOPP-RA."""

from __future__ import annotations

import time

import mplib
import numpy as np
from mplib.collision_detection import fcl
from serving import Message, serve

TIME_STEP = 0.02  # s between the samples of the timed path


class Server:
    """Times the search, the simplifier and the timing. Building the scene is not timed."""

    def __init__(self, setup: Message) -> None:
        mplib.set_global_seed(1)
        self._range = setup["range"]
        self._simplify = setup["simplify"]
        self._planner = mplib.Planner(
            setup["urdf"],
            setup["tool"],
            srdf=setup["srdf"],
            use_convex=setup["convex"],
            joint_vel_limits=np.array(setup["velocity"]),
            joint_acc_limits=np.array(setup["acceleration"]),
        )

    def __call__(self, problem: Message) -> Message:
        world = self._planner.planning_world
        for name in world.get_object_names():
            world.remove_object(name)
        for obstacle in problem["obstacles"]:
            world.add_object(obstacle["name"], _body(obstacle))
        start = np.array(problem["start"])
        goal = np.array(problem["goal"])
        began = time.process_time()
        try:
            found = self._planner.plan_qpos(
                [goal],
                start,
                time_step=TIME_STEP,
                rrt_range=self._range,
                simplify=self._simplify,
                planning_time=problem["budget"],
            )
        except RuntimeError as error:  # TOPP-RA found no timing
            found = {"status": str(error)}
        seconds = time.process_time() - began
        if found["status"] != "Success":
            return {"seconds": seconds, "refusal": found["status"]}
        return {"seconds": seconds, "path": found["position"].tolist()}


def _body(obstacle: Message) -> fcl.CollisionObject:
    if obstacle["shape"] == "box":
        geometry = fcl.Box(obstacle["size"])
    elif obstacle["shape"] == "cylinder":
        geometry = fcl.Cylinder(obstacle["radius"], obstacle["height"])
    else:
        geometry = fcl.Sphere(obstacle["radius"])
    scalar_first = np.roll(obstacle["orientation"], 1)
    return fcl.CollisionObject(geometry, mplib.Pose(obstacle["position"], scalar_first))


if __name__ == "__main__":
    serve(Server)
