import pytest

from cml_robot.errors import InputError
from tests.robot.building import box, build, link


def chain(prefix, parent, count, at="0 0 0.3", axis="0 1 0"):
    names = [parent, *(f"{prefix}{index + 1}" for index in range(count))]
    body = box("0.02 0.02 0.02")
    return "".join(link(name, above, at, body, axis) for above, name in zip(names, names[1:]))


ARM = chain("a", "base", 4)
TOOL = link("tool0", "a4", "0 0 0.35")


@pytest.mark.parametrize(
    ("extra", "tool"),
    [
        (chain("b", "a1", 1), "a4"),
        (chain("b", "a1", 2) + TOOL, "tool0"),
        (chain("counterweight", "a3", 1), "a4"),
        (link("rod", "a1", axis="0 1 0", mimic="a2") + link("rod2", "rod", axis="0 1 0", mimic="a3"), "a4"),
        (link("rod", "a3", axis="0 1 0", mimic="a2"), "a4"),
        (chain("camera", "a2", 2), "a4"),
        (chain("camera", "a4", 2) + TOOL, "tool0"),
        (link("camera_optical", "a4"), "a4"),
        (chain("b", "a4", 1) + TOOL, "tool0"),
        (chain("b", "a4", 1) + link("EndEffector", "a4") + link("cover", "a4"), "EndEffector"),
        (chain("jaw", "a4", 1), "a4"),
        (chain("b", "a4", 2) + chain("c", "a4", 2), "a4"),
        (link("stool", "base") + link("knee_link", "a3"), "a4"),
    ],
)
def test_the_arm_is_followed_past_whatever_branches_off(extra, tool):
    robot = build(ARM, extra)
    assert (robot.tool_link, robot.joint_names) == (tool, ("to_a1", "to_a2", "to_a3", "to_a4"))


@pytest.mark.parametrize(
    "extra",
    [
        chain("b", "base", 4),
        chain("b", "a1", 3) + TOOL,
        chain("b", "a3", 1, axis="0 0 1"),
        chain("b", "a4", 1) + link("tip", "a4", "0 0 0.35"),
    ],
)
def test_a_tree_that_can_be_read_two_ways_needs_a_tool(extra):
    with pytest.raises(InputError, match="to_b1.*set 'tool'"):
        build(ARM, extra)
    assert len(build(ARM, extra, tool="a4").joint_names) == 4
