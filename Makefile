# Every target sets up what it needs from uv.lock. Use ARGS to pass extra flags.
ifndef PYTHON
PYTHON := python3
# Prefer the system's build of the same Python release. It is optimised and pyenv's is not, which
# takes a quarter off the CPU time of the tests. It may lack ensurepip, so it does not install uv.
release = $(shell $(1) -V 2>/dev/null | cut -d. -f1,2)
ifeq ($(call release,/usr/bin/python3),$(call release,$(PYTHON)))
VENV_PYTHON := /usr/bin/python3
endif
endif
VENV_PYTHON ?= $(PYTHON)
BIN := .venv/bin
UV := .tools/uv/bin/uv
READY := .venv/.synced
ALERT_SCENARIOS := tests/monitoring/test_rules.py

.PHONY: demo test alerts faults bounds windows e2e bench image sidecar-image lint format proto manual clean

# Without the test tools: some of them have no wheel for macOS, and would need a compiler.
demo: | $(UV)
	@$(UV) sync --quiet --locked --inexact --no-dev --extra local --compile-bytecode \
		--python $(VENV_PYTHON)
	@$(BIN)/lease-identity demo $(ARGS)

# With fewer garbage collections, a control plane starts in a fifth less CPU time.
test alerts faults bounds: export GOGC ?= 400

# The tests often wait for timers, so it is faster to use more workers than cores.
test: $(READY)
	$(BIN)/pytest -n 4 --dist worksteal --ignore tests/faults --ignore tests/windows \
		--ignore $(ALERT_SCENARIOS) $(ARGS)

alerts: $(READY)
	$(BIN)/pytest -n auto --dist worksteal $(ALERT_SCENARIOS) $(ARGS)

faults: $(READY)
	$(BIN)/pytest -n 4 --dist worksteal tests/faults $(ARGS)

# The oldest and the newest dependencies. ARGS names some of: slim-oldest full-oldest full-newest.
bounds: $(READY)
	$(BIN)/python -m tests.packaging.bounds $(ARGS)

windows: $(READY)
	$(BIN)/pytest tests/windows $(ARGS)

e2e: $(READY)
	e2e/with-cluster $(BIN)/pytest -v e2e $(ARGS)

bench: $(READY)
	$(BIN)/python -m compileall -q lease_identity
	$(BIN)/python -m benchmarks $(ARGS)

image: IMAGE ?= lease-identity:dev
image: STAGE := full
sidecar-image: IMAGE ?= lease-identity:dev-sidecar
sidecar-image: STAGE := sidecar
BUILDER ?= $(shell docker info >/dev/null 2>&1 && echo docker || echo buildah)
image sidecar-image:
	$(BUILDER) build --target $(STAGE) --tag $(IMAGE) \
		--build-arg VERSION=$(shell sed -n 's/^VERSION = "\(.*\)"/\1/p' lease_identity/runtime/version.py) \
		--build-arg REVISION=$(shell git rev-parse HEAD 2>/dev/null) $(ARGS) .

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(READY)
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

PROTO_OUT ?= .
PROTOC := python -m grpc_tools.protoc --proto_path=. lease_identity/serve/v1/members.proto
# Generated code needs a protobuf at least as new as its generator, so the generator is the oldest
# that runs on Python 3.11. The type stubs never run, and come from a current one.
proto: $(READY)
	$(BIN)/uv run --quiet --isolated --no-project --python 3.11 --with grpcio-tools==1.49.1 \
		--with protobuf==4.21.3 --with 'setuptools<80' \
		$(PROTOC) --python_out=$(PROTO_OUT) --grpc_python_out=$(PROTO_OUT)
	$(BIN)/$(PROTOC) --pyi_out=$(PROTO_OUT)

manual: $(READY)
	$(BIN)/python -m tests.support.manual

clean:
	rm -rf .venv .tools build dist

$(READY): Makefile pyproject.toml slim/pyproject.toml uv.lock lease_identity/runtime/version.py | $(UV)
	$(UV) sync --quiet --locked --all-extras --compile-bytecode --python $(VENV_PYTHON)
	$(BIN)/python -m compileall -q lease_identity
	@touch $@

$(UV):
	$(PYTHON) -m venv .tools/uv
	.tools/uv/bin/pip install --quiet --disable-pip-version-check uv
