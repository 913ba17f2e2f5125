PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready
COMPARISONS := go_no_go rare_disease separation dose_response encoder approximations verdicts notes methods averaging

.PHONY: setup demo test test-slow lint docs comparisons

setup: $(READY)

$(READY): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable '.[dev]'
	touch $@

demo: $(READY)
	$(BIN)/ppl-models compare ppl_models/examples/go_no_go.toml --out out/demo

test: $(READY)
	$(BIN)/pytest -q -n auto --maxprocesses 4 -m 'not slow'

test-slow: $(READY)
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal -m slow --durations 8

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(READY)
	$(BIN)/sphinx-build -q -W --keep-going docs out/manual

# For example: make comparisons FLAGS='--out docs/figures'
comparisons: $(READY)
	for name in $(COMPARISONS); do $(BIN)/python -m comparisons.$$name $(FLAGS) || exit; done
