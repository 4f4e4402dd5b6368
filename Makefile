# Each target sets up what it needs, in .venv and .tools.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Tests start hundreds of processes, each of which would compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE
PLUGINS := $(wildcard plugins/mcpkit-*)

.PHONY: check compiled demo docs test test-slow floors lint peers conformance compat bench dist

$(VENV)/.core: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet -c requirements/dev.txt -e .
	touch $@

$(VENV)/.dev: $(VENV)/.core $(wildcard requirements/*.txt) $(wildcard plugins/*/pyproject.toml)
	$(BIN)/python -m pip install --quiet -r requirements/dev.txt
	$(BIN)/python -m pip install --quiet --no-build-isolation -c requirements/dev.txt \
		$(addprefix -e ,$(PLUGINS))
	touch $@

# Node 22 comes from the machine if it is there, and otherwise from conda-forge.
.tools/bin/node:
	mkdir -p .tools/bin
	if node -e 'process.exit(parseInt(process.versions.node) < 22 ? 1 : 0)' 2>/dev/null; then \
		ln -sf "$$(command -v node)" "$$(command -v npm)" .tools/bin/; \
	else \
		micromamba create --quiet --yes -p "$(CURDIR)/.tools/node" -c conda-forge nodejs=22 && \
		ln -sf ../node/bin/node ../node/bin/npm .tools/bin/; \
	fi

.tools/.npm: $(wildcard tests/node/package*.json) | .tools/bin/node
	cd tests/node && PATH="$(CURDIR)/.tools/bin:$$PATH" npm ci --no-audit --no-fund --loglevel=error
	touch $@

.tools/.mcp1: requirements/mcp1.txt requirements/indirect.txt
	$(PYTHON) -m venv .tools/mcp1
	.tools/mcp1/bin/python -m pip install --quiet -r requirements/mcp1.txt
	touch $@

.tools/.reference: requirements/reference.txt requirements/mcp1.txt requirements/indirect.txt
	$(PYTHON) -m venv .tools/reference
	.tools/reference/bin/python -m pip install --quiet -r requirements/reference.txt
	touch $@

peers: .tools/.npm .tools/.mcp1 .tools/.reference

demo: $(VENV)/.core
	$(BIN)/python examples/demo.py

# pip does not compile an editable install.
compiled: $(VENV)/.dev
	$(BIN)/python -m compileall -q mcpkit plugins

# Tests that need a program such as Node or Redis skip, with a reason, where it is absent.
test: compiled
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4 -m "not slow"

# An ordinary change: the linters, then the tests nearest to what differs from SINCE.
SINCE ?= HEAD
check: lint compiled
	$(BIN)/python -m pytest -q -x -n auto --maxprocesses 4 -m "not slow" \
		$$($(BIN)/python -m tests.changed $(SINCE))

test-slow: compiled
	$(BIN)/python -m pytest -q -n 2 -m slow

# With NEWEST, the path of another Python, the same tests also run there.
floors: compiled
	$(BIN)/python -m tests.floors $(NEWEST)

lint: $(VENV)/.dev .tools/.npm
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy mcpkit $(wildcard plugins/*/mcpkit_*) tests/typing/documented_forms.py
	.tools/bin/node tests/node/node_modules/.bin/pyright -p tests/typing --pythonpath $(BIN)/python
	$(BIN)/lint-imports

# The manual as a site, in build/site. A broken link or reference fails it.
docs: $(VENV)/.dev
	rm -rf build/pages && mkdir -p build/pages
	tar -c --exclude=__pycache__ README.md CONTRIBUTING.md LICENSE docs examples plugins/*/*.md \
		$(wildcard plugins/*/*.png) \
		| tar -x -C build/pages
	$(BIN)/zensical build --strict --clean

conformance: compiled peers
	$(BIN)/python -m tests.conformance.run

compat: $(VENV)/.dev
	$(BIN)/python -m tests.compat.run

bench: $(VENV)/.dev peers
	$(BIN)/python -m benchmarks $(ARGS)

dist: $(VENV)/.dev
	rm -rf dist
	for folder in . $(PLUGINS); do \
		$(BIN)/python -m build --wheel --no-isolation --outdir dist $$folder || exit; \
	done
