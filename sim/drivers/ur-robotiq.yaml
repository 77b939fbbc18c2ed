# A Universal Robots arm with a Robotiq 2F-85, under ur_robot_driver and ros2_robotiq_gripper, without prefixes.
# The driver's URDF must hold both.
# Not run on a physical arm. `cml-robot doctor --settings ur-robotiq` checks the names against your driver.
version: 1
robot: profiles/ur-robotiq.yaml
# It follows the pendant's speed slider. From ROS 2 Lyrical on, use joint_trajectory_controller instead.
controller: scaled_joint_trajectory_controller

gripper_controller: robotiq_gripper_controller
gripper_kind: position
gripper_joint: robotiq_85_left_knuckle_joint
gripper_open: 0
gripper_closed: 0.7929  # the driver's gripper_closed_position
