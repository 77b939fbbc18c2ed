"""A URDF is read as it was meant, or refused by name."""

import re

import numpy as np
import pytest

from cml_robot.errors import InputError

BALL = '<sphere radius="0.03"/>'
PALM = '<link name="palm">'
LIFT = '<axis xyz="0 0.8 0.6"/>'
ROBOT = '<robot name="mixed">'
SOLID = f"<geometry>{BALL}</geometry>"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (PALM, f"{PALM}<colision>{SOLID}</colision>", "link palm.*<colision>.*did you mean <collision>"),
        (PALM, f"{PALM}<body_part>{SOLID}</body_part>", "link palm.*<body_part>"),
        (PALM, f"{PALM}<visual>{SOLID}<collision>{SOLID}</collision></visual>", "inside <visual>"),
        (PALM, f'{PALM}<origin xyz="0 0 1"/>', "link palm.*<origin>"),
        (SOLID, f'{SOLID}<geometry><box size="1 1 1"/></geometry>', "more than one <geometry>"),
        (SOLID, f"{SOLID}<pose>0 0 1 0 0 0</pose>", "<pose>"),
        (SOLID, f'origin xyz="0 0 1"/>{SOLID}', "holds the text"),
        (BALL, f'{BALL}<box size="1 1 1"/>', "<sphere> and <box>"),
        (BALL, '<drake:capsule radius="1" length="1"/>', "<drake:capsule>.*did you mean <capsule>"),
        (BALL, '<sphere radius="0.03" scale="2 2 2"/>', "'scale'"),
        (BALL, '<sphere radius="0,03"/>', "comma"),
        (BALL, '<sphere radius="0_03"/>', "one number"),
        (BALL, '<sphere radius="${r}"/>', "xacro"),
        (BALL, '<box size="1 -1 1"/>', "negative"),
        (BALL, '<box size="1 1"/>', "3 numbers"),
        (BALL, '<mesh filename="a.stl" scale="1 0 1"/>', "has a zero"),
        (LIFT, f'{LIFT}<axis xyz="1 0 0"/>', "joint lift.*more than one <axis>"),
        (LIFT, f'{LIFT}<parent link="base"/>', "more than one <parent>"),
        (LIFT, "<axis>0 0.8 0.6</axis>", "holds the text"),
        (LIFT, f'{LIFT}<follows joint="turn" multiplier="2"/>', "<follows>"),
        ('lower="-2"', 'min="-2"', "'min'"),
        ('lower="-2"', 'lower_limit="-2"', "'lower_limit'.*did you mean 'lower'"),
        ('xyz="0.22 0 0"', 'urdf:xyz="0.22 0 0"', "'urdf:xyz'"),
        (LIFT, f'{LIFT}<shift x="0.1"/>', "<shift>"),
        ('velocity="2"', 'velocity="nan"', "not finite"),
        ('multiplier="-0.5"', 'factor="-0.5"', "joint level.*'factor'"),
        (ROBOT, f'{ROBOT}<link name="rod"/>', "2 links are named rod"),
        ('name="slide"', 'name="lift"', "2 joints are named lift"),
        (ROBOT, f'{ROBOT}<xacro:post name="a"/>', "xacro"),
        (ROBOT, '<robot name="m" xmlns:x="http://ros.org/wiki/xacro"><x:post/>', "xacro"),
        (ROBOT, f'{ROBOT}<include filename="post.urdf"/>', "<include>"),
        (ROBOT, f'<!DOCTYPE robot [<!ENTITY post SYSTEM "post.xml">]>{ROBOT}&post;', "&post;"),
        (ROBOT, ROBOT + "<a>" * 200, "nested"),
    ],
)
def test_a_slip_is_named(mixed, old, new, message):
    with pytest.raises(InputError, match=f"mixed.urdf.*{message}"):
        mixed((old, new))


TAGS = "link collision geometry box cylinder sphere origin joint parent child axis limit mimic"
ATTRIBUTES = "xyz rpy size radius length type lower upper velocity multiplier offset"


@pytest.mark.parametrize("name", [*TAGS.split(), *ATTRIBUTES.split()])
def test_every_name_that_matters_is_refused_when_mistyped(mixed, name):
    text = mixed().profile.urdf.decode()
    at = np.random.default_rng(0).integers(len(name) - 1)
    swapped = name[:at] + name[at + 1] + name[at] + name[at + 2 :]
    for typed in {name.title(), name.upper(), name + "s", name[:at] + name[at + 1 :], swapped} - {name}:
        pattern = rf"(?<=<){name}\b|(?<=</){name}\b" if name in TAGS.split() else rf"\b{name}(?==)"
        with pytest.raises(InputError, match=f"[<']{typed}[>']"):
            mixed((text, re.sub(pattern, typed, text)))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("<?xml", "\n<?xml"),
        (ROBOT, '<robot name="mixed" xmlns="http://www.ros.org" xmlns:xacro="http://ros.org/wiki/xacro">'),
        (ROBOT, f'{ROBOT}<gazebo><sensor:camera/><collision/></gazebo><material name="red"/><vendor a="1"/>'),
        (ROBOT, f'{ROBOT}<ros2_control><joint name="lift"/></ros2_control><transmission/>'),
        (PALM, f'{PALM}<contact><lateral_friction value="1"/></contact><paint code="7"/>'),
        (PALM, f"{PALM}<visual><geometry><capsule/></geometry></visual>"),
        (SOLID, f'{SOLID}<drake:proximity_properties/><material name="red"/>'),
        (LIFT, f'{LIFT}{LIFT}<dynamics damping="1" K="7"/><joint_properties friction="1"/>'),
        ('lower="-2"', 'lower=" -2. " drake:acceleration="3" current="2"'),
        ('<child link="tcp"/>', '<child link="tcp"/><axis xyz="0 0 0"/><limit/>'),
        ('xyz="0.22 0 0"', 'xyz=" 2.2E-1\t0\n +0 "'),
    ],
)
def test_what_cannot_alter_the_model_passes_quietly(mixed, old, new):
    clean = mixed()
    robot = mixed((old, new))
    assert (robot.fingerprint, robot.notes) == (clean.fingerprint, clean.notes)


@pytest.mark.parametrize(
    ("old", "new", "note"),
    [
        ('rpy="0.3 0 0"', 'rpy="90 0 0"', "looks like degrees: level"),
        ('lower="-2" upper="2"', 'lower="-120" upper="120"', "looks like degrees: lift"),
        ('lower="0" upper="0.4" ', "", "at zero: slide"),
        ('"lift" type="revolute"', '"lift" type="continuous"', "without end.*: lift"),
    ],
)
def test_what_is_legal_but_questionable_gets_a_note(mixed, old, new, note):
    assert re.search(note, " ".join(mixed((old, new)).notes))
