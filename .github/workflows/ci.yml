name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cargo/registry
            ~/.cache/icesql
            ~/.cache/icesql-test-services
          key: ${{ runner.os }}-${{ hashFiles('Cargo.lock') }}
      - run: rustup toolchain install 1.95 --profile default && rustup default 1.95
      - run: bash .ci/run
