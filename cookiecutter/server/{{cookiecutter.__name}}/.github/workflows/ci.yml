name: CI

on: [push, pull_request]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    strategy:
      matrix:
        python: ["3.11", "3.13"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: {% raw %}${{ matrix.python }}{% endraw %}
      - run: python -m pip install -e '.[dev]'
      - run: ruff check && ruff format --check
      - run: mypy
      - run: pytest
      - run: mcpkit check src/{{ cookiecutter.__module }}/server.py
