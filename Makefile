# Each target sets up .venv by itself, with the tested versions in constraints.txt.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --disable-pip-version-check --constraint constraints.txt
TOO_OLD := attentui needs Python 3.11 or newer. Name one, as in: make PYTHON=python3.12

.PHONY: run test test-slow lint bench gpu-check pretrained

run: .venv/.installed
	$(BIN)/attentui demo

test: .venv/.installed-dev
	$(BIN)/pytest -n 2 $(ARGS)

test-slow: .venv/.installed-dev
	$(BIN)/pytest -m slow $(ARGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

bench: .venv/.installed-dev
	$(BIN)/python tests/benchmarks/run.py $(ARGS)

gpu-check: .venv/.installed-dev
	$(BIN)/python tests/benchmarks/gpu_check.py $(ARGS)

CORPORA ?= corpora
TATOEBA ?= tatoeba
RECIPES = $(CURDIR)/checkpoints/pretrained
pretrained: export ATTENTUI_RUNS = $(CURDIR)/build/pretrained
pretrained: .venv/.installed
	$(BIN)/python $(RECIPES)/prepare.py '$(CORPORA)' '$(TATOEBA)' build/pretrained
	cd build/pretrained && PATH='$(abspath $(BIN))':"$$PATH" \
		&& attentui train --plain $(ARGS) --config $(RECIPES)/recipe.toml --name stage-1 \
		&& attentui train --plain $(ARGS) --config $(RECIPES)/polish.toml --name stage-2 --init stage-1 \
		&& attentui export stage-2 --format model --out model.safetensors && cp stage-2/seen.npz .

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("$(TOO_OLD)")'
	$(PYTHON) -m venv .venv

# On Linux, the torch that pip finds by default is the build with CUDA.
.venv/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) torch==2.13.0
	$(INSTALL) --editable .
	touch $@

.venv/.installed-dev: .venv/.installed
	$(INSTALL) --editable '.[dev]'
	touch $@
