PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)

E2E := pytest -v --tb=short --durations=0 --durations-min=30

.PHONY: help test quick lint unit e2e demo demo-local generate bench bench-decisions pin redis prometheus
.NOTPARALLEL:

help:  ## List these targets
	@awk -F':.*## ' '/^[a-z-]+:.*## / {printf "  %-16s %s\n", $$1, $$2}' Makefile

test: lint unit e2e  ## Everything, the cluster tests included

quick: .venv/installed redis  ## The tests that take seconds
	pytest -q -n 2 -m "not slow and not realtime" tests

lint: .venv/installed  ## Style, types, layers, and drift in generated files
	ruff check
	ruff format --check
	mypy
	lint-imports --no-logo
	python -m tools.generate --check

unit: .venv/installed redis prometheus  ## All tests that need no cluster
	pytest -q -n 3 --dist worksteal -m "not realtime" tests
	pytest -q -n 3 --dist worksteal -m realtime --ignore tests/workers tests
	pytest -q -n 6 --dist worksteal tests/workers  # apart, since their many starts would slow the others' workers

e2e: .venv/installed prometheus  ## The tests on a real cluster
	e2e/cluster/with-cluster sh -ec '\
		$(E2E) -n 7 --dist worksteal -m "not disruptive" e2e; \
		$(E2E) -m disruptive e2e; \
		$(E2E) -n 8 --dist worksteal e2e/test_scaling.py --beside-another-server'

demo: .venv/installed  ## Watch a burst being drained on a real cluster
	@e2e/cluster/with-cluster python -m demo.on_cluster

demo-local: .venv/installed redis  ## The same in a minute, with local processes and no cluster
	@python -m demo.on_this_machine

bench-decisions: .venv/installed  ## Simulated workloads, beside KEDA; ARGS=--no-grid is quicker, ARGS=--help says more
	python -m benchmarks.decisions $(ARGS)

bench: .venv/installed redis bench-decisions  ## The figures of docs/benchmarks.md; about 45 minutes
	e2e/cluster/with-cluster python -m benchmarks.step_on_cluster
	python -m benchmarks.sampler
	python -m benchmarks.backpressure
	e2e/cluster/with-cluster python -m benchmarks.operator_at_scale

generate: .venv/installed  ## Write the CRD, deploy/install.yaml, the dashboard and the reference pages
	python -m tools.generate

pin:  ## Pin the dependencies anew; needs uv
	uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate pyproject.toml -o requirements.txt
	uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate pyproject.toml --extra dev \
		-c requirements.txt -o requirements-dev.txt

prometheus:
	@command -v promtool >/dev/null || tools/need-debian prometheus

redis:
	@command -v redis-server >/dev/null || tools/need-debian redis-server
	@command -v openssl >/dev/null && command -v git >/dev/null || tools/need-debian openssl git

.venv/installed: requirements-dev.txt pyproject.toml
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || tools/need-debian python3 python3-venv
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Missing: Python 3.11 or later. Set PYTHON to it.")'
	@echo "Installing Python packages into .venv"
	@test -x $(BIN)/python || $(PYTHON) -m venv .venv
	@$(BIN)/pip install -q -r requirements-dev.txt -e .
	@touch $@
