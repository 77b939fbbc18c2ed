"""Links with empty meshes, or with only visual geometry."""

import pytest

import cml_robot as cml
from cml_robot.collision.checker import CollisionChecker
from tests.robot.building import box, build, link

ARM = link("arm", "base", "0 0 0.2", box("0.1 0.1 0.1"), "0 0 1")
EMPTY = '<collision><geometry><mesh filename="empty.stl"/></geometry></collision>'


def drawn(collision):
    return collision.replace("collision", "visual")


def mass(value):
    inertia = " ".join(f'i{axes}="0"' for axes in ("xx", "yy", "zz", "xy", "xz", "yz"))
    return f'<inertial><mass value="{value}"/><inertia {inertia}/></inertial>'


@pytest.mark.parametrize("size", [0, 80, 84])
@pytest.mark.parametrize(
    ("name", "body", "axis", "is_frame"),
    [
        ("tool0", EMPTY, None, True),
        ("tip", EMPTY + drawn(EMPTY) + mass(0), None, True),
        ("tip", EMPTY, None, False),
        ("tool0", EMPTY + mass(0.05), None, False),
        ("tool0", EMPTY + drawn(box("0.1 0.1 0.1")), None, False),
        ("tool0", EMPTY + drawn(EMPTY.replace("empty", "lost")), None, False),
        ("tool0", EMPTY + box("0.1 0.1 0.1"), None, False),
        ("tool0", EMPTY, "0 1 0", False),
    ],
)
def test_an_empty_mesh_is_a_frame_only_if_nothing_says_otherwise(tmp_path, size, name, body, axis, is_frame):
    (tmp_path / "empty.stl").write_bytes(bytes(size))
    robot = build(ARM, link(name, "arm", "0 0 0.2", body, axis), folder=tmp_path)
    assert robot.missing_geometry == ([] if is_frame else [name])
    assert any("mere frame" in note for note in robot.notes) == is_frame


@pytest.mark.parametrize("body", [EMPTY, drawn(box("0.01 0.01 0.01"))])
def test_neither_a_placeholder_nor_a_marker_stands_in_for_a_links_body(tmp_path, body):
    (tmp_path / "empty.stl").write_bytes(bytes(84))
    wrist = link("wrist", "arm", "0 0 0.2", axis="0 1 0")
    assert "wrist" in build(ARM, wrist, link("tool0", "wrist", body=body), folder=tmp_path).missing_geometry


def test_visual_geometry_is_offered_and_then_gives_the_same_body():
    solid = box("0.1 0.2 0.3", "0 0 0.1")
    hand = link("hand", "arm", "0 0 0.2", drawn(solid), "0 1 0")
    with pytest.raises(cml.PlanningError, match="hand of cell.*collision_from_visual: true"):
        CollisionChecker(build(ARM, hand), cml.Scene())
    robot = build(ARM, hand, collision_from_visual=True)
    assert robot.fingerprint == build(ARM, link("hand", "arm", "0 0 0.2", solid, "0 1 0")).fingerprint
    assert "Visual geometry stands in for the collision geometry of hand." in robot.notes
    assert len(build(ARM, hand, collision_from_visual=True, links_without_geometry=("hand",)).hulls) == 1


@pytest.mark.parametrize("body", [box("1 1 1").replace("origin", "orign"), EMPTY])
def test_a_picture_that_becomes_the_body_is_read_as_strictly(tmp_path, body):
    with pytest.raises(cml.InputError, match="link hand"):
        build(ARM, link("hand", "arm", body=drawn(body)), folder=tmp_path, collision_from_visual=True)


def test_a_marker_is_checked_as_drawn():
    robot = build(ARM, link("tcp", "arm", "0 0 0.2", drawn(box("0.01 0.01 0.01"))))
    assert (len(robot.hulls), robot.missing_geometry) == (2, [])
    assert build(ARM, link("tcp", "arm", body=drawn(box("0.05 0.01 0.01")))).missing_geometry == ["tcp"]
