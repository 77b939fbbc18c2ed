"""A stand-in for the Franka FR3, and libfranka's velocity limits, worked out apart from the package."""

from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import yaml
from scipy.interpolate import BPoly

from cml_robot.robot.profile import load_profile
from cml_robot.robot.robot import Robot

# The figures of libfranka's rate_limiting.h.
TOP_SPEED = np.array([2.62, 2.62, 2.62, 2.62, 5.26, 4.18, 5.26])
OFFSET = np.array([0.30, 0.20, 0.20, 0.30, 0.35, 0.35, 0.35])
GAIN = np.array([12.0, 5.17, 7.0, 8.0, 34.0, 11.0, 34.0])
LOWER_END = np.array([-2.7501, -1.7918, -2.9065, -3.0481, -2.8101, 0.54092, -3.0196])
UPPER_END = np.array([2.7501, 1.7918, 2.9065, -0.1458, 2.8101, 4.5205, 3.0196])
TOLERANCE = 1e-3
DEAD_ZONE = (OFFSET + TOLERANCE) ** 2 / GAIN
# The position limits of franka_description 1.0.1.
LOWER = np.array([-2.7437, -1.7837, -2.9007, -3.0421, -2.8065, 0.5445, -3.0159])
UPPER = np.array([2.7437, 1.7837, 2.9007, -0.1518, 2.8065, 4.5169, 3.0159])

_OVERLAY = Path(__file__).resolve().parents[2] / "sim/drivers/profiles/fr3.yaml"


def allowed_speeds(distances):
    """Towards ends that are ``distances`` (..., 7) away. Standing still is always allowed."""
    curve = np.clip(np.sqrt(np.maximum(GAIN * distances, 0)) - OFFSET, 0, TOP_SPEED)
    return np.maximum(curve - TOLERANCE, 0)


def peak_share(trajectory, samples=40):
    """The most of an allowed speed that is used, at ``samples`` times in each piece of SciPy's own polynomial."""
    knots = np.stack([trajectory.positions, trajectory.velocities, trajectory.accelerations], axis=1)
    sent = BPoly.from_derivatives(trajectory.times, knots)
    times = np.linspace(trajectory.times[:-1], trajectory.times[1:], samples).ravel()
    positions = sent(times)
    velocities = sent(times, 1)
    allowed = allowed_speeds(np.where(velocities > 0, UPPER_END - positions, positions - LOWER_END))
    return ((np.abs(velocities) - 2e-9) / np.maximum(allowed, 1e-100)).max()


def build_fr3(overlay=True, elements=False, acceleration=10.0, jerk=5000.0):
    """The Panda's body with the FR3's joints.

    Args:
        overlay: Whether the shipped profile gives the position-based limits.
        elements: Whether the URDF does.
    """
    panda = load_profile("panda")
    root = ElementTree.fromstring(panda.urdf.replace(b"panda_joint", b"fr3_joint"))
    shipped = yaml.safe_load(_OVERLAY.read_text())["joint_limits"]
    joint_limits = {}
    for index in range(7):
        name = f"fr3_joint{index + 1}"
        joint = root.find(f"joint[@name='{name}']")
        joint.remove(joint.find("safety_controller"))
        lower, upper = (LOWER_END, UPPER_END) if elements else (LOWER, UPPER)
        joint.find("limit").attrib.update(
            lower=str(lower[index]), upper=str(upper[index]), velocity=str(TOP_SPEED[index])
        )
        if elements:
            figures = {"velocity_offset": str(OFFSET[index]), "deceleration_limit": str(GAIN[index] / 2)}
            ElementTree.SubElement(joint, "position_based_velocity_limits", figures)
        rates = {"max_acceleration": acceleration, "max_jerk": jerk}
        joint_limits[name] = {**(shipped[name] if overlay else {}), **rates}
    return Robot(replace(panda, name="fr3", urdf=ElementTree.tostring(root), joint_limits=joint_limits))
