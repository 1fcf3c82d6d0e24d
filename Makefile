PYTHON ?= python3
BIN := .venv/bin
# Many tests wait on processes, so there are two more workers than there are cores.
WORKERS ?= $(shell expr $$(getconf _NPROCESSORS_ONLN) + 2)
INSTALL := $(BIN)/python -m pip install -qq --disable-pip-version-check
# Runs and tests start Python hundreds of times, and each start would compile Town afresh.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test corpus lint bench schemas

run: .venv/.runs
	$(BIN)/town run

# Tests that need a program that is not installed are skipped, unless CI is set.
test: .venv/.tests
	$(BIN)/pytest -n $(WORKERS) --dist worksteal -q

# Slow runs on other people's packages, which it installs first.
corpus: .venv/.tests
	for script in tests/*/install*.sh; do $$script || exit 1; done
	$(BIN)/pytest -m corpus -q

lint: .venv/.tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.tests
	$(INSTALL) -e '.[bench]'
	$(BIN)/python -m bench

schemas: .venv/.runs
	$(BIN)/town schemas --out spec/schemas
	$(BIN)/python sdk/js/generate.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.runs: pyproject.toml | $(BIN)/python
	$(INSTALL) -e .
	@touch $@

.venv/.tests: pyproject.toml | $(BIN)/python
	$(INSTALL) -e '.[dev]'
	@touch $@ .venv/.runs
