"""Talking to an arm's driver, standing in for one, and checking one."""
