# Each target installs what it needs into .venv. Only Python 3.11+, git and make are required.
PYTHON ?= python3
ARGS ?= query agent-latency
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint requirements.lock

.PHONY: run demo test lint docs bench lock setup setup-all

run: setup
	@$(BIN)/ccwatch $(ARGS)
ifeq ($(origin ARGS),file)
	@if $(BIN)/ccwatch status | grep -q '^! No transcripts found'; then \
		printf '\nSAMPLE DATA, not yours. This is the output of: ccwatch demo $(ARGS)\n\n'; \
		$(BIN)/ccwatch demo $(ARGS); \
	fi
endif

demo: setup
	@$(BIN)/ccwatch demo $(ARGS)

test: setup .venv/has-test
	$(BIN)/python -m pytest --ignore tests/external --numprocesses auto --maxprocesses 8 --dist worksteal

lint: .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: setup .venv/has-test
	$(BIN)/python docs/generate.py

bench: setup-all
	benchmarks/run $(SUITES)

# Needs uv on the PATH.
lock:
	uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		--all-extras --group dev pyproject.toml --output-file requirements.lock

setup: .venv/ready
	@$(BIN)/python -m compileall -q ccwatch

setup-all: setup .venv/has-dev

# ccwatch without its extras. pip is upgraded because older versions lack --group.
.venv/ready: pyproject.toml requirements.lock
	@echo "Setting up .venv" >&2
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "ccwatch needs Python 3.11 or later: try make PYTHON=python3.12")'
	@$(PYTHON) -m venv .venv
	@$(INSTALL) pip --editable . >&2
	@touch $@

# The extras, and one dependency group of pyproject.toml.
.venv/has-%: .venv/ready
	@echo "Adding the extras and the $* tools to .venv" >&2
	@$(INSTALL) --group $* --editable '.[all]' >&2
	@touch $@
