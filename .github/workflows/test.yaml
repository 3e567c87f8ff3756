name: test

on:
  push: {branches: [main]}
  pull_request:

permissions: {contents: read}

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: {python-version: "3.11"}
      - uses: mamba-org/setup-micromamba@v2
      - uses: azure/setup-helm@v4
      - uses: helm/kind-action@v1
        with: {install_only: true}
      - run: sudo apt-get update && sudo apt-get install -y --no-install-recommends redis-server prometheus shellcheck
      # The runner has a Docker engine, so e2e/ runs on kind.
      - run: make test
