from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from cml_robot.errors import InputError
from cml_robot.geometry.pose_uncertainty import displaced, offsets_to
from cml_robot.geometry.poses import pose_matrix
from cml_robot.geometry.shapes import Sphere
from cml_robot.scene.mappings import scene_from_dict, scene_to_dict
from cml_robot.scene.scene import Scene

BALL = {"name": "ball", "shape": "sphere", "radius": 0.1, "position": [1, 0, 0]}


def scene(risk=0.02, **uncertainty):
    return scene_from_dict({"obstacles": [BALL | uncertainty], "risk": risk}, "scene.yaml")


@pytest.mark.parametrize(
    "uncertainty",
    [
        {"position_std": 0.01},
        {"position_std": [0.01, 0.01, 0]},
        {"pose_covariance": (1e-4 * np.eye(6)).ravel().tolist()},
        {"observed_poses": [[1, 0, 0], [1, 0, 0.1, 0, 0, 0.707, 0.707], {"position": [1, 0.1, 0]}]},
    ],
)
def test_uncertainty_and_risk_are_written_out_and_tell_scenes_apart(uncertainty):
    given = scene(**uncertainty)
    again = scene_from_dict(scene_to_dict(given), "again")
    assert given.is_uncertain and again == given and again.fingerprint == given.fingerprint
    assert len({given.fingerprint, scene().fingerprint, replace(given, risk=0.03).fingerprint}) == 3


def test_no_spread_is_no_uncertainty():
    assert not scene(position_std=0).is_uncertain


@pytest.mark.parametrize(
    ("uncertainty", "message"),
    [
        ({"position_std": -0.01}, "ball.*position_std must be zero or more"),
        ({"position_std": True}, "position_std"),
        ({"position_std": [0.01, 0.01]}, "position_std must be 3 numbers"),
        ({"position_std": 15}, "lengths are in metres"),
        ({"position_sdt": 0.01}, "did you mean 'position_std'"),
        ({"pose_covariance": np.eye(3).tolist()}, "6 x 6"),
        ({"pose_covariance": (-1e-4 * np.eye(6)).tolist()}, "positive semidefinite"),
        ({"pose_covariance": (1e-4 * np.tri(6)).tolist()}, "symmetric"),
        ({"observed_poses": []}, "a list of 1 to"),
        ({"observed_poses": "poses.csv"}, "a list of 1 to"),
        ({"observed_poses": [[1, 0, 0], [1, 0]]}, r"observed_poses\[1\] must be \[x, y, z\]"),
        ({"observed_poses": [[1, 0, 0, 0, 0, 0, 0]]}, r"observed_poses\[0\].*unit quaternion"),
        ({"position_std": 0.01, "observed_poses": [[1, 0, 0]]}, "only one of"),
        ({"risk": 2}, "risk must be a probability"),
        ({"risk": 0}, "risk must be above zero"),
    ],
)
def test_mistakes_are_named(uncertainty, message):
    with pytest.raises(InputError, match=f"scene.yaml.*{message}"):
        scene(**uncertainty)


def test_uncertainty_is_never_dropped_from_a_region_or_a_held_object(panda):
    vague = Sphere((0, 0, 0), 0.02, position_std=0.01)
    with pytest.raises(InputError, match="region's pose cannot be uncertain"):
        Scene(regions=[vague])
    with pytest.raises(InputError, match="cannot be uncertain"):
        panda.holding([vague])


def test_offsets_turn_about_the_shapes_position_along_the_base_axes():
    pose = pose_matrix([1, 2, 3], Rotation.from_euler("x", 90, degrees=True).as_quat())
    offset = np.array([[0.1, 0, 0, 0, 0, np.pi / 2]])
    (moved,) = displaced(pose, offset)
    assert moved[:3, 3] == pytest.approx([1.1, 2, 3]) and moved[:3, 0] == pytest.approx([0, 1, 0])
    row = np.r_[moved[:3, 3], Rotation.from_matrix(moved[:3, :3]).as_quat()]
    assert offsets_to(row[None], pose) == pytest.approx(offset)
