import json

import numpy as np
import pytest
from click.testing import CliRunner

import cml_robot as cml
from cml_robot.cli.main import main
from tests.demos.recordings import (
    RANGES,
    SO101,
    SO101_NAMES,
    folded_episode,
    servo_values,
    write_lerobot,
    write_small_arm,
    write_so101_dataset,
)

RADIANS, JAW = folded_episode()


def dataset(root, values):
    return write_lerobot(root, [np.c_[values, JAW]], SO101_NAMES)


def calibration(path, ranges):
    motors = {
        name: {"drive_mode": 0, "range_min": 100, "range_max": 100 + int(span)}
        for name, span in zip(SO101, ranges)
    }
    path.write_text(json.dumps(motors))
    return path


@pytest.mark.parametrize("unit, other", [("deg", "normalised"), ("normalised", "deg")])
def test_the_unit_and_the_calibration_are_found_from_the_values(unit, other, tmp_path):
    values, exact = servo_values(RADIANS * 0.7, unit)  # within ±100 either way
    root = dataset(tmp_path, values)
    (take,) = cml.read_demonstrations(root)
    assert take.joint_names == SO101
    np.testing.assert_allclose(take.positions, exact, atol=1e-6)
    with pytest.raises(cml.InputError, match=f"says {other}"):
        cml.read_demonstrations(root, units=other)


def test_filtered_values_need_an_option(tmp_path):
    values = RADIANS * 4095 / (2 * np.pi) / RANGES * 200
    root = dataset(tmp_path / "a", values * 0.9)
    with pytest.raises(cml.InputError, match="'units' to deg, or 'calibration'"):
        cml.read_demonstrations(root)
    (take,) = cml.read_demonstrations(root, calibration=calibration(tmp_path / "arm.json", RANGES))
    np.testing.assert_allclose(take.positions, RADIANS * 0.9, atol=1e-6)
    (take,) = cml.read_demonstrations(dataset(tmp_path / "b", RADIANS))
    np.testing.assert_allclose(take.positions, RADIANS, atol=1e-6)


def test_another_arms_calibration_is_refused(tmp_path):
    root = write_so101_dataset(tmp_path / "a")
    with pytest.raises(cml.InputError, match="not recorded with.*elbow_flex"):
        cml.read_demonstrations(
            root, calibration=calibration(tmp_path / "arm.json", RANGES + [0, 0, 3, 0, 0])
        )


def test_a_small_release_is_an_event_and_a_grasp_is_dated_to_its_end(tmp_path):
    (take,) = cml.read_demonstrations(write_so101_dataset(tmp_path))
    assert [closes for _, closes in take.gripper] == [False, True, False]
    np.testing.assert_allclose([at for at, _ in take.gripper], np.array([51, 98, 159]) / 30, atol=0.04)


def test_only_the_ends_are_trimmed(tmp_path):
    robot = cml.Robot.load(write_small_arm(tmp_path / "arm.urdf"))
    radians = RADIANS * [1, 1, 1.03, 1, 1]  # the elbow rests 0.05 rad past its limit
    radians[:, 3] += 1.0 * np.exp(
        -(((np.arange(240) - 100) / 15) ** 2)
    )  # and the wrist meets its own on the way
    (take,) = cml.read_demonstrations(dataset(tmp_path / "a", servo_values(radians, "deg")[0]), robot)
    assert "trimmed" in take.notes[-1]
    assert take.positions[:, 2].max() < 1.69
    assert take.positions[:, 3].max() > 1.66
    assert take.duration > 6


def test_an_episode_is_certified_and_simulated_on_the_makers_model(data_dir, tmp_path):
    urdf = data_dir / "robots/so101/so101_new_calib.urdf"
    write_so101_dataset(tmp_path / "set")
    (tmp_path / "a.yaml").write_text(f"robot: {urdf}\ndemonstrations: [set]")
    result = CliRunner().invoke(
        main, ["plan", str(tmp_path / "a.yaml"), "--out", str(tmp_path), "--simulate", "--budget", "60"]
    )
    assert result.exit_code == 0, result.output
    report = json.loads((tmp_path / "report.json").read_text())
    assert any("trimmed" in note for note in report["notes"])
    assert [event["action"] for event in report["gripper"]] == ["open", "close", "open"]
    assert not report["executed"]["collisions"]
