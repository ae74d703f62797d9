# Everything happens in VENV, which the first target that needs it makes with PYTHON and PINS.
PYTHON ?= python3
VENV ?= .venv
ifeq ($(shell uname -sm),Darwin x86_64)
PINS ?= .ci/intel-mac.txt
endif
PINS ?= constraints.txt
BUILD ?= build
WORKERS ?= 2
BIN := $(VENV)/bin
CORE := $(shell find pgaslab/core pgaslab/records* -type f ! -name '*.pyc')
PIP := $(BIN)/python -m pip install --quiet
PYTEST := $(BIN)/python -m pytest
IN_PARALLEL := -n $(WORKERS) --dist loadscope --no-loadscope-reorder
# The tests start hundreds of processes, and this would have each compile what it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: lab test test-all check build clean

lab: $(VENV)/lab $(VENV)/core  ## Open the course in JupyterLab.
	$(BIN)/pgaslab lab $(ARGS)

test: $(VENV)/test $(VENV)/core  ## Run the quick tier, or in one process whatever tests ARGS names.
	$(PYTEST) $(or $(ARGS),-m "not slow" $(IN_PARALLEL))

test-all: test  ## Then run the slow tier, of which some needs root or Chromium.
	$(PYTEST) -m "slow and not alone" $(IN_PARALLEL)
	$(PYTEST) -m alone

check: $(VENV)/dev $(VENV)/core  ## Lint, and check the types, the stubs and the layers.
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/stubtest --concise pgaslab.core._core pgaslab.core._hooks pgaslab.core._detector pgaslab.core._roofs \
		pgaslab.core._irregular
	$(BIN)/lint-imports

build: $(VENV)/core  ## Compile the core, if it has changed.

clean:
	rm -rf $(VENV) $(BUILD) .ci/envs

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "pgaslab needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/tools: $(PINS) | $(BIN)/python
	@echo "Installing pgaslab into $(VENV). The first time takes a few minutes."
	$(PIP) -c $(PINS) scikit-build-core cython numpy cmake ninja
	@touch $@

# Editable, and with a build folder that stays, so that only a changed core is compiled again.
EDITABLE := PATH="$(abspath $(BIN)):$$PATH" SKBUILD_BUILD_DIR=$(BUILD) \
            $(PIP) -c $(PINS) --no-build-isolation --editable

# Numba and MPI take too long to compile, so a machine that has no wheel for one goes without.
WHEELS := $(PIP) --only-binary :all:

$(VENV)/lab: $(VENV)/tools pyproject.toml
	$(EDITABLE) ".[lab]"
	$(WHEELS) -c $(PINS) numba 2>/dev/null || $(WHEELS) "numba>=0.61" || \
	    echo "Numba could not be installed. All works but @jit, which some lessons use."
	$(WHEELS) -c $(PINS) mpi4py mpich || \
	    echo "MPI could not be installed. All works but other hosts, and MPI in lessons 15 and 16."
	@touch $@ $(VENV)/core

$(VENV)/test: $(VENV)/tools pyproject.toml
	$(EDITABLE) ".[test]"
	@touch $@ $(VENV)/core

$(VENV)/dev: $(VENV)/tools pyproject.toml
	$(EDITABLE) ".[dev]"
	@touch $@ $(VENV)/test $(VENV)/core

$(VENV)/core: $(VENV)/tools $(CORE)
	$(EDITABLE) . --no-deps
	@touch $@
