from dataclasses import replace

import numpy as np
import pytest
import yaml

import cml_robot as cml
from cml_robot.safety.stages import certify_stages
from cml_robot.util.assets import asset_path

PICK = asset_path("sim/tasks/pick.yaml")


@pytest.fixture(scope="module")
def hesitant(panda):
    """The shipped pick, whose generated take is given a pause of 6 s on the way to the block."""
    (take,) = cml.read_demonstrations(PICK.parent / "pick/1.csv", panda)
    row = np.searchsorted(take.times, take.gripper[0].at / 2)
    pause = np.linspace(0, 6, 61)[1:]
    times = np.r_[take.times[: row + 1], take.times[row] + pause, take.times[row + 1 :] + 6]
    positions = np.insert(take.positions, [row] * len(pause), take.positions[row], axis=0)
    events = [(at + 6, closes) for at, closes in take.gripper]
    job = cml.read_task(PICK)
    paused = cml.Demonstration(take.joint_names, times, positions, gripper=events)
    return replace(job, reference=cml.fit_reference([paused], panda), taught_objects=job.reference.objects)


def moving_seconds(plan):
    return plan.trajectory.duration - len(plan.gripper) - plan.approach_seconds


def test_each_pace_of_a_job_is_certified_on_the_same_path(hesitant):
    shown, steady, fastest = (
        cml.plan(replace(hesitant, pace=pace)) for pace in ("shown", "steady", "fastest")
    )
    assert shown.trajectory.fingerprint == cml.plan(hesitant).trajectory.fingerprint
    assert moving_seconds(steady) < moving_seconds(shown) - 5
    assert moving_seconds(fastest) < moving_seconds(steady) / 2
    for plan in (steady, fastest):
        assert plan.trajectory.positions == pytest.approx(shown.trajectory.positions, abs=1e-6)
        assert plan.handled == ("block", "block")
        assert certify_stages(hesitant.robot, plan.stages(hesitant.robot), plan.trajectory).clearance >= 0.01


@pytest.mark.parametrize("pace", ["steady", "fastest"])
def test_speed_is_a_factor_on_the_pace(example_task, pace):
    full, half = (cml.plan(replace(example_task, pace=pace, speed=speed)) for speed in (1, 0.5))
    assert half.trajectory.duration == pytest.approx(2 * full.trajectory.duration, rel=0.01)


def test_a_duration_is_shared_out_after_the_pauses_are_dropped(hesitant):
    shown, steady = (cml.plan(replace(hesitant, pace=pace, duration=20)) for pace in ("shown", "steady"))
    assert moving_seconds(steady) == pytest.approx(20, abs=1e-4)
    assert steady.gripper[0].at < shown.gripper[0].at - 3


def test_only_the_fastest_pace_hurries_an_approach(example_task):
    task = replace(example_task, start=example_task.reference.positions[0] + 0.4 * np.eye(7)[6])
    shown, steady, fastest = (cml.plan(replace(task, pace=pace)) for pace in ("shown", "steady", "fastest"))
    assert 0 < fastest.approach_seconds < steady.approach_seconds / 2
    assert steady.approach_seconds == shown.approach_seconds


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"pace": "quick"}, "pace must be 'shown', 'steady' or 'fastest', not 'quick'"),
        ({"pace": np.ones(2)}, "pace must be"),
        ({"pace": "fastest", "duration": 3}, "either pace 'fastest' or a duration"),
        ({"pace": "fastest", "speed": 1.5}, "pace 'fastest', speed .* at most 1"),
    ],
)
def test_what_has_no_meaning_is_refused_by_name(example_task, settings, message):
    with pytest.raises(cml.InputError, match=message):
        replace(example_task, **settings)


def test_a_step_may_have_its_own_pace(tmp_path):
    step = {"demonstrations": [str(asset_path("sim/tasks/letter/1.csv"))]}
    content = {"robot": "panda", "pace": "steady", "steps": [step, {**step, "pace": "fastest"}]}
    file = tmp_path / "job.yaml"
    file.write_text(yaml.safe_dump(content))
    assert [task.pace for task in cml.read_task(file)] == ["steady", "fastest"]
    file.write_text(yaml.safe_dump({**content, "steps": [{**step, "pace": 2}]}))
    with pytest.raises(cml.InputError, match=r"job.yaml: steps\[0\]: pace must be"):
        cml.read_task(file)
