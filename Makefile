PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PEER := .venv-peer

.PHONY: demo test lint benchmark

demo: $(VENV)/installed
	rm -rf runs/demo
	$(BIN)/kgjax train --data=world --workdir=runs/demo
	$(BIN)/kgjax predict --workdir=runs/demo --head=Honduras --relation="official language" --top=5

test: $(VENV)/installed
	$(BIN)/pytest

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmark: $(VENV)/installed $(PEER)/installed
	$(BIN)/python benchmarks/speed.py --peer_python=$(PEER)/bin/python
	$(BIN)/python benchmarks/scaling.py
	$(BIN)/python benchmarks/nbfnet.py
	$(BIN)/python benchmarks/commands.py

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

$(PEER)/installed: benchmarks/peer-requirements.txt
	$(PYTHON) -m venv $(PEER)
	$(PEER)/bin/pip install --quiet --requirement $<
	touch $@
