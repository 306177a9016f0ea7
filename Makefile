PYTHON ?= python3
BIN := .venv/bin
SOURCE := $(shell find src -name '*.py')

.PHONY: demo test lint bench wheel-check

demo: .venv/.base .venv/.kernels
	$(BIN)/plumbfit demo

test: .venv/.dev .venv/.kernels
	$(BIN)/pytest

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/.bench .venv/.kernels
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

# Numba does not notice an edit to a helper in another file, so any edit clears its cache.
.venv/.kernels: $(SOURCE) | $(BIN)/python
	find src -name '*.nb[ic]' -delete
	touch $@
