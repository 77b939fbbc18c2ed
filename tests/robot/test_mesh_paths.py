"""Meshes are found where there is no doubt. Otherwise the advice works."""

import re

import pytest
import trimesh
import yaml

import cml_robot as cml
from tests.robot.building import link

CUBE = trimesh.creation.box((0.1, 0.1, 0.1)).export(file_type="stl")
ARM = ("package://arm/meshes/a.stl", "package://arm/meshes/b.stl")


def describe(root, names, files):
    """Write own/urdf/arm.urdf with two meshes, and the files. "folder=name" is a package.xml."""
    for file in files:
        folder, _, package = file.partition("=")
        path = root / folder / "package.xml" if package else root / file
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(f"<package><name>{package}</name></package>".encode() if package else CUBE)
    base, tip = (f'<collision><geometry><mesh filename="{name}"/></geometry></collision>' for name in names)
    moving = link("tip", "base", "0 0 1", tip, "0 0 1")
    urdf = root / "own/urdf/arm.urdf"
    urdf.parent.mkdir(parents=True, exist_ok=True)
    urdf.write_text(f'<robot name="r"><link name="base">{base}</link>{moving}</robot>')
    return urdf


def both(folder):
    return [f"{folder}/a.stl", f"{folder}/b.stl"]


@pytest.mark.parametrize(
    ("names", "files", "folder", "is_guess"),
    [
        (ARM, both("own/meshes"), "own/meshes", True),
        (ARM, [*both("own/meshes"), "own=arm"], "own/meshes", False),
        (ARM, [*both("own/meshes"), *both("beside/meshes"), "beside=arm"], "beside/meshes", False),
        (ARM, [*both("own/meshes"), *both("arm/meshes")], "arm/meshes", False),
        (both("package://hulls"), both("own/meshes/r1/hulls"), "own/meshes/r1/hulls", True),
        (both("package://big/models/own/meshes"), both("own/meshes"), "own/meshes", True),
    ],
)
def test_found(tmp_path, names, files, folder, is_guess):
    robot = cml.Robot.load(describe(tmp_path, names, files))
    assert re.findall('filename="(.*?)"', robot.urdf.read_text()) == both(tmp_path / folder)
    assert any("which has all its meshes" in note for note in robot.notes) == is_guess


@pytest.mark.parametrize(
    ("names", "files"),
    [
        (ARM, [*both("own/meshes"), "own=another_arm"]),
        (ARM, [*both("own/meshes"), *both("own/urdf/meshes")]),
        (ARM, [*both("own/meshes"), "arm/meshes/a.stl"]),
        (("../meshes/a.stl", "package://hand/meshes/a.stl"), both("own/meshes")),
        (("package://arm/meshes/a.stl", "package://hand/meshes/a.stl"), both("own/meshes")),
        (both("package://hulls"), [*both("own/r1/hulls"), *both("own/r2/hulls")]),
        (both("package://arm/r1/hulls"), both("own/r2/hulls")),
        (both("file:///gone/install/arm/meshes"), both("own/meshes")),
        (both("meshes"), both("own/meshes")),
    ],
)
def test_what_may_be_another_robots_is_only_offered(tmp_path, names, files):
    source = describe(tmp_path, names, files)
    with pytest.raises(cml.InputError, match="cannot find.*if they are this robot's") as refusal:
        cml.Robot.load(source)
    advised = yaml.safe_load(re.search("put '(.*?)'", str(refusal.value))[1])
    if "hand" in names[1] and "arm" in names[0]:  # each is asked for in turn
        advised["packages"]["hand"] = advised["packages"]["arm"]
    (tmp_path / "arm.yaml").write_text(yaml.safe_dump({"urdf": str(source), **advised}))
    assert len(cml.Robot.load(tmp_path / "arm.yaml").hulls) == 2


def test_two_copies_of_a_package_are_not_chosen_between(tmp_path):
    files = [*both("one/meshes"), "one=arm", *both("two/meshes"), "two=arm"]
    with pytest.raises(cml.InputError, match="both .*one and .*two are the package arm"):
        cml.Robot.load(describe(tmp_path, ARM, files))


def test_a_folder_with_only_some_of_the_meshes_is_not_guessed(tmp_path):
    with pytest.raises(cml.InputError, match="cannot find package://arm/meshes/a.stl"):
        cml.Robot.load(describe(tmp_path, ARM, ["own/meshes/a.stl"]))
