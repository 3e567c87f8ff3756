PYTHON ?= python3
BIN := .venv/bin
# For kubectl, which looks there for our plugin. Recipes name programs in full, as Apple's make 3.81 ignores this PATH.
export PATH := $(CURDIR)/$(BIN):$(PATH)

SCRIPTS := .ci/run e2e/run $(wildcard e2e/cluster/*-cluster tools/need-*) tools/actionlint tools/helm \
	tools/test-everything
# Says why a test is skipped.
export PYTEST_ADDOPTS += -rfEs
BULLMQ := tests/libraries/with_bullmq
VIRTUAL_TIME := tests/scaling tests/simulation tests/kube/test_every_fault.py tests/test_advice.py tests/test_hindsight.py
RQ_1 := .venv/rq-1/installed

.PHONY: help test quick lint unit realtime e2e demo demo-local generate bench bench-decisions upgrade pin
.PHONY: redis prometheus openssl shellcheck node
.NOTPARALLEL:

help:  ## List these targets
	@awk -F':.*## ' '/^[a-z-]+:.*## / {printf "  %-16s %s\n", $$1, $$2}' Makefile

test: .venv/installed $(RQ_1) redis openssl prometheus node shellcheck  ## Everything, the cluster tests included
	tools/test-everything $(VIRTUAL_TIME)

# Some images set this, and then every process that a test starts would compile the package anew.
test quick unit realtime: export PYTHONDONTWRITEBYTECODE :=

quick: .venv/installed $(RQ_1) redis openssl node  ## The tests that take seconds
	$(BIN)/pytest -q -n 4 --dist worksteal -m "not slow and not realtime" tests

lint: .venv/installed shellcheck  ## Style, types, layers, scripts, workflows, and drift in generated files
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	shellcheck $(SCRIPTS)
	tools/actionlint .github/workflows/*.yaml
	$(BIN)/python -m tools.generate --check

unit: realtime  ## All tests that need no cluster
	$(BIN)/pytest -q -n 3 --dist worksteal -m "not realtime" tests

realtime: .venv/installed $(RQ_1) redis openssl prometheus node
	$(BIN)/pytest -q -n 12 --dist loadgroup -m realtime --ignore tests/libraries tests
	$(BIN)/pytest -q -n 12 --dist loadgroup -m realtime tests/libraries  # apart, or the workers' starts would fill both cores

e2e: .venv/installed openssl prometheus  ## The tests on a real cluster
	e2e/run

demo: .venv/installed  ## Watch a burst being drained on a real cluster
	@e2e/cluster/with-cluster $(BIN)/python -m demo.on_cluster

demo-local: .venv/installed redis  ## The same in a minute, with local processes and no cluster
	@$(BIN)/python -m demo.on_this_machine

bench-decisions: .venv/installed  ## Simulated workloads, beside KEDA; ARGS=--no-grid is quicker, ARGS=--help says more
	$(BIN)/python -m benchmarks.decisions $(ARGS)

bench: .venv/installed redis node bench-decisions  ## The figures of docs/benchmarks.md; about two hours
	e2e/cluster/with-cluster $(BIN)/python -m benchmarks.step_on_cluster
	e2e/cluster/with-cluster sh -ec 'for each in hpa_without_behavior report_on_cluster celery_on_cluster scale_down; \
		do $(BIN)/python -m benchmarks.$$each; done'
	$(BIN)/python -m benchmarks.sampler
	$(BIN)/python -m benchmarks.patterns
	$(BIN)/python -m benchmarks.backtest
	$(BIN)/python -m benchmarks.backpressure
	$(BIN)/python -m benchmarks.many_deployments
	$(BIN)/python -m benchmarks.limits
	$(BIN)/python -m benchmarks.celery_workers
	e2e/cluster/with-cluster $(BIN)/python -m benchmarks.operator_at_scale

upgrade: .venv/installed  ## Upgrade 0.2.0, or the commit FROM, by Helm on a real cluster, under load; about 6 minutes
	rm -rf build/old && mkdir -p build/old && git archive $(or $(FROM),45b54dc) | tar -x -C build/old
	OLD_RELEASE=$(CURDIR)/build/old e2e/cluster/with-cluster $(BIN)/python -m benchmarks.upgrade build/old

generate: .venv/installed  ## Write the CRD, deploy/install.yaml, the dashboard and the reference pages
	$(BIN)/python -m tools.generate

pin:  ## Pin the dependencies anew; needs uv
	uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate pyproject.toml --extra operator \
		-o requirements.txt
	uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate pyproject.toml --extra dev \
		-c requirements.txt -o requirements-dev.txt

prometheus:
	@command -v promtool >/dev/null || tools/need-debian prometheus

redis:
	@command -v redis-server >/dev/null || tools/need-debian redis-server
	@command -v git >/dev/null || tools/need-debian git

openssl:  # Apple's is LibreSSL, which can't issue the tests' certificates
	@openssl version 2>/dev/null | grep -q ^OpenSSL || tools/need-debian openssl

node:  # BullMQ's tests need Node 18 or later
	@command -v node >/dev/null && command -v npm >/dev/null || tools/need-debian nodejs npm
	@cd $(BULLMQ) && cmp -s package.json node_modules/.installed || { \
		echo "Installing BullMQ into $(BULLMQ)" && \
		npm install --loglevel=error --no-package-lock --no-audit --no-fund --ignore-scripts && \
		cp package.json node_modules/.installed; }

shellcheck:
	@command -v shellcheck >/dev/null || tools/need-debian shellcheck

.venv/installed: requirements-dev.txt pyproject.toml
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || tools/need-debian python3 python3-venv
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Missing: Python 3.11 or later. Set PYTHON to it.")'
	@echo "Installing Python packages into .venv"
	@test -x $(BIN)/python || $(PYTHON) -m venv .venv
	@$(BIN)/pip install -q -r requirements-dev.txt -e .
	@touch $@

$(RQ_1): .venv/installed  # apart, since the tests need both it and the present RQ
	@$(BIN)/pip install -q --no-deps --upgrade --target $(@D) rq==1.16.2
	@touch $@
