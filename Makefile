PYTHON ?= python3
BIN := .venv/bin

.PHONY: lab test lint bench

lab: .venv/has-lab
	$(BIN)/nbmodel lab

test: .venv/has-test
	$(BIN)/python -m pytest -n 2 --dist loadgroup

lint: .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/has-bench
	$(BIN)/python -m benchmarks

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-lab: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e .
	touch $@

.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e ".[$*]"
	touch $@
