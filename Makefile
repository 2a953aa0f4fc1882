PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo test lint verify bench

setup: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

demo: setup
	$(BIN)/herit demo --out build/demo

test: setup
	$(BIN)/python -m pytest -q

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

verify: setup
	$(BIN)/python -m verification $(CHECKS)

bench: setup
	$(BIN)/python -m benchmarks $(JOBS)
