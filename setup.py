"""Metadata and data files, for both pip and colcon."""

from pathlib import Path

from setuptools import find_namespace_packages, setup

NAME = "cml_robot"
NODES = ["fitter", "learner", "adaptation", "executor", "simulator", "viewer", "demo"]
OPTIONAL = {
    "lerobot": ["pyarrow>=14"],
    "hdf5": ["h5py>=3.6"],
    "excel": ["openpyxl>=3.0.9"],
    "dask": ["distributed>=2023.9"],
}


def shared(*folders):
    """List the files under these folders as `data_files` entries, keeping their layout."""
    return [
        (f"share/{NAME}/{path.parent.as_posix()}", [path.as_posix()])
        for folder in folders
        for path in sorted(Path(folder).rglob("*"))
        if path.is_file() and "__pycache__" not in path.parts
    ]


readme = Path("README.md")
setup(
    name=NAME,
    version="0.2.0",
    description="Show a robot arm a job once; it does it wherever the objects are, proved clear first",
    long_description=readme.read_text(encoding="utf-8") if readme.is_file() else "",
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    packages=find_namespace_packages(include=[NAME, f"{NAME}.*"]),
    package_data={NAME: ["py.typed"], f"{NAME}.report.page": ["*"]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        *shared("examples", "launch", "models", "sim"),
    ],
    zip_safe=False,
    python_requires=">=3.10",
    # Keep the lower bounds in step with constraints-floor.txt, on which `make test-floor` runs.
    install_requires=[
        "backports.zstd>=1.0; python_version < '3.14'",  # for compressed bags
        "beautifulsoup4>=4.10",  # for UnicodeDammit, which turns bytes into text
        "click>=8.0",
        "filelock>=3.6",
        "Jinja2>=3.0",
        "joblib>=1.4",  # returns results as they come
        "mapbox-earcut>=1.0",
        "matplotlib>=3.5",
        "numba>=0.55",
        "numpy>=1.21",
        "platformdirs>=2.5",
        "pybullet>=3.2.7",  # the wheel of 3.2.6 does not import under NumPy 1.21
        "python-neo-lzf>=0.3.5",  # for compressed PCD files
        "PyYAML>=5.4.1",
        "rosbags>=0.11",  # reads a .db3 file without its folder
        "scikit-learn>=0.23.2",
        "scipy>=1.8",
        "threadpoolctl>=3.1",
        "torch>=2.0",
        "tqdm>=4.57",
        "trimesh>=3.9.43",
        "urdf-parser-py>=0.0.4",
        "xacro>=2.1.1",
    ],
    extras_require={
        # Community wheels, for machines without ROS. Never install them beside a system ROS.
        "ros": ["ros-rclpy[fastrtps]", "ros-common-interfaces"],
        **OPTIONAL,
        "benchmarks": ["movement_primitives", "ompl", "pytransform3d", "toppra"],
        "test": [
            *(library for libraries in OPTIONAL.values() for library in libraries),
            "daqp>=0.6",  # checks our QP solver
            "griffe",  # reads docstrings for the manual
            "import-linter>=2.15",
            "mkdocs>=1.6,<2",
            "mypy",
            "pycollada>=0.7",
            "pytest>=7",
            "pytest-xdist",
            "ruff",
            "setuptools>=70.1",
            "types-PyYAML",
        ],
    },
    entry_points={
        "console_scripts": [
            f"cml-robot = {NAME}.cli.main:main",
            *(f"cml_{node} = {NAME}.ros.nodes.{node}:main" for node in NODES),
        ]
    },
)
