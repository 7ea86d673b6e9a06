# Every target sets up what it needs in .venv. Only Python 3.11+, git and make are required.
PYTHON ?= python3
ARGS ?= query agent-latency
BIN := .venv/bin

.PHONY: run demo test lint docs bench lock setup

run: setup
	@$(BIN)/ccwatch $(ARGS)

demo: setup
	@$(BIN)/ccwatch demo $(ARGS)

test: setup
	$(BIN)/python -m pytest

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: setup
	$(BIN)/python docs/generate.py

bench: setup
	benchmarks/run $(SUITES)

# Needs uv on the PATH.
lock:
	uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		--all-extras --group dev pyproject.toml --output-file requirements.lock

setup: .venv/ready
	@$(BIN)/python -m compileall -q ccwatch

.venv/ready: pyproject.toml requirements.lock
	@echo "Setting up .venv" >&2
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "ccwatch needs Python 3.11 or later: try make PYTHON=python3.12")'
	@$(PYTHON) -m venv .venv
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check -r requirements.lock >&2
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-deps --editable . >&2
	@touch $@
