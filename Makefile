PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: install demo lint test test-slow test-gpu check-wheel

install: .venv/installed

.venv/installed: setup.cfg constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/lightning-unreliable fit --config site_split.yaml

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test: lint
	$(BIN)/pytest -q --numprocesses 2 --dist loadfile -m 'not slow'

# Kills at random moments, two torchrun nodes, and SLURM's environment.
test-slow: install
	$(BIN)/pytest -q -m slow

# For a machine with a GPU. Without one the tests simulate it or skip, and the benchmark takes the CPU.
test-gpu: install
	HF_HUB_OFFLINE=1 $(BIN)/pytest -q -rs tests/gpu
	HF_HUB_OFFLINE=1 $(BIN)/python -m benchmarks.gpu

check-wheel: install
	PYTHON=$(BIN)/python sh .ci/check-wheel
