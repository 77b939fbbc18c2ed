"""Reading position-based velocity limits."""

import numpy as np
import pytest

from cml_robot.errors import InputError
from cml_robot.geometry.shapes import Sphere
from cml_robot.robot.inverse_kinematics import inverse_kinematics
from tests.robot import fr3
from tests.robot.building import box, build, link

TAG = "position_based_velocity_limits"
FIGURES = {"velocity_offset": 0.2, "deceleration_limit": 2.0}
ELEMENT = f'<{TAG} velocity_offset="0.2" deceleration_limit="2"/>'


def with_element(joint, element=ELEMENT):
    return joint.replace("</joint>", f"{element}</joint>")


def arm(element="", given=None, kind="revolute"):
    joint = link("arm", "base", body=box("0.1 0.1 0.1"), axis="0 0 1").replace("revolute", kind)
    return build(with_element(joint, element), joint_limits={} if given is None else {"to_arm": {TAG: given}})


def allowed(robot, positions, direction):
    """The speeds (N, D) that all limits together allow in one direction at positions (N, D)."""
    envelope = robot.limits.envelope
    speeds = np.tile(robot.limits.velocity, (len(positions), 1))
    by_limit = envelope.allowed(envelope.distances(np.array(positions)))
    for row in np.flatnonzero(envelope.direction == direction):
        speeds[:, envelope.joint[row]] = np.minimum(speeds[:, envelope.joint[row]], by_limit[:, row])
    return speeds


@pytest.mark.parametrize(("overlay", "elements"), [(True, False), (False, True), (True, True)])
def test_the_shipped_profile_and_the_urdf_both_give_libfranka_s_limits(overlay, elements):
    robot = fr3.build_fr3(overlay, elements)
    positions = np.linspace(fr3.LOWER_END - 0.01, fr3.UPPER_END + 0.01, 5000)
    assert allowed(robot, positions, 1) == pytest.approx(fr3.allowed_speeds(fr3.UPPER_END - positions))
    assert allowed(robot, positions, -1) == pytest.approx(fr3.allowed_speeds(positions - fr3.LOWER_END))


def test_both_sources_hold_unless_the_profile_s_is_a_fallback():
    tighter = {**FIGURES, "upper": 2.0}
    near_both = [[1.9], [-2.9]]
    assert allowed(arm(ELEMENT, tighter), near_both, 1)[0] == pytest.approx(0.4**0.5 - 0.201)
    looser = {**FIGURES, "lower": -9.0}
    assert allowed(arm(ELEMENT, looser), near_both, -1)[1] == pytest.approx(0.4**0.5 - 0.201)
    fallback = {**tighter, "fallback": True}
    assert arm(ELEMENT, fallback).fingerprint == arm(ELEMENT).fingerprint
    assert arm("", fallback).fingerprint == arm("", tighter).fingerprint


def test_the_fingerprint_covers_each_figure():
    changes = [{}, {"velocity_offset": 0.3}, {"deceleration_limit": 3}, {"lower": -2}, {"upper": 2}]
    robots = [arm(), *(arm("", {**FIGURES, **change}) for change in changes)]
    assert len({robot.fingerprint for robot in robots}) == len(robots)
    assert robots[0].limits.envelope is None


def test_a_held_object_keeps_the_limits():
    laden = arm(ELEMENT).holding(Sphere((0.5, 0, 0), 0.01, name="ball"))
    assert allowed(laden, [[2.9]], 1) == pytest.approx(0.4**0.5 - 0.201)


def test_the_limits_of_a_mimic_hold_for_the_joint_that_drives_it():
    follower = link("hand", "arm", "1 0 0", box("0.1 0.1 0.1"), axis="0 0 1", span=(-1, 2), mimic="arm")
    follower = follower.replace('multiplier="-1"', 'multiplier="-2" offset="0.5"')
    robot = build(link("arm", "base", body=box("0.1 0.1 0.1"), axis="0 0 1"), with_element(follower))
    # At 0.7 the mimic stands at -0.9, and at -0.7 at 1.9.
    assert 2 * allowed(robot, [[0.7]], 1) == pytest.approx(0.4**0.5 - 0.201)
    assert 2 * allowed(robot, [[-0.7]], -1) == pytest.approx(0.4**0.5 - 0.201)


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        (' velocity_offset="0.2"', "", "lacks its 'velocity_offset'"),
        ('"2"', '"fast"', "must be one number"),
        ('"2"', '"nan"', "not finite"),
        ('"2"', '"0"', "deceleration_limit must be above zero"),
        ('"0.2"', '"-0.2"', "velocity_offset must be zero or more"),
        ('"0.2"', '"1e200"', "nowhere from -3 to 3"),
        ("deceleration_limit", "deceleration", "did you mean 'deceleration_limit'"),
        ("velocity_limits", "velocity_limit", f"did you mean <{TAG}>"),
        (TAG, "speed_limits", "would be ignored"),
        ("/>", "/>" + ELEMENT.replace("0.2", "0.3"), "more than one"),
    ],
)
def test_a_malformed_element_is_refused_by_its_joint(old, new, reason):
    with pytest.raises(InputError, match=f"joint to_arm.*{reason}"):
        arm(ELEMENT.replace(old, new))


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        (0.3, "expected keys"),
        ({"velocity_offset": 0.2}, "'deceleration_limit' is missing"),
        ({**FIGURES, "uper": 1}, "unknown key 'uper'"),
        ({**FIGURES, "upper": -4}, "must be below"),
        ({**FIGURES, "lower": "low"}, "lower must be a number"),
        ({**FIGURES, "fallback": "no"}, "true or false"),
    ],
)
def test_a_malformed_profile_is_refused_by_its_joint(given, reason):
    with pytest.raises(InputError, match=f"to_arm: {TAG}.*{reason}"):
        arm("", given)


def test_a_continuous_joint_cannot_have_them():
    with pytest.raises(InputError, match="to_arm.*continuous"):
        arm(ELEMENT, kind="continuous")


def test_inverse_kinematics_keeps_out_of_dead_zones():
    robot = fr3.build_fr3(elements=True)
    seeds = np.where(np.eye(7), fr3.UPPER_END, robot.home)
    poses = robot.tool_pose(seeds)
    postures, _ = inverse_kinematics(robot, poses[:, :3, 3], None, seeds)
    assert (fr3.allowed_speeds(fr3.UPPER_END - postures) > 0).all()
