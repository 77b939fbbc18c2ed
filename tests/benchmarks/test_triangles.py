"""The referees judge a concave link on its triangles."""

import numpy as np
import pytest

import cml_robot as cml
from benchmarks.arm.referee import Referee
from benchmarks.jobs.referee import JobReferee
from tests.robot.building import box, build, fork, link

AT_REST = np.zeros((2, 1))


@pytest.fixture
def turning_fork(tmp_path):
    return build(link("fork", "base", body=fork(tmp_path), axis="0 0 1"), folder=tmp_path, extra_hulls=0)


def test_a_ball_between_the_prongs_is_clear_until_one_swings_into_it(turning_fork):
    referee = Referee(turning_fork)
    referee.place([cml.Sphere((0.25, 0, 0.1), 0.03)])
    assert not referee.is_clear(AT_REST[0], 0.0)
    assert referee.fault(AT_REST, 0.05) is None
    assert "49.0 mm" in referee.fault(AT_REST, 0.052)
    assert referee.fault(np.array([[0.0], [0.15]]), 0.0) is None
    assert "obstacle" in referee.fault(np.array([[0.0], [0.8]]), 0.0)
    shifts = np.array([[[0, 0, 0], [0, 0.04, 0], [0, 0.06, 0]]])
    assert referee.collides(AT_REST, shifts).tolist() == [False, False, True]


def test_a_ball_within_a_prong_is_not_clear(turning_fork):
    referee = Referee(turning_fork)
    referee.place([cml.Sphere((0.25, 0.1, 0.1), 0.005)])
    assert "obstacle" in referee.fault(AT_REST, 0.0)


@pytest.mark.parametrize("is_concave", [False, True])
def test_a_wrist_within_a_fork_overlaps_only_where_it_meets_a_prong(tmp_path, is_concave):
    wrist = fork(tmp_path, scale=0.0003, height=0) if is_concave else box("0.1 0.02 0.02", "0.05 0 0")
    links = (
        link("mount", "base", "0.2 0 0.1", axis="1 0 0"),
        link("wrist", "mount", body=wrist, axis="0 0 1"),
    )
    referee = Referee(build(*links, base=fork(tmp_path), folder=tmp_path))
    assert referee.fault(np.array([[0, 0], [0, 0.3]]), 0.0) is None
    assert "overlap" in referee.fault(np.array([[0, 0], [0, 1.5]]), 0.0)


@pytest.mark.parametrize(("sideways", "is_hit"), [(0.0, False), (0.06, True)])
def test_a_job_is_judged_on_the_triangles(turning_fork, sideways, is_hit):
    item = cml.Box((1, 0, 0), (0.02, 0.02, 0.02))
    faults = JobReferee(turning_fork).faults(
        [AT_REST] * 3, item, [cml.Sphere((0.25, sideways, 0.1), 0.03)], 0.01
    )
    assert ("the arm is too close to an obstacle" in faults) == is_hit
