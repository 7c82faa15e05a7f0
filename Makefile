PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: install sweep test test-cluster lint benchmark benchmark-gpu

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

sweep: install
	$(BIN)/ktray sweep search_spaces/pretrain.yaml

test: install
	$(BIN)/pytest

test-cluster: install
	$(BIN)/pytest -m cluster

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# pyKT gets an environment of its own, with the same torch.
benchmarks/.pykt/installed: constraints.txt
	$(PYTHON) -m venv benchmarks/.pykt
	benchmarks/.pykt/bin/pip install --quiet $$(grep '^torch==' constraints.txt) pykt-toolkit==0.0.38 einops
	touch $@

benchmark: install benchmarks/.pykt/installed
	$(BIN)/python benchmarks/versus_pykt.py

benchmark-gpu: install benchmarks/.pykt/installed
	$(BIN)/python benchmarks/gpu_sweep.py
