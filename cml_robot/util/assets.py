"""Where the shipped files, the user's store and the cache are."""

from __future__ import annotations

import os
from pathlib import Path

import platformdirs

from cml_robot.errors import CmlError

_NAME = "cml_robot"


def asset_path(relative: str) -> Path:
    """Return a shipped file or folder, such as ``sim/robots/panda.yaml``. It need not exist."""
    return _asset_root() / relative


def data_home() -> Path:
    """Return the store's folder: ``$CML_ROBOT_HOME``, else the user's data directory. It is not created."""
    return _from_environment("CML_ROBOT_HOME") or platformdirs.user_data_path(_NAME)


def cache_home() -> Path:
    """Return the folder for what can be derived again: ``$CML_ROBOT_CACHE``, else the user's cache.

    It is not created.
    """
    return _from_environment("CML_ROBOT_CACHE") or platformdirs.user_cache_path(_NAME)


def package_parents() -> list[Path]:
    """Return the folders in which ``package://`` looks for a ROS package's folder, in order."""
    prefixes = os.getenv("AMENT_PREFIX_PATH", "").split(os.pathsep)
    sources = os.getenv("ROS_PACKAGE_PATH", "").split(os.pathsep)
    installed = [Path(prefix, "share") for prefix in prefixes if prefix]
    return installed + [Path(folder) for folder in sources if folder]


def _from_environment(variable: str) -> Path | None:
    value = os.environ.get(variable)
    return Path(value).expanduser().absolute() if value else None


def _asset_root() -> Path:
    # pip (venv, --user, --prefix, --target) and colcon all put share/ beside some ancestor of the package,
    # and the nearest is this copy's own. Neither sys.prefix nor the ament index covers every case.
    package = Path(__file__).resolve().parents[1]
    for root in (package.parent, *(parent / "share" / _NAME for parent in package.parents)):
        if (root / "package.xml").is_file() and (root / "sim").is_dir():
            return root
    raise CmlError(f"The data files of {_NAME} were not installed with {package}; install the package again.")
