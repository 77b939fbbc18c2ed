"""The examples in the README and the guides work, their links resolve, and they use only public names."""

import glob
import json
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import click
import numpy as np
import pytest
import trimesh
import yaml
from click.testing import CliRunner
from rosbags import rosbag1
from rosbags.typesys import Stores, get_typestore
from scipy.spatial.transform import Rotation

import cml_robot as cml
from cml_robot.cli.main import main
from cml_robot.ros.bringup.settings import read_settings
from cml_robot.scene.frames import Frames
from tests.demos.recordings import write_lerobot, write_small_arm, write_so101_dataset

CHECKOUT = Path(__file__).resolve().parents[1]
PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").rglob("*.md"))]
GUIDES = [page for page in PAGES if "method" not in page.relative_to(CHECKOUT).parts]
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
NEED_ROS = ("demo", "up", "doctor", "record", "run")  # only parsed here; tests/ros runs them


def read(page):
    return page.read_text(encoding="utf-8")


def prose(page):
    return FENCE.sub("", read(page))


def examples(language, holding=""):
    """The tutorials' own files are made by a recording, so tests/ros follows those."""
    found = [
        pytest.param(block[2], id=f"{page.name}:{read(page).count(chr(10), 0, block.start()) + 1}")
        for page in PAGES
        if page.parent.name != "tutorials"
        for block in FENCE.finditer(read(page))
        if block[1] == language and re.search(holding, block[2], re.MULTILINE)
    ]
    assert found
    return pytest.mark.parametrize("example", found)


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def write_bag(path, take):
    store, kind = get_typestore(Stores.ROS1_NOETIC), "sensor_msgs/msg/JointState"
    with rosbag1.Writer(path) as bag:
        topic = bag.add_connection("/joint_states", kind, typestore=store)
        for time, positions in zip(np.round(1e9 * (1 + take.times)).astype(int).tolist(), take.positions):
            stamp = store.types["builtin_interfaces/msg/Time"](*divmod(time, 10**9))
            header = store.types["std_msgs/msg/Header"](0, stamp, "")
            message = store.types[kind](header, list(take.joint_names), positions, np.zeros(0), np.zeros(0))
            bag.write(topic, time, store.serialize_ros1(message, kind))


def write_six_joint_arm(folder):
    names = ["base", *(f"link{number}" for number in range(1, 6)), "tool0"]
    ball = '<collision><geometry><sphere radius="0.03"/></geometry></collision>'
    links = "".join(f'<link name="{name}">{ball}</link>' for name in names)
    joints = "".join(
        f'<joint name="to_{child}" type="revolute"><parent link="{parent}"/><child link="{child}"/>'
        '<origin xyz="0 0 0.2"/><axis xyz="0 1 0"/><limit lower="-2" upper="2" velocity="2" effort="9"/></joint>'
        for parent, child in zip(names, names[1:])
    )
    (folder / "ur_description/urdf").mkdir(parents=True)
    (folder / "ur_description/urdf/ur5e.urdf").write_text(f'<robot name="arm">{links}{joints}</robot>')
    (folder / "ur_description/urdf/ur.urdf.xacro").write_text(
        f'<robot name="$(arg ur_type)">{links}{joints}</robot>'
    )
    (folder / "config").mkdir()
    limits = {"to_link1": {"has_acceleration_limits": True, "max_acceleration": 3.0}}
    (folder / "config/joint_limits.yaml").write_text(yaml.safe_dump({"joint_limits": limits}))


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory, panda):
    """A folder with every file that an example names. The motions are the shipped, generated letters."""
    folder = tmp_path_factory.mktemp("docs")
    shutil.copytree(CHECKOUT / "sim", folder / "sim")
    for name in ("takes", "cup1", "cup2"):
        shutil.copytree(folder / "sim/tasks/letter", folder / name)
    (folder / "cup2/1.csv").unlink()  # the same takes would count as one task
    (take,) = cml.read_demonstrations(folder / "takes/1.csv", panda)
    write_bag(folder / "demo.bag", take)
    poses = panda.tool_pose(take.positions)
    wxyz = np.roll(Rotation.from_matrix(poses[:, :3, :3]).as_quat(), 1, axis=1)
    np.save(folder / "pouring.npy", np.c_[100 * poses[:, :3, 3], wxyz])
    trimesh.creation.box((100, 100, 50)).export(folder / "bin.stl")
    trimesh.PointCloud(trimesh.creation.icosphere(3, 0.025).vertices).export(folder / "scan.ply")
    board = {
        "id": "board",
        "primitives": [{"type": "box", "dimensions": [0.2, 0.6, 0.02]}],
        "primitive_poses": [{"position": [0.7, 0, 1.1]}],
    }
    (folder / "shelf.yaml").write_text(yaml.safe_dump({"world": {"collision_objects": [board]}}))
    write_lerobot(folder / "dataset", [take.positions] * 21, list(panda.joint_names), fps=50)
    write_small_arm(folder / "so101_new_calib.urdf")
    write_so101_dataset(folder / "record-test")
    write_six_joint_arm(folder)
    return folder


@pytest.fixture
def folder(stand_ins, monkeypatch):
    monkeypatch.chdir(stand_ins)
    return stand_ins


def run(*arguments):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def words(line):
    """The arguments that a shell would give `cml-robot`."""
    typed = [word for word in shlex.split(line, comments=True)[1:] if word != "&"]
    return [name for word in typed for name in (sorted(glob.glob(word)) if "*" in word else [word])]


def check_joint_ceiling(ceiling, plan, robot, reference):
    """It binds, it refuses the motion that is planned without it, and its Jacobian is right."""
    highest = plan.trajectory.positions[:, ceiling.joint].max()
    assert ceiling.highest - 0.01 < highest <= ceiling.highest
    with pytest.raises(cml.PlanningError, match="rises above"):
        ceiling.verify(cml.plan(cml.Task(robot, reference)).trajectory)
    x, step = np.random.default_rng(0).normal(size=(2, 12 * len(robot.joint_names)))
    np.testing.assert_allclose(
        ceiling(x + step).values - ceiling(x).values, ceiling(x).jacobian @ step, atol=1e-12
    )


@examples("python", holding=r"\A(?![\s\S]*cml\.Client)")  # tests/ros runs the client's
def test_python_examples_run(example, folder):
    names = {}
    exec(compile(example, "the example", "exec"), names)
    if "violation" in names:  # the games, on a problem of one's own
        assert abs(names["violation"]) < 0.03
    elif "ceiling" in names:  # a constraint of one's own
        check_joint_ceiling(names["ceiling"], names["plan"], names["robot"], names["reference"])
    else:
        assert any(isinstance(value, (cml.Plan, cml.Robot)) for value in names.values())


@examples("yaml")
def test_yaml_examples_load_and_plan(example, folder):
    content = yaml.safe_load(example)
    if "urdf" in content:
        (folder / "profile.yaml").write_text(example)
        assert cml.Robot.load("profile.yaml").tool_link == content["tool"]
    elif "frames" in content:
        frames, given = Frames(["base"]), yaml.safe_load(content["frames"])
        for name, frame in given.items():
            frames.add(
                frame.get("parent", "base"), name, frame["position"], frame.get("orientation", [0, 0, 0, 1])
            )
        assert all(np.any(frames.to_base(name, [0, 0, 0], [0, 0, 0, 1])[0]) for name in given)
    else:
        if "skill" in content:
            pick = ("sim/tasks/pick/1.csv", "--objects", "sim/tasks/pick/objects.yaml")
            run("teach", content["skill"], *(pick if "objects" in content else ["takes/1.csv"]))
            run("learn", content["skill"])
        # A scene is a task file that lacks these.
        rest = "" if "robot" in content else "robot: panda\ndemonstrations: [takes/1.csv]\n"
        (folder / "task.yaml").write_text(rest + example)
        assert "Certified" in run("plan", "task.yaml", "--out", "out")


@examples("sh", holding="^ *cml-robot ")
def test_commands_run(example, folder):
    for line in re.findall(r"^ *cml-robot .*", example, re.MULTILINE):
        if (arguments := words(line))[0] not in NEED_ROS:
            assert run(*arguments)


@each(PAGES)
def test_commands_for_ros_parse(page):
    for line in re.findall(
        rf"^ *cml-robot (?:{'|'.join(NEED_ROS)})\b(?! \[OPTIONS).*", read(page), re.MULTILINE
    ):
        name, *arguments = words(line)
        given = main.commands[name].make_context(name, arguments).params
        if given.get("settings"):
            assert read_settings(given["settings"], {}).controller


@each(PAGES)
def test_commands_in_prose_exist_with_their_options(page):
    for name, rest in re.findall(r"`cml-robot ([a-z][a-z-]*)([^`]*)`", prose(page)):
        parameters = main.commands[name].get_params(click.Context(main))
        assert set(re.findall(r"--[\w-]+", rest)) <= {"--help", *(o for p in parameters for o in p.opts)}


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each(PAGES)
def test_relative_links_resolve(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose(page))):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken


@each([CHECKOUT / "docs/method/architecture.md", CHECKOUT / "docs/method/method.md"])
def test_modules_that_are_named_exist(page):
    modules = [
        path.as_posix() for path in [*CHECKOUT.glob("cml_robot/**/*.py"), *CHECKOUT.glob("tests/**/*.py")]
    ]
    named = re.findall(r"`([\w/]+\.py)`", prose(page))
    assert named
    assert not [name for name in named if not any(module.endswith(f"/{name}") for module in modules)]


def test_the_site_builds_with_every_page_and_no_broken_link(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--site-dir", tmp_path]
    built = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr
    assert "Your first job" in read(tmp_path / "tutorials/first-job.html")


@each(GUIDES)
def test_guides_use_only_public_names(page):
    used = re.findall(r"(?<![\w/])(?:cml|cml_robot)\.([A-Za-z]\w*)", read(page))
    assert set(used) <= set(cml.__all__)


@pytest.fixture(scope="module")
def reference():
    return runpy.run_path(str(CHECKOUT / "docs/tools/reference.py"))


def test_the_generated_pages_are_up_to_date(reference):
    for path, text in reference["pages"]().items():
        assert read(path) == text, "run `make docs`"


def test_the_python_page_lists_the_public_interface_and_all_that_was_released(reference, panda):
    listed = {
        name: members.split() for names in reference["PUBLIC"].values() for name, members in names.items()
    }
    assert sorted(listed) == sorted(cml.__all__)
    for name, members in listed.items():
        public = {"Robot": panda, "PlanningError": cml.PlanningError("")}.get(name, getattr(cml, name))
        assert set(members) <= {*dir(public), *getattr(public, "__dataclass_fields__", ())}
    released = json.loads(read(CHECKOUT / "tests/fixtures/released/surface.json"))["python"]
    assert set(released) <= {*listed, *(f"{name}.{member}" for name in listed for member in listed[name])}
