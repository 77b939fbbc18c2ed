# PyBullet's UFACTORY xArm 6 with UFACTORY's gripper, open. The limits are those of the profile xarm.
# At home the tool points down, and the fingers close along the base's y axis.
version: 1
urdf: pybullet://xarm/xarm6_with_gripper.urdf
tool: xarm_gripper_base_link
tool_offset: [0, 0, 0.16]  # between the fingertips
home: [0, -0.3, -1.2, 0, 1.5, 0]
held_joints: {drive_joint: 0}
extra_hulls: 0  # meshes are not split, so that stored plans still run
joint_limits:
  joint1: {max_acceleration: 19.9, max_jerk: 499}
  joint2: {max_acceleration: 19.9, max_jerk: 499}
  joint3: {max_acceleration: 19.9, max_jerk: 499}
  joint4: {max_acceleration: 19.9, max_jerk: 499}
  joint5: {max_acceleration: 19.9, max_jerk: 499}
  joint6: {max_acceleration: 19.9, max_jerk: 499}
