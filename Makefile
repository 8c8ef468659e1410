# Works with GNU make 3.81, which macOS ships. ARGS passes flags on: make verify ARGS="--engine native"
BIN = .venv/bin
PYTHONS = python3 python3.14 python3.13 python3.12 python3.11 python

.PHONY: verify quick test test-all lint

verify: .venv/has-turncheck
	@$(BIN)/turncheck verify $(ARGS)

quick: lint .venv/has-test
	$(BIN)/pytest -m quick --quiet --numprocesses 2 $(ARGS)

test: .venv/has-test
	$(BIN)/pytest -m "not slow" --numprocesses 2 --dist worksteal $(ARGS)

test-all: .venv/has-test
	$(BIN)/pytest --numprocesses 2 --dist worksteal $(ARGS)

lint: .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

.venv/made:
	@for python in $(if $(PYTHON),"$(PYTHON)",$(PYTHONS)); do \
	  if "$$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then \
	    "$$python" -m venv .venv && touch $@ && exit 0; \
	    echo "$$python cannot make a virtual environment. On Debian or Ubuntu: apt install python3-venv" >&2; \
	    exit 3; \
	  fi; \
	done; \
	echo "turncheck needs Python 3.11 or newer, and found none. Install one (brew install python," >&2; \
	echo "apt install python3-venv, or uv python install), or name yours: make PYTHON=/path/to/python" >&2; \
	exit 3

.venv/has-turncheck: .venv/made pyproject.toml constraints.txt
	@echo "Installing turncheck into .venv (about a minute)" >&2
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable . >&2
	@touch $@

.venv/has-test .venv/has-lint: .venv/has-%: .venv/has-turncheck
	@echo "Installing the $* tools into .venv" >&2
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable ".[$*]" >&2
	@touch $@
