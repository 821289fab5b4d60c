PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
# A few tests are long, so a worker that is idle takes over tests from the other.
PYTEST := $(BIN)/pytest -q -n 2 --dist worksteal
# Tests start many processes, and without bytecode each would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: benchmark test test-slow test-reference test-long lint

benchmark: $(INSTALLED)
	$(BIN)/safebench run configs/quickstart.yaml --out runs/quickstart

test: $(INSTALLED)
	$(PYTEST)

test-slow: $(INSTALLED)
	$(PYTEST) -m slow

test-reference: $(INSTALLED)
	$(BIN)/safebench reference install
	$(PYTEST) -m reference

# Both of those in one session, which collects once and has one idle end.
test-long: $(INSTALLED)
	$(BIN)/safebench reference install
	$(PYTEST) -m "slow or reference"

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c constraints.txt -e '.[dev,export,minari,ray,reference,video,wandb]'
	touch $@
