name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        kubernetes: [1.34.3, 1.30.3]
    env:
      KUBERNETES_VERSION: ${{ matrix.kubernetes }}
    steps:
      - uses: actions/checkout@v5
        with:
          # The upgrade test builds the previous release.
          fetch-depth: 0
      - run: rustup toolchain install 1.100 --profile minimal --component clippy,rustfmt && rustup default 1.100
      - run: .ci/run

  nodes:
    runs-on: ubuntu-24.04
    timeout-minutes: 75
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      - run: rustup toolchain install 1.100 --profile minimal && rustup default 1.100
      - run: sudo apt-get update && sudo apt-get install --yes socat
      - run: kind create cluster --config tests/nodes/config/kind.yaml
      - run: NODE_CONTROL=tests/nodes/kind scripts/nodes
      - run: scripts/release dist --image nodes.test/release/portkeeper --url https://nodes.test
      - run: NODE_CONTROL=tests/nodes/kind RELEASE=dist scripts/nodes
