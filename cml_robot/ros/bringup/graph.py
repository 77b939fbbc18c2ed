"""The one description of which processes run, read by the launch files and by ``launcher``. Needs no ROS."""

from __future__ import annotations

import contextlib
import json
import os
import random
import socket
import sys
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cml_robot.errors import CmlError, InputError
from cml_robot.ros.bringup.setting_kinds import Count
from cml_robot.ros.bringup.setting_table import SETTINGS
from cml_robot.ros.bringup.settings import Settings
from cml_robot.ros.runtime import names
from cml_robot.ros.runtime.lifetime import LAUNCHER_VARIABLE
from cml_robot.util.assets import asset_path

DEMO_SKILLS = {"letter": "letter_a", "pick": "pick"}  # by scenario
DEMO_SCENARIO = "letter"
DEMO_ROUNDS = 4
DEMO_FOLDER = "out/demo"
DEMO_SEED = 0
SIMULATED_ROBOT = "panda"

# Unlike a controller, the simulator can be starved of CPU for a moment without harm.
_SIMULATED_STATE_TIMEOUT = 1.5  # s
_WATCHING_THE_ARM = ("executor", "adaptation")
_DOMAINS = range(30, 102)  # above the ids that people pick, and below Linux's ephemeral ports
# Each of these can take a node past the discovery range.
_ROUTES_OUT = (
    "ROS_STATIC_PEERS",
    "ROS_DISCOVERY_SERVER",
    "FASTDDS_ENVIRONMENT_FILE",
    "FASTDDS_DEFAULT_PROFILES_FILE",
    "FASTRTPS_DEFAULT_PROFILES_FILE",
    "CYCLONEDDS_URI",
)


@dataclass(frozen=True)
class NodeSpec:
    """One process: the module ``cml_robot.ros.nodes.<name>``, installed as the executable ``cml_<name>``."""

    name: str
    parameters: Mapping[str, str | bool | int | float] = field(default_factory=dict)
    log_level: str = "info"
    remappings: Mapping[str, str] = field(default_factory=dict)

    @property
    def ros_arguments(self) -> list[str]:
        """What follows ``--ros-args``. JSON is YAML that keeps a text such as ``1`` a text."""
        arguments = ["--log-level", self.log_level]
        for name, value in self.parameters.items():
            arguments += ["-p", f"{name}:={json.dumps(value, ensure_ascii=False)}"]
        for name, target in self.remappings.items():
            arguments += ["-r", f"{name}:={target}"]
        return arguments

    @property
    def command(self) -> list[str]:
        """Runs the node with this Python."""
        return [sys.executable, "-m", f"cml_robot.ros.nodes.{self.name}", "--ros-args", *self.ros_arguments]


@dataclass(frozen=True)
class Graph:
    """Nodes, in the order in which to stop them, and their whole environment. When one ends, all do."""

    nodes: tuple[NodeSpec, ...]
    environment: Mapping[str, str]


def simulated_graph(settings: Settings | None = None, headless: bool = False) -> Graph:
    """The chosen nodes and the simulator, on loopback, in the caller's domain and store."""
    settings = settings or Settings()
    if name := driver_only(settings):
        raise InputError(f"{name} needs a real arm's driver, not the simulator")
    return Graph(_simulated_nodes(settings, headless, "info"), loopback_environment())


def driver_only(settings: Settings) -> str:
    """The first setting that means nothing with the simulator; empty if there is none."""
    from cml_robot.ros.runtime.robot_description import overlay_of

    for name in settings.given:
        if SETTINGS[name].needs_driver:
            return name
    lacks_urdf = settings.robot and overlay_of(settings.robot) is not None
    return "robot" if lacks_urdf else ""


def real_graph(settings: Settings) -> Graph:
    """The chosen nodes for a real controller: no simulator, and the caller's network, domain and store."""
    for name in settings.given:
        if SETTINGS[name].needs_simulator:
            raise InputError(f"{name} is a setting of the simulator, which does not run with a real arm")
    remappings = {
        "__ns": settings.namespace,
        names.JOINT_STATES: settings.joint_states,
        "robot_description": settings.robot_description,
    }
    nodes = []
    for name in settings.nodes:
        parameters = settings.parameters_of(name) | {"robot": settings.robot}
        if name in _WATCHING_THE_ARM:
            parameters["simulated"] = False
        nodes.append(NodeSpec(name, parameters, "info", remappings))
    return Graph(tuple(nodes), _node_environment())


@contextlib.contextmanager
def demo_graph(
    headless: bool = False,
    out: str = DEMO_FOLDER,
    rounds: int = DEMO_ROUNDS,
    scenario: str = DEMO_SCENARIO,
    seed: int = DEMO_SEED,
) -> Iterator[Graph]:
    """The director in the viewer's place, in a domain and a store of their own that last as long as the context."""
    if rounds < 1:
        raise InputError(f"the demo needs at least one round, not {rounds}")
    if scenario not in DEMO_SKILLS:
        raise InputError(f"the demo's scenario is {' or '.join(DEMO_SKILLS)}, not {scenario!r:.60}")
    skill = DEMO_SKILLS[scenario]
    prior = asset_path("models") / f"{skill}.prior"
    settings = Settings(
        {
            "nodes": ("executor", "adaptation", "fitter", "learner"),
            "replan": scenario == "pick",
            "skill": skill,
            "initial_prior": str(prior) if prior.is_file() else "",
        }
    )
    parameters: dict[str, Any] = {
        "out": str(Path(out).expanduser().absolute()),
        "rounds": rounds,
        "scenario": scenario,
        "seed": Count(at_least=0).read("seed", seed),
    }
    director = NodeSpec("demo", parameters, "error")
    with private_domain() as domain, tempfile.TemporaryDirectory(prefix="cml_demo_") as home:
        own = {"ROS_DOMAIN_ID": str(domain), "CML_ROBOT_HOME": home, "ROS_LOG_DIR": home}
        nodes = _simulated_nodes(settings, headless, "error")
        yield Graph((director, *nodes), loopback_environment() | own)


def loopback_environment() -> dict[str, str]:
    """The caller's environment, for nodes that must not reach another machine."""
    environment = {name: value for name, value in _node_environment().items() if name not in _ROUTES_OUT}
    return environment | {
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST",
        "ROS_LOCALHOST_ONLY": "1",  # Humble's spelling
    }


def _node_environment() -> dict[str, str]:
    # One thread each: the problems are small, and several processes share the cores.
    own = {"PYTHONUNBUFFERED": "1", LAUNCHER_VARIABLE: str(os.getpid())}
    return {"OMP_NUM_THREADS": "1", **os.environ, **own}


@contextlib.contextmanager
def private_domain() -> Iterator[int]:
    """Reserve a domain id that is not the caller's and that no process on this machine is using."""
    callers = os.environ.get("ROS_DOMAIN_ID", "").strip()
    for domain in random.SystemRandom().sample(_DOMAINS, len(_DOMAINS)):
        # DDS gives a domain 250 UDP ports. Its nodes take them from the first on; we hold the last.
        first = 7400 + 250 * domain
        with socket.socket(type=socket.SOCK_DGRAM) as reservation:
            if str(domain) == callers or not _bind(reservation, first + 249):
                continue
            if all(map(_is_free, range(first, first + 50))):
                yield domain
                return
    raise CmlError(f"every ROS domain id from {_DOMAINS[0]} to {_DOMAINS[-1]} is in use on this machine")


def _is_free(port: int) -> bool:
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        return _bind(probe, port)


def _bind(endpoint: socket.socket, port: int) -> bool:
    try:
        endpoint.bind(("127.0.0.1", port))
    except OSError:
        return False
    return True


def _simulated_nodes(settings: Settings, headless: bool, log_level: str) -> tuple[NodeSpec, ...]:
    nodes = []
    for name in (*settings.nodes, "simulator"):
        parameters = settings.parameters_of(name) | {"robot": settings.robot or SIMULATED_ROBOT}
        if name in _WATCHING_THE_ARM:
            parameters["simulated"] = True
            parameters.setdefault("state_timeout", _SIMULATED_STATE_TIMEOUT)
        if name == "simulator":
            wants_window = parameters.get("gui", bool(os.environ.get("DISPLAY")))
            parameters["gui"] = wants_window and not headless
            if not parameters.get("gripper_controller"):  # its fingers always have a controller
                parameters.pop("gripper_controller", None)
        nodes.append(NodeSpec(name, parameters, log_level))
    return tuple(nodes)
