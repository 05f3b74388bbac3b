PYTHON ?= python3
BIN := .venv/bin
SOURCES := $(shell find appliance calibration drivers simulators -name '*.py')
BENCHMARKS := conversion registration thesis_parts thesis_methods instrument plans calibration \
	simulator commands service operation web

.PHONY: demo test lint benchmark accuracy endurance pins

demo: .venv/runtime .venv/kernels
	$(BIN)/sweepguide demo

test: .venv/test .venv/kernels
	$(BIN)/pytest

lint: .venv/test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npm --prefix tests/web ci --ignore-scripts --no-audit --no-fund
	npm --prefix tests/web run check

benchmark: .venv/benchmark .venv/kernels
	set -e; for name in $(BENCHMARKS); do OPENBLAS_NUM_THREADS=1 $(BIN)/python -m tests.benchmarks.$$name; done

accuracy: .venv/test .venv/kernels
	$(BIN)/python -m tests.benchmarks.accuracy
	$(BIN)/python -m tests.benchmarks.breathing
	$(BIN)/python -m tests.benchmarks.instrument_accuracy

endurance: .venv/test .venv/kernels
	$(BIN)/python -m tests.benchmarks.faults
	$(BIN)/python -m tests.benchmarks.soak

# Rewrites the pin file from what is installed, after an upgrade that has passed the tests.
pins: .venv/benchmark
	$(BIN)/pip list --format=freeze --exclude sweepguide --exclude pip --exclude setuptools > constraints.txt

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/runtime: EXTRAS :=
.venv/test: EXTRAS := [test]
.venv/benchmark: EXTRAS := [test,benchmark]
.venv/runtime .venv/test .venv/benchmark: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing the pinned packages into .venv"
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable ".$(EXTRAS)"
	touch $@

# numba does not notice when a kernel's helper in another file has changed.
.venv/kernels: $(SOURCES) | $(BIN)/pip
	find appliance calibration drivers simulators -name '*.nb[ic]' -delete
	touch $@
