# Everything happens in .venv, which the first target that needs it makes.
PYTHON ?= python3
BIN := .venv/bin
CORE := $(wildcard pgaslab/core/*.pyx pgaslab/core/*.pxi pgaslab/core/*.h) \
        pgaslab/core/CMakeLists.txt pgaslab/core/generate.py pgaslab/records.py
PIP := $(BIN)/python -m pip install --quiet

.PHONY: lab test check build clean

lab: .venv/lab .venv/core  ## Open the course in JupyterLab.
	$(BIN)/pgaslab lab $(ARGS)

test: .venv/dev .venv/core  ## Run the tests.
	$(BIN)/python -m pytest $(ARGS)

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

.venv/lab .venv/dev: .venv/%: .venv/tools pyproject.toml
	$(EDITABLE) ".[$*]"
	@touch $@ .venv/core

.venv/core: .venv/tools $(CORE)
	$(EDITABLE) . --no-deps
	@touch $@
