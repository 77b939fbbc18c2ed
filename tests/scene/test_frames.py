import numpy as np
import pytest

from cml_robot.errors import InputError
from cml_robot.scene.frames import Frames

QUARTER, NONE = (0, 0, 0.5**0.5, 0.5**0.5), (0, 0, 0, 1)


def test_a_pose_is_carried_up_and_down_the_tree():
    frames = Frames(["base"])
    frames.add("world", "base", (1, 0, 0), QUARTER)
    frames.add("world", "table", (1, 2, 0), NONE)
    frames.add("table", "/camera", (0, 0, 1), QUARTER)
    position, orientation = frames.to_base("camera", (0.5, 0, 0), NONE)
    assert position == pytest.approx([2.5, 0, 1]) and np.abs(orientation) == pytest.approx(NONE, abs=1e-9)
    assert frames.to_base("table", (0, 0, 0), (0, 0, 0, 0))[1] == (0, 0, 0, 0)


def test_frames_that_move_or_hang_loose_are_refused_by_name(panda):
    frames = Frames([panda.base_link])
    frames.add_fixed_links(panda.fixed_link_poses())
    frames.add("panda_hand", "wrist_camera", (0, 0, 0.1), NONE)
    frames.add("a", "b", (0, 0, 0), NONE)
    frames.add("b", "a", (0, 0, 0), NONE)
    for name in ("wrist_camera", "panda_link3", "a", "nowhere"):
        with pytest.raises(InputError, match=f"'{name}'"):
            frames.to_base(name, (0, 0, 0), NONE)
