"""The pick demo as a GIF. Its rounds are planned and run in physics, and a second PyBullet draws what happened."""

from collections.abc import Iterator
from pathlib import Path

import matplotlib
import numpy as np
import pybullet
import pybullet_data
from PIL import Image, ImageDraw, ImageFont
from pybullet_utils.bullet_client import BulletClient

import cml_robot as cml
from cml_robot.demo.pick import TABLE
from cml_robot.demo.pick_scenario import PickScenario

SIZE = (560, 350)  # pixels
OVERSAMPLING = 2
FRAME_TIME = 0.08  # s of the GIF
SPEED_UP = 2.5
ROUNDS = 3
COLOURS = {
    "table": (0.86, 0.84, 0.8, 1),
    "divider": (0.91, 0.45, 0.2, 1),
    "block": (0.2, 0.5, 0.9, 1),
    "tray": (0.3, 0.7, 0.45, 1),
}
FONT = Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf")


class Stage:
    """Draws the Panda among shapes, without physics."""

    def __init__(self, shapes: list) -> None:
        self._bullet = bullet = BulletClient(pybullet.DIRECT)
        self._arm = bullet.loadURDF(
            f"{pybullet_data.getDataPath()}/franka_panda/panda.urdf", useFixedBase=True
        )
        links = range(bullet.getNumJoints(self._arm))
        self._joints = {bullet.getJointInfo(self._arm, link)[1].decode(): link for link in links}
        self._bodies = {shape.name: self._add(shape) for shape in shapes}

    def _add(self, shape: cml.Box | cml.Cylinder) -> int:
        if isinstance(shape, cml.Box):
            form = {"shapeType": pybullet.GEOM_BOX, "halfExtents": np.divide(shape.size, 2)}
        else:
            form = {"shapeType": pybullet.GEOM_CYLINDER, "radius": shape.radius, "length": shape.height}
        look = self._bullet.createVisualShape(**form, rgbaColor=COLOURS[shape.name])
        return self._bullet.createMultiBody(0, -1, look, shape.position, shape.orientation)

    def picture(self, simulator: cml.Simulator, joint_names: tuple[str, ...], caption: str) -> Image.Image:
        bullet = self._bullet
        finger, _ = simulator.held_states["panda_finger_joint1"]
        fingers = dict.fromkeys(["panda_finger_joint1", "panda_finger_joint2"], finger)
        for name, position in (dict(zip(joint_names, simulator.positions)) | fingers).items():
            bullet.resetJointState(self._arm, self._joints[name], position)
        for name, pose in simulator.object_poses.items():
            bullet.resetBasePositionAndOrientation(self._bodies[name], *pose)
        width, height = (OVERSAMPLING * side for side in SIZE)
        view = bullet.computeViewMatrix((1.75, 0.55, 0.85), (0.35, 0, 0.33), (0, 0, 1))
        lens = bullet.computeProjectionMatrixFOV(40, width / height, 0.1, 5)
        pixels = bullet.getCameraImage(width, height, view, lens, lightDirection=(2, 1, 3))[2]
        image = Image.fromarray(np.array(pixels, np.uint8).reshape(height, width, 4)[..., :3])
        image = image.resize(SIZE, Image.LANCZOS)
        ImageDraw.Draw(image).text(
            (10, 8), caption, fill=(40, 40, 40), font=ImageFont.truetype(str(FONT), 14)
        )
        return image


def played(robot: cml.Robot, plan: cml.Plan, caption: str) -> Iterator[Image.Image]:
    stage = Stage(list(plan.scene.obstacles))
    trajectory = plan.trajectory
    events = list(plan.gripper)
    with cml.Simulator(robot, plan.scene.fixed_obstacles) as simulator:
        simulator.reset(trajectory.positions[0])
        simulator.set_objects(plan.scene.objects)
        steps_a_frame = round(SPEED_UP * FRAME_TIME / simulator.time_step)
        for step, time in enumerate(np.arange(0, trajectory.duration, simulator.time_step)):
            if events and events[0].at < time:
                (simulator.close_gripper if events.pop(0).closes else simulator.open_gripper)()
            simulator.command(trajectory.sample(time), trajectory.sample(time, 1))
            simulator.step()
            if step % steps_a_frame == 0:
                yield stage.picture(simulator, robot.joint_names, caption)


def draw(path: Path) -> None:
    scenario = PickScenario()
    robot = scenario.robot
    random = np.random.default_rng(0)
    rounds = [scenario.draw_task(random, number) for number in range(1, ROUNDS + 1)]
    take = rounds[0].first_take
    reference = cml.fit_reference([take], robot)
    shown = cml.plan(cml.Task(robot, reference, [TABLE], objects=take.objects))
    frames = list(played(robot, shown, "Shown once (a generated take)"))
    for task in rounds:
        plan = cml.plan(cml.Task(robot, reference, task.scene.fixed_obstacles, objects=task.scene.objects))
        frames += played(robot, plan, f"Moved, planned and proved clear (played at {SPEED_UP:g}× speed)")
    palette = frames[-1].quantize(96)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    first.save(path, save_all=True, append_images=rest, duration=1000 * FRAME_TIME, loop=0, optimize=True)
