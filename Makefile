# Each target sets up .venv by itself, with the tested versions in constraints.txt.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --disable-pip-version-check
NEW_ENOUGH := $(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 15))'
TOO_OLD := attentui needs Python 3.15 or newer. Name one, as in: make PYTHON=python3.15
# Many containers set this. Each process would then compile all that it imports anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-slow lint bench gpu-check pretrained

run: .venv/.installed
	$(BIN)/attentui demo

# The third worker keeps two cores busy while a test waits.
test: .venv/.installed-dev
	$(BIN)/pytest -n 3 --dist worksteal $(ARGS)

test-slow: .venv/.installed-dev
	$(BIN)/pytest -m slow $(ARGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

bench: .venv/.installed-dev
	$(BIN)/python tests/benchmarks/run.py $(ARGS)

# A GPU image's older Python cannot make .venv, so there its own packages are used.
gpu-check:
	if [ -x $(BIN)/pip ] || $(NEW_ENOUGH); \
		then $(MAKE) .venv/.installed-dev && $(BIN)/python tests/benchmarks/gpu_check.py $(ARGS); \
		else $(PYTHON) tests/benchmarks/gpu_check.py $(ARGS); fi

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
	@$(NEW_ENOUGH) || { echo '$(TOO_OLD)' >&2; exit 1; }
	$(PYTHON) -m venv .venv

# On Linux, the torch that pip finds by default is the build with CUDA.
.venv/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --constraint constraints.txt --editable .
	touch $@

.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --constraint constraints.txt --editable '.[dev]'
	touch $@ .venv/.installed
