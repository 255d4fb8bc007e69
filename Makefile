PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable
PRINT_SCHEMA := $(BIN)/python manage.py shell --verbosity 0 --command 'from api.graphql.schema import schema; print(schema)'

.PHONY: run test bench lint install constraints schema

# `make run ARGS="--port 9000"`; `make test ARGS="-k queue"`.
run: $(VENV)/.installed
	$(BIN)/stowage up $(ARGS)

# The whole suite runs on several cores. With ARGS, the tests run in one process.
test: install
	$(BIN)/pytest $(or $(ARGS),--numprocesses auto --maxprocesses 4 --dist loadfile)

# Needs KUBE_BIN, PostgreSQL and Redis: see docs/internals/performance.md.
bench: install
	$(BIN)/python -m benchmarks $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python manage.py makemigrations --check --dry-run
	$(BIN)/python manage.py spectacular --validate --fail-on-warn --file /dev/null
	$(PRINT_SCHEMA) | diff -u api/graphql/schema.graphql -

schema: install
	$(PRINT_SCHEMA) > api/graphql/schema.graphql

install: $(VENV)/.installed-dev

$(VENV)/.installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Stowage needs Python 3.11 or newer. Try: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) .
	@touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	$(INSTALL) '.[dev]'
	@touch $@

# Pins the newest versions. Run it with the oldest supported Python, so that the pins suit them all.
constraints:
	$(PYTHON) -m venv --clear build/pins
	build/pins/bin/python -m pip install --quiet --editable '.[dev]'
	build/pins/bin/python -m pip freeze --exclude-editable > constraints.txt
