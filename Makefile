# Every target sets up what it needs from uv.lock. ARGS passes flags on.
PYTHON ?= python3
BIN := .venv/bin
UV := .tools/uv/bin/uv
READY := .venv/.synced

.PHONY: demo test faults lint format clean

demo: $(READY)
	@$(BIN)/lease-identity demo $(ARGS)

# The tests mostly wait for timers, so more workers than cores pay off.
test: $(READY)
	$(BIN)/pytest -n 3 --dist worksteal --ignore tests/faults $(ARGS)

faults: $(READY)
	$(BIN)/pytest -n 2 --dist worksteal tests/faults $(ARGS)

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(READY)
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

clean:
	rm -rf .venv .tools build dist

$(READY): pyproject.toml uv.lock | $(UV)
	$(UV) sync --quiet --locked --all-extras --python $(PYTHON)
	@touch $@

$(UV):
	$(PYTHON) -m venv .tools/uv
	.tools/uv/bin/pip install --quiet --disable-pip-version-check uv
