PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-slow lint check-install

demo: $(VENV)/.package
	$(BIN)/tabcbm demo

# The tests of a file share their fits, and each worker loads its own TensorFlow. The workers fill
# the cores, so more threads would only wait for each other.
PYTEST := OPENBLAS_NUM_THREADS=1 TF_NUM_INTRAOP_THREADS=1 TF_NUM_INTEROP_THREADS=1 \
	$(BIN)/pytest --numprocesses=2 --dist=loadfile

test: $(VENV)/.dev
	$(PYTEST) -m "not slow"

test-slow: $(VENV)/.dev
	$(PYTEST) -m slow

# Ruff's cache misses a module that has moved while the file that imports it stayed as it was.
lint: $(VENV)/.dev
	$(BIN)/ruff check --no-cache .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# A wheel and a git URL, each in a new environment outside the checkout.
check-install:
	PYTHON=$(PYTHON) .ci/check-install

$(VENV)/.package: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.dev $(VENV)/.docs: $(VENV)/.%: $(VENV)/.package
	$(BIN)/python -m pip install --quiet --group $*
	touch $@

include r.mk
include docs.mk
