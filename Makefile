# Every target makes its own virtual environment and builds heapsnap in it first.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
export PATH := $(abspath $(BIN)):$(PATH)
SOURCES := pyproject.toml setup.py $(shell find heapsnap_ext -name '*.pyx' -o -name '*.pxd' -o -name '*.[ch]')

.PHONY: demo test test-install lint perf clean

demo: $(VENV)/built
	mkdir -p build
	$(CC) -O2 -g docs/examples/word_count.c -o build/word_count
	$(BIN)/heapsnap run -q -o build/demo.hs build/word_count
	$(BIN)/heapsnap print build/demo.hs

test: $(VENV)/extra-test
	$(BIN)/python -m pytest -n auto $(PYTEST_ARGS)

test-install: $(VENV)/extra-test
	$(BIN)/python -m pytest -n 3 tests/installs.py

lint: $(VENV)/extra-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy $(wildcard perf/*.py)
	$(BIN)/cython-lint heapsnap_ext/*/*.pyx

perf: $(VENV)/extra-perf
	$(BIN)/python -m perf $(PERF_ARGS)

clean:
	rm -rf $(VENV) build dist *.egg-info heapsnap_ext/*.so heapsnap_ext/*/*.so

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/built: $(SOURCES) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	$(BIN)/python -m compileall -q heapsnap
	touch $@

$(VENV)/extra-%: $(SOURCES) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[$*]'
	$(BIN)/python -m compileall -q heapsnap
	touch $@ $(VENV)/built
