# `make demo` and `make test` create the environment when it is missing or setup.py has changed.
PYTHON ?= python3
VENV ?= .venv
TORCH_VERSION ?= 2.13.0
TORCH_INDEX ?= https://download.pytorch.org/whl/cpu
CONSTRAINTS ?=

BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --disable-pip-version-check $(addprefix --constraint ,$(CONSTRAINTS))
FLOOR_PYTHON := $(if $(filter file,$(origin PYTHON)),python3.10,$(PYTHON))
INSTALLED := $(VENV)/.installed
# The rclpy wheels must never sit beside a system ROS.
EXTRAS := $(if $(ROS_DISTRO),test,ros,test)
# Set by the rclpy wheels of a calling Python, this would stop those of $(VENV) from starting.
unexport _ROS_WHEELS_BOOTSTRAP_COMPLETE
# The tests start hundreds of Python processes, and each would compile the whole package again.
unexport PYTHONDONTWRITEBYTECODE

# A file's tests stay together, since they share fixtures such as a running node graph.
PYTEST := -m pytest --numprocesses 2 --dist loadfile

.PHONY: demo docs pictures test test-floor lint install torch

demo: $(INSTALLED)
	$(BIN)/cml-robot demo --scenario pick $(ARGS)

# The site goes to out/site. A broken link fails the build.
docs: $(INSTALLED)
	$(BIN)/python docs/tools/reference.py
	$(BIN)/mkdocs build

pictures: $(INSTALLED)
	$(BIN)/python docs/tools/pictures.py

test: lint
	$(BIN)/python $(PYTEST) $(ARGS)

# The tests on the oldest supported versions, which are those of ROS 2 Humble.
test-floor:
	@[ -x .venv-floor/bin/python ] || $(FLOOR_PYTHON) -c 'import sys; sys.exit(sys.version_info[:2] != (3, 10))' \
	|| { echo "test-floor needs Python 3.10; set PYTHON." >&2; exit 1; }
	$(MAKE) install PYTHON=$(FLOOR_PYTHON) VENV=.venv-floor CONSTRAINTS=constraints-floor.txt TORCH_VERSION=2.0.1
	.venv-floor/bin/python $(PYTEST) $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(INSTALLED)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit("cml_robot needs Python 3.10 or newer; set PYTHON." if sys.version_info < (3, 10) else 0)'
	$(PYTHON) -m venv $(if $(ROS_DISTRO),--system-site-packages) $(VENV) || { rm -f $@; exit 1; }
	touch $(VENV)/COLCON_IGNORE

# On Linux, PyPI's torch brings several GB of CUDA. So look for a CPU build first: where pip already
# looks, then on PyTorch's index, briefly. Its dependencies come from the usual index afterwards.
torch: | $(BIN)/python
	@$(BIN)/python -c 'import importlib.util, sys; sys.exit(not importlib.util.find_spec("torch"))' \
	|| [ "$$(uname -s)" != Linux ] \
	|| { echo "Installing torch for the CPU"; $(PIP) --quiet --no-deps 'torch==$(TORCH_VERSION)+cpu' 2>/dev/null; } \
	|| $(PIP) --no-deps --retries 1 --timeout 15 --index-url $(TORCH_INDEX) torch \
	|| echo "No CPU build of torch was found; pip will take its default one, which can be several GB." >&2

$(INSTALLED): setup.py $(CONSTRAINTS) | torch
	$(PIP) --editable '.[$(EXTRAS)]'
	touch $@
