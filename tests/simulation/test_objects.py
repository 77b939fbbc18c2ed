"""Objects, fingers and suction, a step at a time."""

from dataclasses import replace

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

import cml_robot as cml
from cml_robot.robot.inverse_kinematics import inverse_kinematics
from cml_robot.scene.objects import SceneObject

SIZE = (0.04, 0.03, 0.06)


def thing(shape, name="item", mass=None):
    return SceneObject(name, shape.position, shape.orientation, shape=shape, mass=mass)


def table_under(centre, height=SIZE[2]):
    return cml.Box(np.subtract(centre, [0, 0, height / 2 + 0.01]), (0.2, 0.2, 0.02), name="table")


class Cell:
    """A simulator whose tool starts at ``tool``, pointing down, and a recording of every step."""

    def __init__(self, simulator, robot):
        self.simulator = simulator
        self.robot = robot
        self.commanded = robot.home
        self.tool = robot.tool_pose(robot.home)[:3, 3]
        self.recording = simulator.record()
        self.time = 0.0

    def wait(self, seconds):
        self._follow(np.tile(self.commanded, (round(seconds / self.simulator.time_step), 1)))

    def move(self, offset, seconds=0.5):
        pose = self.robot.tool_pose(self.commanded[None])
        (goal,), _ = inverse_kinematics(
            self.robot, pose[:, :3, 3] + offset, pose[:, :3, :3], self.commanded[None]
        )
        phases = np.linspace(0, np.pi, round(seconds / self.simulator.time_step))
        self._follow(self.commanded + np.outer(1 - np.cos(phases), goal - self.commanded) / 2)

    def close(self):
        self.simulator.close_gripper()
        self.wait(0.65)

    def open(self):
        self.simulator.open_gripper()
        self.wait(0.65)

    def position(self, name="item"):
        return np.array(self.simulator.object_poses[name].position)

    def _follow(self, path):
        for positions in path:
            self.simulator.command(positions, (positions - self.commanded) / self.simulator.time_step)
            self.simulator.step()
            self.commanded = positions
            self.time += self.simulator.time_step
            self.recording.add(self.time)


@pytest.fixture
def cell(request, panda):
    robot = cml.Robot.load(request.param) if hasattr(request, "param") else panda
    with cml.Simulator(robot) as simulator:
        yield Cell(simulator, robot)


def place_item(cell, shape=None, mass=None):
    """Between the fingers, a little off their middle, on a table."""
    centre = cell.tool + [0, 0.004, -0.015]
    shape = cml.Box(centre, SIZE) if shape is None else replace(shape, position=centre)
    cell.simulator.set_obstacles([table_under(centre)])
    cell.simulator.set_objects([thing(shape, mass=mass)])
    return centre


@pytest.mark.parametrize("cell", ["panda", "xarm_gripper"], indirect=True)
def test_fingers_centre_an_object_stall_on_it_and_carry_it(cell):
    centre = place_item(cell, mass=1.0)
    cell.close()
    state = cell.simulator.gripper_state
    assert (state.holding, state.moving, state.closed_on_air) == ("item", False, False)
    assert 0.55 < state.closure < 0.75
    assert cell.simulator._world.getNumConstraints() == len(cell.simulator._fingers._gears)
    cell.move([0, 0, 0.08])
    assert cell.position() == pytest.approx(centre + [0, -0.004, 0.08], abs=0.002)
    cell.move([0, 0.05, -0.079])
    cell.open()
    run = cell.recording.finish()
    assert (run.failure, run.collisions, run.notes) == (None, 0, ())
    assert run.objects["item"].position == pytest.approx(centre + [0, 0.046, 0], abs=0.002)
    assert cell.simulator.gripper_state.holding is None


@pytest.mark.parametrize(
    "shape",
    [cml.Cylinder((0, 0, 0), 0.02, SIZE[2]), cml.Sphere((0, 0, 0), SIZE[2] / 2)],
    ids=["cylinder", "sphere"],
)
def test_round_things_are_held_and_stay_where_they_are_put(cell, shape):
    centre = place_item(cell, shape)
    cell.close()
    cell.move([0, 0.05, 0.003])
    cell.open()
    cell.wait(0.5)
    assert cell.recording.finish().failure is None
    assert cell.position() == pytest.approx(centre + [0, 0.046, 0], abs=0.008)


def test_finger_joints_can_be_commanded_as_a_controller_does(cell):
    place_item(cell)
    for target, holding in ((0.0, "item"), (0.01, "item"), (0.0, "item"), (0.04, None)):
        cell.simulator.grip({"panda_finger_joint1": target})
        cell.wait(0.4)
        assert cell.simulator.gripper_state.holding == holding
    assert cell.recording.finish().failure is None


def test_closing_on_air_is_a_failure_and_narrowing_is_not(cell):
    cell.simulator.set_objects([thing(cml.Box(cell.tool + [0.12, 0, 0], SIZE))])
    cell.simulator.grip({"panda_finger_joint1": 0.03})
    cell.wait(0.3)
    assert not cell.simulator.gripper_state.closed_on_air
    assert cell.recording.finish().failure is None
    cell.close()
    assert cell.simulator.gripper_state.closed_on_air
    assert cell.simulator.gripper_state.closure == pytest.approx(1, abs=0.01)
    assert cell.recording.finish().failure.startswith("the gripper closed on air")


@pytest.mark.parametrize(("mass", "holding"), [(0.001, "item"), (2.5, "item"), (4.0, None)])
def test_the_grip_bears_what_coulomb_friction_does(cell, mass, holding):
    """Two fingers of 20 N, with a friction of 0.8, bear 3.3 kg."""
    place_item(cell, mass=mass)
    cell.close()
    cell.simulator.set_obstacles([])
    cell.wait(0.6)
    assert cell.simulator.gripper_state.holding == holding


def test_an_open_hand_that_pushes_an_object_collides(cell):
    centre = place_item(cell)
    cell.move([0, 0.05, 0])
    assert cell.position()[1] > centre[1] + 0.005
    assert "finger hit item" in cell.recording.finish().failure


def test_a_support_may_be_touched_only_where_the_object_is_taken_or_put(cell):
    place_item(cell)
    cell.close()
    cell.move([0.07, 0, 0.02])
    cell.move([0, 0, -0.022], seconds=0.25)
    cell.move([0, 0, 0.022], seconds=0.25)
    cell.move([-0.07, 0, -0.019])
    cell.open()
    assert cell.recording.finish().failure.startswith("item hit table")


def test_letting_go_from_a_height_is_a_failure(cell):
    place_item(cell)
    cell.close()
    cell.move([0, 0, 0.1])
    cell.open()
    assert cell.recording.finish().failure.startswith("item fell or rolled")


def test_what_stands_on_nothing_stays_until_it_is_taken_and_where_it_is_let_go(cell):
    centre = cell.tool + [0, 0.01, -0.015]
    cell.simulator.set_objects([thing(cml.Box(centre, SIZE))])
    cell.wait(0.2)
    assert cell.position() == pytest.approx(centre, abs=1e-6)
    cell.close()
    cell.move([0.05, 0, 0])
    cell.open()
    run = cell.recording.finish()
    assert run.failure is None and "held item in place" in run.notes[0]
    assert cell.position() == pytest.approx(centre + [0.05, -0.01, 0], abs=0.002)


def test_a_board_without_its_prop_is_held_and_a_block_measured_inside_the_table_is_not(cell):
    table = cml.Box((1, 0, -0.01), (0.6, 0.6, 0.02), name="table")
    tilt = Rotation.from_euler("y", 0.5)
    height = 0.1 * np.sin(0.5) + 0.005 * np.cos(0.5)
    board = cml.Box((1, 0.15, height), (0.2, 0.1, 0.01), orientation=tilt.as_quat())
    block = cml.Box((1, -0.15, SIZE[2] / 2 - 0.004), SIZE)
    cell.simulator.set_obstacles([table])
    cell.simulator.set_objects([thing(board, "board"), thing(block, "block")])
    cell.wait(0.5)
    assert cell.position("board") == pytest.approx(board.position, abs=1e-6)
    assert cell.position("block") == pytest.approx([1, -0.15, SIZE[2] / 2], abs=0.001)
    assert cell.recording.finish().notes == (
        "The simulator held board in place, as nothing in the scene does.",
    )


def test_a_mesh_keeps_its_hollow_and_its_origin(cell):
    """The item is put into an open box, whose own origin lies outside it."""
    centre = cell.tool + [0, 0, -0.015]
    shell = trimesh.creation.box((0.14, 0.14, 0.02))
    open_top = shell.faces[shell.face_normals[:, 2] < 0.5]
    origin = centre + [-0.3, 0, -SIZE[2] / 2 - 0.001]
    basket = cml.Mesh(origin, shell.vertices + [0.3, 0, 0.01], open_top)
    cell.simulator.set_obstacles([table_under(centre, SIZE[2] + 0.004)])
    cell.simulator.set_objects([thing(basket, "basket"), thing(cml.Box(centre, SIZE))])
    cell.close()
    cell.move([0.02, 0, 0.003])
    cell.open()
    run = cell.recording.finish()
    assert (run.failure, run.notes) == (None, ())
    assert cell.position("basket") == pytest.approx(origin, abs=0.002)
    assert cell.position() == pytest.approx(centre + [0.02, 0, 0], abs=0.003)


@pytest.mark.parametrize("cell", ["xarm"], indirect=True)
@pytest.mark.parametrize(
    ("gap", "mass", "failure"),
    [(0.005, 0.5, ""), (0.03, 0.5, "the gripper closed on air"), (0.005, 20.0, "the gripper dropped item")],
)
def test_a_tool_without_fingers_attaches_what_it_is_at(cell, gap, mass, failure):
    centre = cell.tool - [0, 0, SIZE[2] / 2 + gap]
    turned = Rotation.from_euler("z", 2.0).as_quat()
    cell.simulator.set_obstacles([table_under(centre)])
    cell.simulator.set_objects([thing(cml.Box(centre, SIZE, orientation=turned), mass=mass)])
    cell.simulator.close_gripper()
    cell.move([0, 0, 0.05])
    lift = 0.0 if failure else 0.05
    assert cell.position() == pytest.approx(centre + [0, 0, lift], abs=0.003)
    assert (cell.recording.finish().failure or "").partition(" at ")[0] == failure


def test_only_objects_that_are_given_anew_are_replaced(cell):
    centre = place_item(cell)
    item = thing(cml.Box(centre, SIZE))
    cell.close()
    cell.move([0, 0, 0.05])
    other = thing(cml.Sphere((1, 1, 1), 0.02), "ball")
    cell.simulator.set_obstacles([table_under(centre), item.shape])
    cell.simulator.set_objects([item, other, SceneObject("spot", (0, 0, 0))])
    with pytest.raises(cml.InputError, match="thumb"):
        cell.simulator.set_objects([thing(cml.Sphere((1, 1, 1), 0.02, touchable_by=["thumb"]))])
    cell.wait(0.2)
    assert cell.simulator.gripper_state.holding == "item"
    assert list(cell.simulator.object_poses) == ["item", "ball"]
    assert cell.position()[2] == pytest.approx(centre[2] + 0.05, abs=0.002)
    assert cell.simulator.measure().contacts == 0

    cell.simulator.set_objects([replace(item, position=centre + [0.07, 0, 0])])
    cell.wait(0.1)
    assert cell.simulator.gripper_state.holding is None
    assert cell.position() == pytest.approx(centre + [0.07, 0, 0], abs=0.001)
