PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo test validate benchmark

demo: $(READY)
	@$(BIN)/tissuefate demo

test: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	OMP_WAIT_POLICY=passive $(BIN)/pytest -n auto --dist loadfile --durations 10

validate: $(READY)
	for script in validation/[a-z]*.py; do $(BIN)/python $$script || failed=1; done; exit $${failed:-0}

benchmark: $(READY)
	$(BIN)/python benchmarks/run.py

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
