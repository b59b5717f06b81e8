PYTHON ?= python3
BIN := .venv/bin

.PHONY: test lint demo fuzz

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

test: .venv/installed
	$(BIN)/python -m pytest

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The demo needs none of the tests' compilers.
.venv/runnable: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

demo: .venv/runnable
	$(BIN)/relower port "$$($(BIN)/python -m tools.corpus cpm-kernels)" --to sm_120 --overwrite

fuzz: .venv/installed
	$(BIN)/python -m tools.fuzz_containers 100000
