import json

import numpy as np
import pytest

from cml_robot.errors import InputError
from cml_robot.geometry.shapes import Box, Cylinder, Mesh, Sphere
from cml_robot.scene.mappings import scene_from_dict, scene_to_dict
from cml_robot.scene.scene import Scene

BALL = {"shape": "sphere", "position": [0, 0, 1], "radius": 0.1}
SHAPES = [
    Sphere([1, 0, 0], 0.1, name="ball"),
    Box([0, 1, 0], [1, 2, 3], orientation=[0, 0, 0.71, 0.71], name="table", touchable_by="base"),
    Cylinder([0, 0, 1], 0.1, 0.2, name="can"),
    Mesh([0, 0, 0], np.eye(3), [[0, 1, 2]], name="sail"),
]


def test_round_trip_through_json():
    scene = Scene(SHAPES, 0.02)
    again = scene_from_dict(json.loads(json.dumps(scene_to_dict(scene))), "scene")
    assert again == scene and again.fingerprint == scene.fingerprint


def test_fingerprint_follows_all_but_the_order():
    assert Scene(SHAPES).fingerprint == Scene(SHAPES[::-1]).fingerprint
    bent = Mesh([0, 0, 0], np.eye(3) + 1e-12, [[0, 1, 2]], name="sail")
    scenes = [Scene(SHAPES), Scene(SHAPES, 0), Scene(SHAPES[:3]), Scene([*SHAPES[:3], bent])]
    assert len({scene.fingerprint for scene in scenes}) == 4


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ({**BALL, "radius": -1}, "radius"),
        ({**BALL, "radius": 1e6}, "metres"),
        ({**BALL, "position": [0, np.nan, 0]}, "position"),
        ({**BALL, "orientation": [0, 0, 0, 0]}, "unit quaternion"),
        ({**BALL, "shape": "spere"}, "did you mean 'sphere'"),
        ({**BALL, "size": [1, 1, 1]}, "unknown key 'size'"),
        ({**BALL, "shape": "cylinder"}, "'height' is missing"),
        ({**BALL, "touchable_by": 3}, "touchable_by"),
        ({"shape": "mesh", "position": [0, 0, 0], "vertices": np.eye(3), "faces": [[0, 1, 3]]}, "faces"),
        ("ball", "expected keys"),
    ],
)
def test_bad_shapes_are_located(shape, message):
    with pytest.raises(InputError, match=rf"task: obstacles\[1\].*{message}"):
        scene_from_dict({"obstacles": [BALL, shape]}, "task")
