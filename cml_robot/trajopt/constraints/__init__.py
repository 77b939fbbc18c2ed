"""Constraints on a path, one kind to a file. ``base.Constraint`` says what each must provide."""
