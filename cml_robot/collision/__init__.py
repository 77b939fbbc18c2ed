"""Distances from the arm to its scene and to itself."""
