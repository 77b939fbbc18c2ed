import numpy as np
import pytest
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

import cml_robot as cml
from cml_robot.demos.pose_take import PoseTake

NPY = {"rate": 50, "quaternion": "xyzw"}


@pytest.fixture
def poses(panda):
    """(80, 7): a generated motion as x, y, z, qx, qy, qz, qw."""
    move = np.outer(np.linspace(0, 1, 80), [0.6, 0.5, 0.1, 0.3, 0.4, 0.3, -0.8])
    tool = panda.tool_pose(panda.home + move)
    return np.c_[tool[:, :3, 3], Rotation.from_matrix(tool[:, :3, :3]).as_quat()]


@pytest.fixture
def read(tmp_path, panda):
    def read(values, header=None, **options):
        path = tmp_path / ("take.csv" if header else "take.npy")
        if header:
            np.savetxt(path, values, delimiter=",", header=header, comments="")
        else:
            np.save(path, values)
        return cml.read_demonstrations(path, panda, **options)

    return read


def test_signs_order_units_frame_and_format_do_not_change_the_result(read, poses, panda):
    (clean,) = read(poses, **NPY)
    assert np.allclose(panda.tool_pose(clean.positions)[:, :3, 3], poses[:, :3], atol=1e-5)
    flipped = poses.copy()
    flipped[np.random.default_rng(0).random(80) < 0.5, 3:] *= -1
    assert np.array_equal(read(flipped, **NPY)[0].positions, clean.positions)

    turn, shift = Rotation.from_rotvec([0.2, -0.4, 1.0]), np.array([2.0, 0.1, -0.3])
    moved = np.c_[
        turn.inv().apply(poses[:, :3] - shift), (turn.inv() * Rotation.from_quat(poses[:, 3:])).as_quat()
    ]
    for (take,) in (
        read(poses[None][..., [0, 1, 2, 6, 3, 4, 5]], rate=50, quaternion="wxyz"),
        read(poses * [100, 100, 100, 1, 1, 1, 1], units="cm", **NPY),
        read(moved, offset={"position": shift, "orientation": turn.as_quat()}, **NPY),
        read(np.c_[poses[:, ::-1], clean.times], "QW,qz,qy,qx,Z,y,x,Time"),
    ):
        assert np.allclose(take.positions, clean.positions, atol=1e-4)
        assert np.allclose(take.times, clean.times)


def test_an_ambiguity_names_the_option(read, poses):
    with pytest.raises(cml.InputError, match=r"take.npy.*'quaternion'"):
        read(poses, rate=50)
    with pytest.raises(cml.InputError, match=r"take.npy.*'rate'"):
        read(poses, quaternion="xyzw")
    with pytest.raises(cml.InputError, match=r"take.npy.*'units'"):
        read(poses * [100, 100, 100, 1, 1, 1, 1], **NPY)


@pytest.mark.parametrize(
    "columns, value, message",
    [
        (slice(0, 3), (5, 0, 0), "out of reach"),
        (slice(0, 3), (1.15, 0, 0), "out of reach"),
        (slice(3, 7), 0, "quaternion has length 0"),
        (1, np.nan, "lacks a number for y"),
    ],
)
def test_a_bad_sample_is_refused_by_file_take_and_sample(read, poses, columns, value, message):
    takes = np.array([poses, poses])
    takes[1, 40, columns] = value
    with pytest.raises(cml.InputError, match=rf"take.npy, take 2: sample 41\b.*{message}"):
        read(takes, **NPY)


@pytest.mark.parametrize(
    "values", [np.array([{}], dtype=object), np.zeros(7), np.zeros((0, 7)), np.ones((9, 5)), np.ones((1, 7))]
)
def test_arrays_that_hold_no_poses_are_refused(read, values):
    with pytest.raises(cml.InputError, match=r"take\.npy"):
        read(values, **NPY)


def test_a_cut_off_file_is_refused(read, poses, tmp_path, panda):
    read(poses, **NPY)
    data = (tmp_path / "take.npy").read_bytes()
    for length in (0, 5, 40, len(data) - 8):
        (tmp_path / "cut.npy").write_bytes(data[:length])
        with pytest.raises(cml.InputError, match=r"cut\.npy"):
            cml.read_demonstrations(tmp_path / "cut.npy", panda, **NPY)


def test_poses_need_a_robot_and_do_not_mix_with_joints(read, poses, panda, tmp_path):
    (take,) = read(poses, **NPY)
    assert np.allclose(
        read(take.positions, ",".join(panda.joint_names), rate=50)[0].positions, take.positions
    )
    with pytest.raises(cml.InputError, match="need a robot"):
        cml.read_demonstrations(tmp_path / "take.npy", **NPY)
    with pytest.raises(cml.InputError, match="one kind"):
        cml.read_demonstrations(tmp_path / "take.*", panda, **NPY)


@pytest.mark.parametrize("name", ["pouring", "bottle2shelf"])
def test_real_poses_plan_to_a_certified_motion(data_dir, panda, name):
    """With -s, this prints the figures in docs/method/benchmarks/data.md."""
    path = data_dir / "poses" / f"{name}.npy"
    takes = cml.read_demonstrations(path, panda, rate=100, units="cm", quaternion="wxyz")
    joints, given = np.array([take.positions for take in takes]), np.load(path).reshape(-1, 7)
    tool = panda.tool_pose(joints.reshape(-1, 7))
    turns = Rotation.from_matrix(tool[:, :3, :3]) * Rotation.from_quat(given[:, [4, 5, 6, 3]]).inv()
    assert np.abs(tool[:, :3, 3] - given[:, :3] / 100).max() < 1e-6 and turns.magnitude().max() < 1e-5
    assert np.abs(np.diff(joints, axis=1)).max() < 0.1 and np.ptp(joints[:, [0, -1]], axis=0).max() < 0.5

    reference = cml.fit_reference(takes)
    trajectory = cml.plan(cml.Task(panda, reference)).trajectory
    aligned = panda.tool_pose(reference.takes).swapaxes(0, 1)
    mean = PoseTake(
        np.linspace(0, 1, len(aligned)),
        aligned[..., :3, 3].mean(axis=1),
        np.array([Rotation.from_matrix(poses[:, :3, :3]).mean().as_matrix() for poses in aligned]),
        "mean",
    )
    positions, rotations = mean.at(np.linspace(0, 1, 5000))
    planned = panda.tool_pose(trajectory.sample(np.linspace(0, trajectory.duration, 500)))
    weight = 0.3 / np.sqrt(2)  # a radian counts as 0.3 m
    nearest = cKDTree(np.c_[positions, weight * rotations.reshape(-1, 9)]).query(
        np.c_[planned[:, :3, 3], weight * planned[:, :3, :3].reshape(-1, 9)]
    )[1]
    distances, angles = PoseTake(np.arange(500), positions[nearest], rotations[nearest], "").errors(planned)
    mm, degrees = 1000 * distances, np.degrees(angles)
    print(f"{name}: {mm.mean():.1f} ({mm.max():.1f}) mm, {degrees.mean():.2f} ({degrees.max():.2f}) deg")
    assert mm.max() < 15 and degrees.max() < 3


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_separators_are_found_and_decimal_commas_never_misread(tmp_path, separator):
    path, text = tmp_path / "take.csv", "time|a\n0|0.5\n1|0.75\n".replace("|", separator)
    path.write_text(text)
    assert cml.read_demonstrations(path)[0].positions.tolist() == [[0.5], [0.75]]
    path.write_text(text.replace(".", ","))
    if separator == ",":
        with pytest.raises(cml.InputError, match="sample 1"):
            cml.read_demonstrations(path)
    else:
        assert cml.read_demonstrations(path)[0].positions.tolist() == [[0.5], [0.75]]
