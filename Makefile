PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip --quiet --disable-pip-version-check
# WITH_UV=1 saves minutes, but uv does not read pip's configuration.
UV := (test -x $(BIN)/uv || $(PIP) install --constraint constraints.txt uv) && $(BIN)/uv
install_in = $(if $(WITH_UV),$(UV) pip install --quiet --python $(1),$(PIP) --python $(1) install)
INSTALL := $(call install_in,.venv) --constraint constraints.txt
PYTHONS ?= $(PYTHON)
OUT ?= studies/local

AGENTS := .real-agents
SYSTEMS := $(CURDIR)/$(AGENTS)/cache
INSTALL_SYSTEMS := XDG_CACHE_HOME="$(SYSTEMS)" $(BIN)/python scripts/recall_bench/recall.py --install
# The real programs get an empty environment and a network that holds only loopback.
CUT_OFF = bwrap --dev-bind / / --unshare-net --die-with-parent --clearenv --setenv LANG C.UTF-8 \
	--setenv PATH "$$(dirname "$$(command -v node)"):/usr/bin:/bin" --setenv XDG_CACHE_HOME "$(SYSTEMS)"

# Or every process of a test or a benchmark compiles all that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-agents test-containers test-install test-systems test-heavy-systems test-library
.PHONY: install-agents simulate bench bench-counts recall-bench lint local-study

demo: .venv/installed
	@$(BIN)/memkit demo

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses auto --dist worksteal

test-agents: .venv/installed-dev install-agents
	$(CUT_OFF) $(BIN)/pytest --numprocesses 3 --dist worksteal tests/real_agents $(ARGS)

# The MCP reference server and native memory, with the real agents.
test-systems: .venv/installed-dev $(AGENTS)/npm/installed
	$(INSTALL_SYSTEMS) --system mcp-memory
	$(CUT_OFF) $(BIN)/pytest --numprocesses 3 --dist worksteal -m "not heavy" tests/real_systems $(ARGS)

# basic-memory and mem0 take 1.3 GB and an embedding model, and basic-memory needs Python 3.12 or later.
test-heavy-systems: .venv/installed-dev $(AGENTS)/npm/installed
	$(INSTALL_SYSTEMS)
	$(CUT_OFF) $(BIN)/pytest --numprocesses 2 --dist worksteal -m heavy tests/real_systems $(ARGS)

# It needs podman and runc, and root. Its images are made from this machine's files, in a store of their own.
test-containers: .venv/installed-dev $(AGENTS)/npm/installed
	$(BIN)/pytest -m container $(ARGS)

# Proves the field library, whose packages it downloads, and the recall fixtures.
test-library: .venv/installed-dev
	$(BIN)/pytest --numprocesses auto tests/library $(ARGS)

# From a wheel and from a git URL, in a new environment for each of PYTHONS.
test-install: .venv/installed-dev
	MEMKIT_TESTS_PYTHONS="$(PYTHONS)" $(BIN)/pytest tests/installed $(ARGS)

install-agents: $(addprefix $(AGENTS)/,npm/installed mini-swe-agent/installed dsh/installed harbor/installed)

$(AGENTS)/npm/installed: tests/real_agents/pins/npm.txt
	npm install --silent --no-audit --no-fund --no-package-lock --prefix $(@D) $$(cat $<)
	@touch $@

# Only its trajectory models are used, which need nothing but pydantic.
$(AGENTS)/harbor/installed: tests/real_agents/pins/harbor.txt | .venv/installed
	$(PIP) install --upgrade --no-deps --no-compile --ignore-requires-python \
		--only-binary :all: --target $(@D) --requirement $<
	@touch $@

# The sandbox lets them cache no bytecode, so all is compiled but some large parts that they do not load.
$(AGENTS)/%/installed: tests/real_agents/pins/%.txt | .venv/installed
	$(PYTHON) -m venv --without-pip $(@D)
	$(call install_in,$(@D)) --no-compile --requirement $<
	$(@D)/bin/python -m compileall -qq -x 'site-packages/(pandas|numpy|pyarrow|datasets|pygments/lexers)/' $(@D)/lib
	@touch $@

simulate: .venv/installed
	@$(BIN)/python scripts/simulate.py
	@echo
	@$(BIN)/python scripts/simulate_stopping.py
	@echo
	@$(BIN)/python scripts/simulate_chains.py

# PARTS="overhead start resume recall large jobs gateway demo report" picks some. See docs/benchmark.md.
bench: .venv/installed .bench/installed
	@$(BIN)/python scripts/bench/run.py --peer .bench $(PARTS)

# The system calls of one run of that benchmark. It needs strace.
bench-counts: .venv/installed
	@$(BIN)/python scripts/bench/counts.py

# See docs/recall-bench.md. ARGS="--system mem0 --filler 10" picks a part.
recall-bench: .venv/installed
	@$(INSTALL_SYSTEMS) $(ARGS)
	@$(CUT_OFF) $(BIN)/python scripts/recall_bench/recall.py $(ARGS)

.bench/installed: scripts/bench/peer.txt | .venv/installed
	$(PYTHON) -m venv --without-pip $(@D)
	$(call install_in,$(@D)) --requirement $<
	@touch $@

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# Optional: ENDPOINT=http://host:port/v1 MODEL=name [KEY_VARIABLE=NAME], or GGUF=file. See docs/local-study.md.
local-study: .venv/installed-local
	$(BIN)/python scripts/local_study.py --out "$(OUT)" --endpoint "$(ENDPOINT)" --model "$(MODEL)" \
		--key-variable "$(KEY_VARIABLE)" --gguf "$(GGUF)"

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit("memkit needs Python 3.11 or later; name one with PYTHON=." if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	@touch $@

.venv/installed-%: .venv/installed
	$(INSTALL) --editable ".[$*]"
	@touch $@
