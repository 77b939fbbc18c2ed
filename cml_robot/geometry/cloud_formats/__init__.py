"""Readers of point clouds. Each takes bytes, and returns all the points (N, 3) that they state or refuses them."""
