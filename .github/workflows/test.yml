name: test

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 4 * * 1" # weekly, to detect a dependency release that breaks vptz
  workflow_dispatch:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: | # the last is the default
            3.14
            3.11
      - run: .ci/run
      - name: Test the wheel on the newest Python, where some dependencies have newer releases
        run: NEWEST_PYTHON=3.14 ./scripts/test-wheel newest

  # These install as the README says. Tests that need Xvfb or POSIX signals skip themselves.
  other:
    strategy:
      fail-fast: false
      matrix:
        system: [macos-latest, windows-latest]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install software OpenGL, since this runner has only version 1.1
        if: runner.os == 'Windows'
        uses: pyvista/setup-headless-display-action@v3
      - run: python -m pip install --constraint constraints.txt ".[dev]"
      - run: vptz doctor
      - run: vptz evaluate demo --tracker camshift --tracker pursuit
      - run: pytest --numprocesses 2 --dist loadfile
