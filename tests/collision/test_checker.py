import numpy as np
import pytest

from cml_robot.collision.checker import CollisionChecker, clearances
from cml_robot.collision.contact_kernels import OBSTACLES, SELF, gaps_along
from cml_robot.errors import InputError
from cml_robot.geometry.shapes import Box, Cylinder, Sphere
from cml_robot.scene.scene import Scene

SHAPES = [
    Sphere([0.4, 0.1, 0.5], 0.08),
    Box([0.3, -0.25, 0.6], [0.2, 0.1, 0.3], orientation=[0.2, 0.4, 0.4, 0.8]),
    Cylinder([0.0, 0.3, 0.6], 0.06, 0.3, orientation=[0.6, 0, 0, 0.8]),
]
WITHIN = np.array([0.1, 0.08, 0.0])


@pytest.fixture(scope="module")
def near(panda):
    return CollisionChecker(panda, Scene(SHAPES)), panda.home + np.random.default_rng(0).normal(
        0, 0.4, (40, 7)
    )


def test_contact_gradients_match_finite_differences(near):
    checker, q = near

    def distances(positions):
        found = checker.contacts(positions, WITHIN + 0.01)
        keyed = dict(
            zip(zip(found.sample, found.check, found.other, strict=True), found.distance, strict=True)
        )
        return np.array(
            [keyed[key] for key in zip(contacts.sample, contacts.check, contacts.other, strict=True)]
        )

    contacts = checker.contacts(q, WITHIN)
    slopes = np.column_stack([distances(q + step) - distances(q - step) for step in 1e-4 * np.eye(7)]) / 2e-4
    error, kinds = abs(slopes - contacts.gradient).max(axis=1), checker.model.checks[contacts.check, 0]
    apart = contacts.distance > 0
    # A few samples straddle a change of nearest feature, where there is no derivative.
    for group in (apart & (kinds == OBSTACLES), apart & (kinds == SELF), ~apart):
        assert group.sum() > 10 and np.quantile(error[group], 0.9) < 2e-3


def test_gap_gradients_match_finite_differences(near):
    checker, q = near
    hulls, solids, normals = (
        np.arange(40) % 11,
        np.arange(40) % 3,
        np.tile([[0.6, 0, 0.8], [0, 1, 0]], (40, 1, 1)),
    )

    def gaps(positions):
        return gaps_along(checker.model, positions, hulls, solids, normals)

    for joint, step in enumerate(1e-7 * np.eye(7)):
        assert np.allclose((gaps(q + step)[0] - gaps(q - step)[0]) / 2e-7, gaps(q)[1][..., joint], atol=1e-5)


def test_culling_loses_nothing(near):
    checker, q = near
    every, close = checker.contacts(q, np.full(3, 10.0)), checker.contacts(q, WITHIN)
    assert len(every.check) == len(q) * (3 * len(checker.robot.hulls) + len(checker.robot.self_pairs))
    kinds = checker.model.checks[every.check, 0]
    # The depth of an overlap is a local minimum, which depends on where its search began.
    in_reach = every.distance[every.distance < WITHIN[kinds]]
    assert close.distance.clip(0) == pytest.approx(in_reach.clip(0), abs=2e-7)
    least = every.distance[kinds == OBSTACLES].reshape(len(q), -1).min(axis=1)
    assert np.allclose(clearances(checker.robot, checker.scene, q), least.clip(0, 0.25), atol=1e-6)


def test_bad_input(near, panda):
    checker, q = near
    for query in (checker.nearest, checker.contacts):
        with pytest.raises(InputError, match="7 joint positions"):
            query(q[:, :6], WITHIN)
    assert not checker.slack(np.full((1, 7), np.nan), 0.1)[0] > 0
    with pytest.raises(InputError, match="did you mean 'panda_hand'"):
        CollisionChecker(panda, Scene([Sphere([1, 1, 1], 0.1, touchable_by=["panda_hnd"])]))
