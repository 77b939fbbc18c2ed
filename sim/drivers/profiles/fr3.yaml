# Laid over the driver's URDF. Add what is mounted on the flange under 'attached', or it is not checked.
version: 1
tool: fr3_hand_tcp
# The velocity limits shrink towards the ends of each range. These are libfranka's figures for system images before
# 5.9.0. A newer URDF gives its own, which then take their place; without 'fallback', both hold.
joint_limits:
  fr3_joint1:
    position_based_velocity_limits:
      {velocity_offset: 0.3, deceleration_limit: 6.0, lower: -2.7501, upper: 2.7501, fallback: true}
  fr3_joint2:
    position_based_velocity_limits:
      {velocity_offset: 0.2, deceleration_limit: 2.585, lower: -1.7918, upper: 1.7918, fallback: true}
  fr3_joint3:
    position_based_velocity_limits:
      {velocity_offset: 0.2, deceleration_limit: 3.5, lower: -2.9065, upper: 2.9065, fallback: true}
  fr3_joint4:
    position_based_velocity_limits:
      {velocity_offset: 0.3, deceleration_limit: 4.0, lower: -3.0481, upper: -0.1458, fallback: true}
  fr3_joint5:
    position_based_velocity_limits:
      {velocity_offset: 0.35, deceleration_limit: 17.0, lower: -2.8101, upper: 2.8101, fallback: true}
  fr3_joint6:
    position_based_velocity_limits:
      {velocity_offset: 0.35, deceleration_limit: 5.5, lower: 0.54092, upper: 4.5205, fallback: true}
  fr3_joint7:
    position_based_velocity_limits:
      {velocity_offset: 0.35, deceleration_limit: 17.0, lower: -3.0196, upper: 3.0196, fallback: true}
