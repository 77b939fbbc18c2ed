# The Panda was shown once how to put a block on a tray. Both have moved since, and a divider stands between them.
# The demonstration is generated (cml_robot/demo/pick.py).
robot: panda
demonstrations: [pick/1.csv]
taught_objects:
  - {name: block, position: [0.5, 0.2, 0.1]}
  - {name: tray, position: [0.48, -0.2, 0.055]}
objects:
  - {name: block, shape: box, size: [0.05, 0.03, 0.1], position: [0.42, 0.27, 0.1], orientation: [0, 0, 0.2588, 0.9659], symmetry: 2}
  - {name: tray, shape: cylinder, radius: 0.07, height: 0.01, position: [0.56, -0.24, 0.055], symmetry: round}
obstacles:
  - {name: table, shape: box, size: [0.5, 0.9, 0.04], position: [0.52, 0, 0.03]}
  - {name: divider, shape: box, size: [0.24, 0.015, 0.16], position: [0.49, 0, 0.13]}
