import numpy as np
import pytest

from cml_robot.collision.checker import CollisionChecker
from cml_robot.errors import PlanningError
from cml_robot.scene.scene import Scene
from tests.robot.building import box, build, link

HOUSING = box("0.1 0.1 0.1")
BEAM = box("0.4 0.04 0.04", "0.2 0 0")
POST = box("0.04 0.04 0.6", "0 0.2 0")
Z = "0 0 1"


def checked(robot):
    return {frozenset(robot.link_names[robot.hulls[hull].link] for hull in pair) for pair in robot.self_pairs}


@pytest.mark.parametrize(
    ("links", "base"),
    [
        ([link("post", "base", body=POST), link("arm", "base", body=BEAM, axis=Z)], HOUSING),
        ([link("post", "base", body=POST), link("arm", "base", body=BEAM, axis=Z)], ""),
        (
            [link("post", "base", body=POST), link("mount", "post"), link("arm", "mount", body=BEAM, axis=Z)],
            "",
        ),
        (
            [
                link("post", "base", body=POST),
                link("hub", "base", body=HOUSING, axis=Z),
                link("arm", "hub", body=BEAM),
            ],
            "",
        ),
        ([link("post", "base", body=POST + HOUSING), link("arm", "base", body=BEAM, axis=Z)], HOUSING),
    ],
)
def test_a_post_is_checked_against_the_first_link(links, base):
    checker = CollisionChecker(build(*links, base=base), Scene())
    checker.require_clear(np.zeros(1), "at zero")
    with pytest.raises(PlanningError, match="post collides with arm|arm collides with post"):
        checker.require_clear(np.array([np.pi / 2]), "at the post")


def test_bodies_are_neighbours_across_empty_frames_only_if_both_reach_the_joints():
    def wrist(offset):
        beam = box("0.4 0.04 0.04", "0.21 0 0")
        return build(
            link("cross", "base", "0.06 0 0", axis=Z),
            link("arm", "cross", offset, beam, "0 1 0"),
            base=HOUSING,
        )

    assert checked(wrist("0 0 0")) == set()
    assert checked(wrist("0.1 0 0")) == {frozenset(("base", "arm"))}


@pytest.mark.parametrize(("upper", "exempt"), [(0.92, True), (0.94, False)])
def test_a_pair_that_is_ever_apart_stays_checked(upper, exempt):
    # The beam leaves the wall at 0.93 rad, in the last hundredth of the wider range.
    wall = link("wall", "base", body=box("0.2 1 0.1", "0.355 0 0"))
    robot = build(wall, link("arm", "base", body=BEAM, axis=Z, span=(-0.5, upper)), base=HOUSING)
    assert (frozenset(("wall", "arm")) not in checked(robot)) == exempt
    note = next(note for note in robot.notes if "wall and arm" in note)
    assert ("are not checked" if exempt else "ignore_self_collisions") in note


def test_the_pandas_hand_is_checked_against_link_6(panda):
    assert frozenset(("panda_link6", "panda_hand")) in checked(panda)
    assert frozenset(("panda_link6", "panda_link7")) not in checked(panda)
