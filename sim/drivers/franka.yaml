# A Franka FR3 with its hand, under franka_ros2 with the controllers of franka_fr3_moveit_config.
# Not run on a physical arm. `cml-robot doctor --settings franka` checks the names against your driver.
version: 1
robot: profiles/fr3.yaml
controller: fr3_arm_controller
# The measured states. /joint_states is a relay that goes on repeating them after the driver has died.
joint_states: franka/joint_states
# The controller is a PD on effort, so friction leaves the arm short of its goal.
arrival_tolerance: 0.02

# The hand is a plain node, not a controller. Before franka_ros2 2.0 it is called fr3_gripper.
gripper_controller: franka_gripper
gripper_action: gripper_action
gripper_states: franka_gripper/joint_states
gripper_kind: width
gripper_open: 0.04  # of one finger
