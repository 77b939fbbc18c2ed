"""Calls to running nodes, from a process that is not one of them."""
