PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: lab test lint notebooks

lab: $(INSTALLED)
	$(BIN)/jupyter lab --config=jupyter_config.py

# Tests start many interpreters, which load the package faster from bytecode.
test: lint
	$(BIN)/python -m compileall -q tileexplore
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadscope --nbval --nbval-current-env

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

notebooks: $(INSTALLED)
	$(BIN)/python -m tests.views.refresh_notebooks

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[torch,dev]"
	touch $@
