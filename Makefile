PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow lint audit bench openapi sdk requirements

demo: .venv/runtime
	$(BIN)/veilstat demo

PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile
test: .venv/tools
	$(PYTEST) -m 'not slow'

test-slow: .venv/tools
	$(PYTEST) -m slow

lint: .venv/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

audit: .venv/tools
	VEILSTAT_AUDIT_EFFORT=20 $(BIN)/pytest --numprocesses auto $$(find tests -name 'test_*audit.py')
	$(BIN)/pytest tests/veilstat/dp/joins/check_generated_joins.py
	$(BIN)/pytest -s tests/timing/check_response_times.py

BENCHMARKS := queries defaults warehouse tables sql_clients spark files versions risk local geo tracks \
	anonymize synthesis jobs load soak shapes interfaces
bench: .venv/tools
	for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name || exit; done

openapi: .venv/runtime
	$(BIN)/python sdk/python/generate_requests.py
	$(BIN)/veilstat openapi > openapi/openapi.json

# Needs npm and Java.
sdk:
	PYTHON=$(PYTHON) sdk/generators/generate

# Needs uv. Keeps the pins that still fit; delete the first two files to take the newest.
# The third has every dependency at its lower bound, with the tools that fit them.
PIN := uv pip compile --quiet --python-version 3.11 --no-header --no-annotate pyproject.toml
requirements:
	$(PIN) --universal --all-extras --group dev --output-file requirements-dev.txt
	$(PIN) --universal --constraints requirements-dev.txt --output-file requirements.txt
	$(PIN) --python-platform linux --all-extras --resolution lowest-direct | \
	$(PIN) --python-platform linux --all-extras --group dev --constraints - \
		--output-file requirements-lowest.txt

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/runtime: requirements.txt pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --requirement requirements.txt --editable .
	touch $@

.venv/tools: requirements-dev.txt pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --requirement requirements-dev.txt --editable .
	touch $@ .venv/runtime
