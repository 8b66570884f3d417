PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
UV := $(BIN)/uv

# uv does not read pip's settings, so it is told of any index or folder that pip has.
pip_setting = $(shell $(BIN)/python -m pip config get global.$(1) 2>/dev/null)
INDEX = $(addprefix --default-index ,$(or $(PIP_INDEX_URL),$(call pip_setting,index-url)))
FIND_LINKS = $(addprefix --find-links ,$(or $(PIP_FIND_LINKS),$(call pip_setting,find-links)))
# Where Python may not keep bytecode, each command would compile the frameworks again.
BYTECODE = $(if $(PYTHONDONTWRITEBYTECODE),--compile-bytecode)
INSTALL = $(UV) pip install --quiet $(INDEX) $(FIND_LINKS) $(BYTECODE)

# The oldest Feast and the oldest MLflow need different releases of pyarrow, so each gets a turn.
OLDEST_feast := feast==0.60.0 mlflow==3.3.0
OLDEST_mlflow := mlflow==3.1.0 feast==0.65.0
OLDEST_TESTS := tests/test_platform.py tests/feature_repo/test_online.py \
	tests/registry/test_tracking.py

.PHONY: demo test oldest lint benchmarks

demo: $(VENV)/.darwo
	$(BIN)/darwo demo

test: $(VENV)/.dev
	DARWO_OLD_FEAST=$(abspath $(wildcard $(VENV)/oldest-mlflow/bin/python)) \
		$(BIN)/pytest --numprocesses 2 --dist loadfile

oldest: oldest-feast oldest-mlflow

oldest-%: $(VENV)/oldest-%/.installed
	$(VENV)/oldest-$*/bin/pytest --quiet -p no:cacheprovider $(OLDEST_TESTS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: $(VENV)/.benchmarks
	$(BIN)/python -m benchmarks $(DARWO_DATA) $(if $(FULL),--full) $(addprefix --release ,$(RELEASE))

$(UV):
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv

$(VENV)/.darwo: pyproject.toml constraints.txt | $(UV)
	@echo "Installing darwo into $(VENV)."
	@$(INSTALL) --python $(VENV) --constraint constraints.txt --editable .
	@touch $@

$(VENV)/.dev $(VENV)/.benchmarks: $(VENV)/.%: pyproject.toml constraints.txt | $(UV)
	@echo "Installing darwo[$*] into $(VENV)."
	@$(INSTALL) --python $(VENV) --constraint constraints.txt --editable '.[$*]'
	@touch $@

.PRECIOUS: $(VENV)/oldest-%/.installed
$(VENV)/oldest-%/.installed: pyproject.toml Makefile | $(UV)
	@echo "Installing darwo with $(OLDEST_$*) into $(@D)."
	@$(UV) venv --quiet --clear --python $(BIN)/python $(@D)
	@$(INSTALL) --python $(@D) --editable . $(OLDEST_$*) \
		'sqlalchemy<2.1' hypothesis psutil 'psycopg[binary,pool]' psycopg2-binary pytest
	@touch $@
