from dataclasses import replace

import numpy as np
import pytest
import trimesh
import yaml
from scipy.spatial import cKDTree

import cml_robot as cml
from cml_robot.collision.checker import CollisionChecker
from cml_robot.demo.pick import TABLE, PickLayout, pick_demonstration
from cml_robot.geometry.box_tree import box_tree
from cml_robot.geometry.poses import transform
from cml_robot.report.html import write_report
from cml_robot.report.outcome import Outcome

BALL = cml.Sphere((0.31, 0, 0.47), 0.05, name="ball")


def surface(shape, spacing=0.003):
    if isinstance(shape, cml.Sphere):
        mesh = trimesh.creation.icosphere(4, shape.radius)
    else:
        mesh = trimesh.creation.box(shape.size)
    rng = np.random.default_rng(0)
    count = int(mesh.area / spacing**2)
    triangles = mesh.triangles[rng.choice(len(mesh.faces), count, p=mesh.area_faces / mesh.area)]
    return transform(shape.pose, np.einsum("nk,nkd->nd", rng.dirichlet(np.ones(3), count), triangles))


def arm_points(robot, position):
    poses = robot.link_poses(position)
    return np.concatenate([transform(poses[hull.link], hull.vertices) for hull in robot.hulls])


@pytest.fixture(scope="module")
def task(panda):
    u = np.linspace(0, 1, 80)
    path = panda.home + np.outer(1.6 * u**2 * (3 - 2 * u) - 0.8, np.eye(7)[0])
    return cml.Task(panda, cml.fit_reference([cml.Demonstration(panda.joint_names, 4 * u, path)]))


@pytest.fixture(scope="module")
def plan(task):
    points = np.vstack([surface(BALL), np.full((7, 3), np.nan)])
    return cml.plan(replace(task, obstacles=[cml.PointCloud(points=points, name="scan")]))


@pytest.mark.parametrize("resolution", [0.001, 0.01, 0.13])
def test_thinning_encloses_every_point_in_the_base_frame(resolution):
    points = np.random.default_rng(0).normal(0, 0.3, (40_000, 3))
    cloud = cml.PointCloud((1, -2, 0.5), points, orientation=(0.5, 0.5, -0.5, 0.5), resolution=resolution)
    boxes = cloud.cells.boxes
    placed = transform(cloud.pose, points)
    own_box = {tuple(key): box for key, box in zip(np.floor(cloud.cells.centres / resolution), boxes)}
    found = np.array([own_box[tuple(key)] for key in np.floor(placed / resolution)])
    assert (found[:, :3] - 1e-12 <= placed).all() and (placed <= found[:, 3:] + 1e-12).all()
    assert cloud.cells.counts.sum() == len(points)
    assert np.array_equal(
        cml.PointCloud(points=boxes.reshape(-1, 3), resolution=resolution).cells.boxes, boxes
    )


@pytest.mark.parametrize("spread", [0.0, 1.0])
def test_a_tree_holds_each_box_once_under_boxes_that_enclose_it(spread):
    lower = spread * np.random.default_rng(0).lognormal(0, 8, (300, 3))
    leaves = np.c_[lower, lower + 0.1]
    tree = box_tree(leaves)
    assert sorted(tree.item[tree.item >= 0]) == list(range(300))
    for node, (box, skip) in enumerate(zip(tree.boxes, tree.skip)):
        below = leaves[[item for item in tree.item[node:skip] if item >= 0]]
        assert np.array_equal(box, np.r_[below[:, :3].min(axis=0), below[:, 3:].max(axis=0)])


def test_distances_to_a_cloud_are_those_to_its_points_or_a_little_less(panda):
    rng = np.random.default_rng(1)
    points = panda.tool_pose(panda.home)[:3, 3] + [0.25, 0, 0] + rng.normal(0, 0.04, (300, 3))
    positions = panda.home + rng.normal(0, 0.2, (40, 7))
    specks = [cml.Sphere(point, 1e-9) for point in points]
    exact = np.min(
        [
            CollisionChecker(panda, cml.Scene(specks[i : i + 30])).obstacle_distances(positions)
            for i in range(0, 300, 30)
        ],
        axis=0,
    )
    beside = [
        cml.Sphere((3, 3, 3), 0.1),
        cml.PointCloud(points=points[:100]),
        cml.PointCloud(points=points[100:]),
    ]
    found = CollisionChecker(panda, cml.Scene(beside)).obstacle_distances(positions)
    assert (found <= exact + 1e-6).all() and (found > exact - 0.009).all()
    assert ((exact > 0) & (exact < 0.25)).sum() > 20


def test_a_plan_in_a_cloud_clears_the_true_shape_and_counts_what_was_dropped(panda, plan):
    assert cml.certify(panda, plan.trajectory, cml.Scene([BALL], clearance=0.009)).clearance < 0.02
    assert any("scan" in note and "7 invalid" in note for note in plan.notes)


def test_a_plan_in_a_cloud_is_stored_simulated_and_drawn(panda, plan, tmp_path):
    again = cml.Plan.from_bytes(plan.to_bytes())
    assert again.scene == plan.scene and again.scene.clouds[0].dropped == {"invalid": 7}
    with cml.Simulator(panda) as simulator:
        execution = simulator.execute(again)
    assert execution.collisions == 0 and 0.005 < execution.min_clearance < 0.02
    write_report(tmp_path / "report.html", [Outcome(panda, plan.scene, plan, execution=execution)], "A cloud")
    assert "scan" in (tmp_path / "report.html").read_text()


def test_a_table_under_the_base_blocks_nothing(task):
    table = cml.Box((0, 0, -0.01), (1.0, 1.0, 0.02))
    assert cml.plan(replace(task, obstacles=[cml.PointCloud(points=surface(table, 0.006))])).certificate


def test_strays_beside_the_start_are_named_or_dropped_on_request(task):
    stray = task.robot.tool_pose(task.reference.positions[0])[:3, 3] + [0, 0, 0.04]
    points = np.vstack([surface(BALL), stray, stray + 0.001])
    with pytest.raises(
        cml.PlanningError, match=r"at the start; it has only 2 point\(s\) near \[.*min_neighbours"
    ):
        cml.plan(replace(task, obstacles=[cml.PointCloud(points=points)]))
    plan = cml.plan(replace(task, obstacles=[cml.PointCloud(points=points, min_neighbours=5)]))
    assert plan.scene.clouds[0].cells.dropped == {"stray": 2}


def test_the_arm_is_removed_only_on_request_and_what_stands_3_cm_from_it_is_kept(task):
    start = task.reference.positions[0]
    on_arm = arm_points(task.robot, start)
    top = on_arm[on_arm[:, 2].argmax()]
    points = np.vstack([on_arm, top + [0, 0, 0.031]])
    with pytest.raises(cml.PlanningError, match="at the start"):
        cml.plan(replace(task, obstacles=[cml.PointCloud(points=points)]))
    (cloud,) = replace(task, obstacles=[cml.PointCloud(points=points, arm_joints=start)]).scene.clouds
    assert cloud.cells.centres == pytest.approx(points[-1:])
    assert cloud.cells.dropped == {"on the arm": len(on_arm)}


def test_the_points_of_a_jobs_objects_and_table_block_nothing_but_a_divider_does(panda):
    layout = PickLayout()
    divider = cml.Box((0.49, 0.0, 0.13), (0.24, 0.015, 0.16), name="divider")
    points = np.vstack([surface(shape, 0.005) for shape in (TABLE, layout.objects[0].shape, divider)])
    reference = cml.fit_reference([pick_demonstration(panda, layout, np.random.default_rng(0))])
    job = cml.Task(
        panda,
        reference,
        [cml.PointCloud(points=points)],
        objects=layout.objects,
        taught_objects=layout.objects,
    )
    plan = cml.plan(job)
    assert plan.scene.clouds[0].cells.dropped["on objects"] > 0
    with cml.Simulator(panda, [TABLE, divider]) as simulator:
        execution = simulator.execute(plan)
    assert execution.failure is None and execution.collisions == 0


def test_a_task_file_poses_and_scales_a_cloud(example_task, tmp_path):
    np.save(tmp_path / "scan.npy", np.array([[100.0, 0, 0], [np.nan, 0, 0]]))
    (tmp_path / "take.csv").write_text("time," + ",".join(example_task.robot.joint_names) + "\n")
    with (tmp_path / "take.csv").open("a") as file:
        np.savetxt(file, np.c_[example_task.reference.times, example_task.reference.positions], delimiter=",")
    cloud = {
        "shape": "point_cloud",
        "file": "scan.npy",
        "scale": 0.001,
        "position": [2, 0, 0],
        "orientation": [0, 0, 1, 0],
    }
    given = {"robot": "panda", "demonstrations": ["take.csv"], "obstacles": [cloud]}
    (tmp_path / "task.yaml").write_text(yaml.safe_dump(given))
    (found,) = cml.read_task(tmp_path / "task.yaml").scene.clouds
    assert found.name == "scan" and found.cells.centres == pytest.approx(np.array([[1.9, 0, 0]]))


def test_a_real_scan_is_enclosed(data_dir):
    from cml_robot.geometry.cloud_files import read_cloud

    points = read_cloud(data_dir / "clouds/table_mug.pcd")
    cells = cml.PointCloud(points=points).cells
    assert cells.counts.sum() == 104_444 > 10 * len(cells.counts)
    assert cKDTree(cells.centres).query(points)[0].max() <= 0.005 * np.sqrt(3)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({}, "needs 'points'"),
        ({"points": np.full((4, 3), np.nan)}, "no valid point"),
        ({"points": np.zeros((0, 3))}, "no valid point"),
        ({"points": np.zeros((5, 4))}, "N x 3"),
        ({"points": [[0, 0, 1200]]}, "millimetres"),
        ({"points": [[0, 0, 1]], "resolution": 10}, "resolution"),
        ({"points": [[0, 0, 1]], "position_std": 0.01}, "uncertain"),
    ],
)
def test_a_bad_cloud_is_refused_by_its_cause(keys, cause):
    with pytest.raises(cml.InputError, match=cause):
        cml.PointCloud(**keys)


def test_a_cloud_can_only_be_an_obstacle(panda):
    cloud = cml.PointCloud(points=[[0, 0, 1]], name="scan")
    for misuse in (
        lambda: cml.SceneObject("scan", (0, 0, 0), shape=cloud),
        lambda: panda.holding(cloud),
        lambda: cml.Region(cloud),
    ):
        with pytest.raises(cml.InputError, match="(?i)point ?cloud"):
            misuse()
