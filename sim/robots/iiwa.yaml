# PyBullet's KUKA LBR iiwa 14 R820, without a tool. The speeds are those that KUKA publishes, rounded down.
# The acceleration and jerk limits are this project's cautious choice.
version: 1
urdf: pybullet://kuka_iiwa/model.urdf
tool: lbr_iiwa_link_7
home: [0, 0.3, 0, -1.5, 0, 1.3, 0]
extra_hulls: 0  # meshes are not split, so that stored plans still run
joint_limits:
  lbr_iiwa_joint_1: {max_velocity: 1.483, max_acceleration: 5, max_jerk: 250}
  lbr_iiwa_joint_2: {max_velocity: 1.483, max_acceleration: 5, max_jerk: 250}
  lbr_iiwa_joint_3: {max_velocity: 1.745, max_acceleration: 5, max_jerk: 250}
  lbr_iiwa_joint_4: {max_velocity: 1.308, max_acceleration: 5, max_jerk: 250}
  lbr_iiwa_joint_5: {max_velocity: 2.268, max_acceleration: 5, max_jerk: 250}
  lbr_iiwa_joint_6: {max_velocity: 2.356, max_acceleration: 5, max_jerk: 250}
  lbr_iiwa_joint_7: {max_velocity: 2.356, max_acceleration: 5, max_jerk: 250}
