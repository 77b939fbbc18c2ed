"""Tesseract's TrajOpt: sequential convex optimisation of waypoints, seeded with the demonstration and drawn to it."""

from __future__ import annotations

import tempfile
import time
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from serving import Message, serve
from tesseract_robotics import tesseract_collision as collisions
from tesseract_robotics import tesseract_common as common
from tesseract_robotics import tesseract_environment as environments
from tesseract_robotics import tesseract_geometry as geometry
from tesseract_robotics import tesseract_motion_planners_trajopt as trajopt
from tesseract_robotics import tesseract_scene_graph as scene_graph

GROUP = "arm"
RESOLUTION = 0.05  # rad between the poses that are checked where volumes are not swept
# The Python wrapper of this function adds a default argument that the compiled one refuses.
_optimise = trajopt._tesseract_motion_planners_trajopt_python.OptimizeProblem
_PLUGINS = """
contact_manager_plugins:
  search_libraries: [tesseract_collision_bullet_factories]
  discrete_plugins:
    default: BulletDiscreteBVHManager
    plugins: {BulletDiscreteBVHManager: {class: BulletDiscreteBVHManagerFactory}}
  continuous_plugins:
    default: BulletCastBVHManager
    plugins: {BulletCastBVHManager: {class: BulletCastBVHManagerFactory}}
"""


class Server:
    """Times building the problem and solving it. Building the scene is not timed, and the path gets no timing.

    A problem has a ``seed`` (N, D) of waypoints, and ``settings``: the ``margin`` in m that is added to its
    clearance, the weight of the ``attraction`` to the seed, and whether collision checks are ``swept``.
    """

    def __init__(self, setup: Message) -> None:
        common.setLogLevel(common.CONSOLE_BRIDGE_LOG_ERROR)
        self._base = setup["base"]
        self._checked = setup["checked"]
        self._obstacles: list[str] = []
        self._environment = environments.Environment()
        self._locator = common.GeneralResourceLocator()
        with tempfile.TemporaryDirectory() as folder:
            plugins = Path(folder) / "plugins.yaml"
            plugins.write_text(_PLUGINS)
            if not self._environment.init(_urdf(setup), _srdf(setup, plugins), self._locator):
                raise SystemExit("Tesseract could not load the robot")

    def __call__(self, problem: Message) -> Message:
        self._place(problem["obstacles"])
        began = time.process_time()
        result = _optimise(trajopt.ConstructProblem(self._describe(problem)))
        seconds = time.process_time() - began
        violation = np.max(result.cnt_viols, initial=0.0)
        if violation > problem["settings"]["margin"]:
            return {"seconds": seconds, "refusal": f"a constraint is violated by {violation:.3g}"}
        return {"seconds": seconds, "path": np.array(result.traj).tolist()}

    def _place(self, obstacles: list[Message]) -> None:
        for name in self._obstacles:
            self._environment.applyCommand(environments.RemoveLinkCommand(name))
        self._obstacles = [obstacle["name"] for obstacle in obstacles]
        for obstacle in obstacles:
            self._environment.applyCommand(_adding(obstacle, self._base))

    def _describe(self, problem: Message) -> trajopt.ProblemConstructionInfo:
        seed = np.array(problem["seed"])
        last = len(seed) - 1
        description = trajopt.ProblemConstructionInfo(self._environment)
        description.kin = self._environment.getJointGroup(GROUP)
        description.basic_info.n_steps = len(seed)
        description.basic_info.manip = GROUP
        description.basic_info.use_time = False
        description.basic_info.fixed_timesteps = np.array([0, last], dtype=np.int32)
        description.init_info.type = trajopt.InitInfo.GIVEN_TRAJ
        description.init_info.data = seed
        for step in range(1, last):
            term = _cost(
                trajopt.JointPosTermInfo(), seed[step], problem["settings"]["attraction"], step, step
            )
            description.cost_infos.append(term)
        for step, move in enumerate(np.diff(seed, axis=0)):
            description.cost_infos.append(_cost(trajopt.JointVelTermInfo(), move, 1.0, step, step + 1))
        description.cnt_infos.append(self._clearance(problem, last))
        return description

    def _clearance(self, problem: Message, last: int) -> trajopt.CollisionTermInfo:
        settings = problem["settings"]
        term = trajopt.CollisionTermInfo()
        term.name = "clearance"
        term.term_type = trajopt.TermType_TT_CNT
        term.first_step = 0
        term.last_step = last
        term.fixed_steps = np.array([0, last], dtype=np.int32)
        term.contact_test_type = collisions.ContactTestType_CLOSEST
        if settings["swept"]:
            term.evaluator_type = trajopt.CollisionEvaluatorType_CAST_CONTINUOUS
        else:
            term.evaluator_type = trajopt.CollisionEvaluatorType_DISCRETE_CONTINUOUS
            term.longest_valid_segment_length = RESOLUTION
        # The clearance is from obstacles. The arm need only stay off itself.
        margins = trajopt.SafetyMarginData(problem["clearance"] + settings["margin"], 1.0)
        for first, second in self._checked:
            margins.setPairSafetyMarginData(first, second, settings["margin"], 1.0)
        for _ in range(last + 1):
            term.info.append(margins)
        return term


def _cost(
    term: trajopt.TermInfo, target: np.ndarray, weight: float, first: int, last: int
) -> trajopt.TermInfo:
    """A weighted squared distance from ``target`` (D,)."""
    term.name = f"{type(term).__name__}_{first}"
    term.term_type = trajopt.TermType_TT_COST
    term.targets = target
    term.coeffs = np.full(len(target), float(weight))
    term.first_step = first
    term.last_step = last
    return term


def _urdf(setup: Message) -> str:
    """Tesseract wants to be told to take each mesh's convex hull."""
    attributes = 'xmlns:tesseract="http://ros.org/wiki/tesseract" tesseract:make_convex="true"'
    file = Path(setup["urdf"])
    text = file.read_text().replace("<robot ", f"<robot {attributes} ", 1)
    return text.replace('filename="', f'filename="{file.parent}/')


def _srdf(setup: Message, plugins: Path) -> str:
    joints = "".join(f'<joint name="{name}"/>' for name in setup["joints"])
    ignored = "".join(
        f'<disable_collisions link1="{first}" link2="{second}" reason="Never"/>'
        for first, second in setup["ignored"]
    )
    name = ElementTree.parse(setup["urdf"]).getroot().get("name")
    return (
        f'<robot name="{name}"><group name="{GROUP}">{joints}</group>{ignored}'
        f'<contact_managers_plugin_config filename="{plugins}"/></robot>'
    )


def _adding(obstacle: Message, base: str) -> environments.AddLinkCommand:
    collision = scene_graph.Collision()
    if obstacle["shape"] == "box":
        collision.geometry = geometry.Box(*obstacle["size"])
    elif obstacle["shape"] == "cylinder":
        collision.geometry = geometry.Cylinder(obstacle["radius"], obstacle["height"])
    else:
        collision.geometry = geometry.Sphere(obstacle["radius"])
    link = scene_graph.Link(obstacle["name"])
    link.collision.push_back(collision)
    joint = scene_graph.Joint(f"{obstacle['name']}_joint")
    joint.type = scene_graph.JointType_FIXED
    joint.parent_link_name = base
    joint.child_link_name = obstacle["name"]
    translation = common.Translation3d(*obstacle["position"])
    rotation = common.Quaterniond(*np.roll(obstacle["orientation"], 1).tolist())
    joint.parent_to_joint_origin_transform = common.Isometry3d.Identity() * translation * rotation
    return environments.AddLinkCommand(link, joint)


if __name__ == "__main__":
    serve(Server)
