"""Trajectory optimisation: a problem, its costs and constraints, and the search for a clear path."""
