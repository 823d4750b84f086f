name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  schedule:
    - cron: "0 2 * * 6"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-22.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-java@v4
        with: { distribution: temurin, java-version: 25 }
      - uses: actions/setup-python@v5
        with: { python-version-file: .python-version }
      - uses: mamba-org/setup-micromamba@v2
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/hfilegen
            ~/.cargo/registry
            ~/.m2
          key: ${{ hashFiles('Cargo.lock', 'scripts/requirements.txt', 'tests/minihbase/pom.xml') }}
      - run: rustup toolchain install 1.100 --profile default && rustup default 1.100
      - run: .ci/run
      - if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch' || github.ref_type == 'tag'
        run: CARGO_TARGET_DIR=~/.cache/hfilegen/target scripts/test.sh --slow

  release:
    if: github.ref_type == 'tag'
    needs: test
    # The binary needs the glibc that it was built with, or a later one.
    runs-on: ubuntu-22.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.100 --profile minimal && rustup default 1.100
      - run: scripts/release.sh dist
      - run: gh release create "$GITHUB_REF_NAME" dist/* --notes-file CHANGELOG.md
        env:
          GH_TOKEN: ${{ github.token }}
