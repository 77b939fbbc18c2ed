# The Panda writes the letter A around an obstacle. The demonstrations are generated (cml_robot/demo/letter.py).
robot: panda
demonstrations: [letter/*.csv]
clearance: 0.01
obstacles:
  - name: ball
    shape: sphere
    radius: 0.025
    position: [0.546, 0.038, 0.226]
