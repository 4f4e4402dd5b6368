# Each target sets up what it needs, in .venv and .tools.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PLUGINS := $(wildcard plugins/mcpkit-*)

.PHONY: demo test test-slow lint peers conformance bench dist

$(VENV)/.core: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet -e .
	touch $@

$(VENV)/.dev: $(VENV)/.core requirements/dev.txt $(wildcard plugins/*/pyproject.toml)
	$(BIN)/python -m pip install --quiet -r requirements/dev.txt $(addprefix -e ,$(PLUGINS))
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

.tools/.npm: tests/node/package.json | .tools/bin/node
	cd tests/node && PATH="$(CURDIR)/.tools/bin:$$PATH" npm install --no-audit --no-fund --loglevel=error
	touch $@

.tools/.mcp1: requirements/mcp1.txt
	$(PYTHON) -m venv .tools/mcp1
	.tools/mcp1/bin/python -m pip install --quiet -r requirements/mcp1.txt
	touch $@

peers: .tools/.npm .tools/.mcp1
