# Laid over the driver's URDF, which must include robotiq_description's 2F-85.
# Add whatever else is mounted on the flange under 'attached', or it is not checked.
version: 1
tool: robotiq_85_base_link
tool_offset: [0, 0, 0.145]  # the middle of the closed pads; open, they stand 13 mm farther back
held_joints: {robotiq_85_left_knuckle_joint: 0}
