PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test lint benchmarks

demo: $(VENV)/.darwo
	$(BIN)/darwo demo

test: $(VENV)/.dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: $(VENV)/.benchmarks
	$(BIN)/python -m benchmarks $(DARWO_DATA)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.darwo: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing darwo into $(VENV). This takes a few minutes."
	$(INSTALL) .
	@touch $@

$(VENV)/.dev $(VENV)/.benchmarks: $(VENV)/.%: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing darwo[$*] into $(VENV). This takes a few minutes."
	$(INSTALL) '.[$*]'
	@touch $@
