# Everything happens in .venv, which the first target that needs it makes.
PYTHON ?= python3
WORKERS ?= 2
BIN := .venv/bin
CORE := $(wildcard pgaslab/core/*.pyx pgaslab/core/*.pxi pgaslab/core/*/*.pxi pgaslab/core/*.h) \
        pgaslab/core/CMakeLists.txt pgaslab/core/generate.py pgaslab/records.py
PIP := $(BIN)/python -m pip install --quiet

.PHONY: lab test check build clean

lab: .venv/lab .venv/core  ## Open the course in JupyterLab.
	$(BIN)/pgaslab lab $(ARGS)

test: .venv/dev .venv/core  ## Run all tests in parallel, or those in ARGS one by one.
	@# Hundreds of processes import these, and PYTHONDONTWRITEBYTECODE would have each compile them.
	@$(BIN)/python -m compileall -q pgaslab kernels
ifdef ARGS
	$(BIN)/python -m pytest $(ARGS)
else
	$(BIN)/python -m pytest -m "not alone" -n $(WORKERS) --dist loadscope --no-loadscope-reorder
	$(BIN)/python -m pytest -m alone
endif

check: .venv/dev .venv/core  ## Lint, check types and check the layers.
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

build: .venv/core  ## Compile the core, if it has changed.

clean:
	rm -rf .venv build

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "pgaslab needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/tools: constraints.txt | $(BIN)/python
	@echo "Installing pgaslab into .venv. The first time takes a few minutes."
	$(PIP) -c constraints.txt scikit-build-core cython numpy cmake ninja
	@touch $@

# Editable, and with a build folder that stays, so that only a changed core is compiled again.
EDITABLE := PATH="$(CURDIR)/$(BIN):$$PATH" SKBUILD_BUILD_DIR=build \
            $(PIP) -c constraints.txt --no-build-isolation --editable

# Numba and MPI take too long to compile, so a machine that has no wheel for one goes without.
WHEELS := $(PIP) --only-binary :all:

.venv/lab: .venv/tools pyproject.toml
	$(EDITABLE) ".[lab]"
	$(WHEELS) -c constraints.txt numba 2>/dev/null || $(WHEELS) "numba>=0.61" || \
	    echo "Numba could not be installed. All works but @jit, which some lessons use."
	$(WHEELS) -c constraints.txt mpi4py mpich || \
	    echo "MPI could not be installed. All works but other hosts, and MPI in lessons 15 and 16."
	@touch $@ .venv/core

.venv/dev: .venv/tools pyproject.toml
	$(EDITABLE) ".[dev]"
	@touch $@ .venv/core

.venv/core: .venv/tools $(CORE)
	$(EDITABLE) . --no-deps
	@touch $@
