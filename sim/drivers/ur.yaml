# A Universal Robots arm under ur_robot_driver, without a tf_prefix.
# Not run on a physical arm. `cml-robot doctor --settings ur` checks the names against your driver.
version: 1
robot: profiles/ur.yaml
# It follows the pendant's speed slider. From ROS 2 Lyrical on, use joint_trajectory_controller instead.
controller: scaled_joint_trajectory_controller
