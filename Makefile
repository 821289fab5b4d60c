PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: benchmark test test-slow test-reference lint

benchmark: $(INSTALLED)
	$(BIN)/safebench run configs/quickstart.yaml --out runs/quickstart

test: $(INSTALLED)
	$(BIN)/pytest -q -n 2

test-slow: $(INSTALLED)
	$(BIN)/pytest -q -n 2 -m slow

test-reference: $(INSTALLED)
	$(BIN)/safebench reference install
	$(BIN)/pytest -q -n 2 -m reference

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c constraints.txt -e '.[dev,export,ray,reference,video,wandb]'
	touch $@
