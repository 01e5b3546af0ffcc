PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
OUT ?= studies/local

.PHONY: demo test lint local-study

demo: .venv/installed
	@$(BIN)/memkit demo

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses auto

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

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
