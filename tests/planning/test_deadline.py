import time

import numpy as np
import pytest
import trimesh

import cml_robot as cml
from cml_robot.collision.checker import CollisionChecker
from cml_robot.planning import planner
from cml_robot.util import deadline


def wait_for_deadline():
    while not deadline.flag()[0]:
        time.sleep(0.001)


@pytest.fixture(scope="module")
def ring(panda):
    angles = np.linspace(0, 2 * np.pi, 31)
    torus = trimesh.creation.revolve(
        np.c_[0.02 + 0.008 * np.cos(angles), 0.008 * np.sin(angles)], sections=60
    )
    return cml.Mesh((panda.tool_pose(panda.home) @ [0, 0, -0.05, 1])[:3], torus.vertices, torus.faces)


def test_a_query_or_a_proof_that_is_cut_off_gives_no_answer(panda, ring):
    checker = CollisionChecker(panda, cml.Scene([ring]))
    still = cml.Trajectory.at_rest(panda.joint_names, panda.home, 1.0)
    with deadline.within(0):
        wait_for_deadline()
        for query in (checker.nearest, checker.contacts):
            with pytest.raises(deadline.OutOfTime):
                query(panda.home[None], np.full(3, 0.01))
        with pytest.raises(deadline.OutOfTime):
            cml.certify(panda, still, checker.scene)
    assert checker.slack(panda.home[None], 0.01)[0] < 0


def test_a_solve_that_outlasts_the_budget_is_a_refusal(example_task, monkeypatch):
    solve = planner.SegmentSolver.solve
    monkeypatch.setattr(planner, "GRACE", 0.0)
    monkeypatch.setattr(
        planner.SegmentSolver, "solve", lambda *arguments: wait_for_deadline() or solve(*arguments)
    )
    with pytest.raises(cml.PlanningError, match="the budget of 0.1 s ran out"):
        cml.plan(example_task, budget=0.1)


def test_a_fine_mesh_gives_its_closest_triangles_and_pruning_loses_none(panda, ring):
    rng = np.random.default_rng(0)
    checker = CollisionChecker(panda, cml.Scene([ring]))
    triangles = cml.Scene(
        [cml.Mesh(ring.position, ring.vertices[face], [[0, 1, 2]]) for face in ring.faces[::60]]
    )
    for position in panda.home + rng.normal(0, 0.15, (6, 1, 7)):
        within = np.array([0.2, -np.inf, -np.inf])
        closest, every = (
            checker.contacts(position, within),
            checker.contacts(position, within, complete=True),
        )
        assert np.bincount(closest.check).max() == 128 < np.bincount(every.check).max()
        for check in np.unique(every.check):  # of triangles that overlap a link, any will do
            nearest = [max(found.distance[found.check == check].min(), 0) for found in (closest, every)]
            assert nearest[0] == pytest.approx(nearest[1], abs=1e-6)
        some = CollisionChecker(panda, triangles).contacts(position, within)
        assert (every.other % 60 == 0).sum() == len(some.other)
