"""An arm in PyBullet, and a model of the controller that drives it."""
