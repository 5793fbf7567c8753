PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo test lint docs lowest validate benchmark

demo: $(READY)
	@$(BIN)/tissuefate demo

# pytest has a process on every core already, so each keeps to one thread.
test: $(READY)
	$(MAKE) --jobs 2 lowest lint docs
	OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --dist loadfile --durations 10

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(READY)
	$(BIN)/mkdocs build

lowest: $(READY)
	.ci/lowest

# Scripts that need the same simulated cohort share it, in a folder of this run.
validate: $(READY)
	export TISSUEFATE_SCRATCH=$$(mktemp -d); trap 'rm -r "$$TISSUEFATE_SCRATCH"' EXIT; \
	for script in validation/[a-z]*.py; do $(BIN)/python $$script || failed=1; done; exit $${failed:-0}

benchmark: $(READY)
	$(BIN)/python benchmarks/run.py

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
