"""Libraries that are installed only on request, with one of the package's extras."""

from __future__ import annotations

from importlib import import_module
from types import ModuleType

from cml_robot.errors import InputError


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """The module, or an error that says how to install it. ``purpose`` begins the sentence: "reading a.h5"."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"{purpose} needs {error.name}; install it with: pip install 'cml_robot[{extra}]'"
        ) from None
