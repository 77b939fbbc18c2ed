"""What pip and colcon get from this checkout."""

import ast
import os
import shutil
import subprocess
import sys
from importlib.metadata import distributions
from pathlib import Path
from xml.etree import ElementTree

import pytest
from packaging.requirements import Requirement

CHECKOUT = Path(__file__).resolve().parents[1]
# The modules whose rosdep key is not their name, with or without "python3-". None: rosdep has no key.
ROSDEP_KEYS = {
    "backports": None,  # its zstd comes with rosbags
    "compression": None,  # in the standard library from Python 3.14 on
    "lzf": None,
    "mapbox_earcut": None,
    "moveit_msgs": None,  # optional; whoever runs MoveIt has it
    "pyarrow": None,  # an extra
    "pybullet": "python3-pybullet-pip",
    "pybullet_data": "python3-pybullet-pip",
    "rosbags": "python3-rosbags-pip",
    "threadpoolctl": "python3-sklearn",
    "torch": "python3-pytorch-pip",
    "trimesh": "python3-trimesh-pip",
    "urdf_parser_py": "urdfdom_py",
}


def run(*command, cwd, **environment):
    done = subprocess.run(command, cwd=cwd, env={**os.environ, **environment}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A wheel built from a copy of the checkout, installed alone in a folder. The copy is then removed."""
    work = tmp_path_factory.mktemp("packaging")
    litter = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "install", "log", "out")
    source = shutil.copytree(CHECKOUT, work / "source", ignore=litter)
    pip = (sys.executable, "-m", "pip")
    offline = ("--no-deps", "--no-index", "--no-build-isolation")
    run(*pip, "wheel", *offline, "--wheel-dir", work, source, cwd=work)
    run(*pip, "install", *offline, "--no-compile", "--target", work / "site", *work.glob("*.whl"), cwd=work)
    shutil.rmtree(source)
    return work / "site"


def files(folder):
    return {p.relative_to(folder) for p in folder.rglob("*") if p.is_file() and "__pycache__" not in p.parts}


def test_wheel_holds_all_code_and_data(installed):
    assert files(installed / "cml_robot") == files(CHECKOUT / "cml_robot")
    for folder in ("examples", "launch", "models", "sim"):
        assert files(installed / "share/cml_robot" / folder) == files(CHECKOUT / folder)
    assert (installed / "share/ament_index/resource_index/packages/cml_robot").is_file()


def test_installed_command_runs_and_uses_its_own_data(installed):
    place = {"cwd": installed.parent, "PYTHONPATH": str(installed)}
    code = "from cml_robot.util.assets import asset_path; print(asset_path('sim'))"
    assert Path(run(sys.executable, "-c", code, **place).strip()) == installed / "share/cml_robot/sim"
    version = ElementTree.parse(CHECKOUT / "package.xml").findtext("version")
    assert run(installed / "bin/cml-robot", "--version", **place).split()[-1] == version


def test_the_floor_pins_every_requirement_at_its_lower_bound(installed):
    lines = (CHECKOUT / "constraints-floor.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if "==" in line)
    (distribution,) = distributions(path=[str(installed)])
    above = set()
    for requirement in map(Requirement, distribution.requires):
        if requirement.marker is None:
            (bound,) = requirement.specifier
            pin = pins[requirement.name].removesuffix(".*")
            assert pin in bound, requirement
            if not f"{pin}.".startswith(f"{bound.version}."):
                above.add(requirement.name)
    assert above == {"PyYAML", "scikit-learn"}  # no wheels of their bounds exist for Python 3.10


def test_package_xml_names_everything_that_is_imported():
    imported = set()
    for path in [*CHECKOUT.glob("cml_robot/**/*.py"), *CHECKOUT.glob("launch/*.py")]:
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                imported.update(alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    keys = {key.text for key in ElementTree.parse(CHECKOUT / "package.xml").iter("exec_depend")}
    missing = {
        module
        for module in imported - {"cml_robot", *sys.stdlib_module_names}
        if not {ROSDEP_KEYS.get(module, module), f"python3-{module}"} & {None, *keys}
    }
    assert "numpy" in imported and not missing
