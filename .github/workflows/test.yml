name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-latest, python: "3.11" }
          - { os: macos-latest, python: "3.13" }
          - { os: windows-latest, python: "3.12" }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
          cache: pip
          cache-dependency-path: requirements.lock
      - run: python -m pip install --upgrade pip
      - run: python -m pip install -c requirements.lock --group test --group lint -e ".[all]"
      - if: runner.os == 'Linux'
        run: python -m mypy
      - if: runner.os != 'Windows'
        run: python -m pytest --ignore tests/external --numprocesses auto --dist worksteal
      # The other test files need a POSIX shell, signals or file modes.
      - if: runner.os == 'Windows'
        run: python -m pytest tests/test_any_system.py
        env:
          CCWATCH_TEST_LOGON: "1"
