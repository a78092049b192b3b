PYTHON ?= python3
UV := $(or $(shell command -v uv),.tools/uv/bin/uv)
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: run test lint lock single-file

run: .venv/.runnable
	$(BIN)/weirgate serve $(ARGS)

test: $(INSTALLED)
	PATH="$(abspath $(dir $(UV))):$$PATH" $(BIN)/pytest -q -n 3 --dist loadfile $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/basedpyright

lock: $(UV)
	$(UV) pip compile pyproject.toml --universal --python-version 3.11 --all-extras --group dev \
		--no-header --no-annotate --quiet -o requirements.lock

# ARCH=aarch64 builds for 64-bit Arm Linux, and PYTHON_VERSION=3.12 for another Python.
single-file: $(INSTALLED)
	UV="$(UV)" $(BIN)/python scripts/single_file.py $(if $(ARCH),--arch $(ARCH)) \
		$(if $(PYTHON_VERSION),--python-version $(PYTHON_VERSION))

.tools/uv/bin/uv:
	$(PYTHON) -m venv .tools/uv
	.tools/uv/bin/pip install --quiet uv

$(BIN)/python: | $(UV)
	$(UV) venv --quiet --python $(PYTHON) .venv

.venv/.runnable: pyproject.toml requirements.lock | $(BIN)/python $(UV)
	$(UV) pip install --quiet --python $(BIN)/python --constraint requirements.lock --editable .
	touch $@

$(INSTALLED): .venv/.runnable
	$(UV) pip install --quiet --python $(BIN)/python --requirement requirements.lock
	touch $@
