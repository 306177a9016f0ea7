PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench wheel-check

demo: .venv/.base
	$(BIN)/plumbfit demo

test: .venv/.dev
	$(BIN)/pytest

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: .venv/.bench
	$(BIN)/python -m benchmarks $(ARGS)

# Builds the wheel, and runs the demo from a fresh environment outside the checkout.
wheel-check: $(BIN)/python
	set -e; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; \
	$(PYTHON) -m venv "$$scratch/env"; \
	"$$scratch/env/bin/pip" wheel --quiet --no-deps --wheel-dir "$$scratch" .; \
	"$$scratch/env/bin/pip" install --quiet "$$scratch"/plumbfit-*.whl; \
	cd "$$scratch" && env/bin/plumbfit demo --plot demo.png

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.dev .venv/.bench: .venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
