"""Planners in processes of their own, so that each can have its own interpreter or checkout.

The scripts in ``servers/`` run there. They are started by path, and import nothing from ``benchmarks``.
"""
