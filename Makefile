# `make run` opens the app, and `make test` checks everything. Both set up .venv first.
PYTHON ?= python3
VENV ?= .venv
# More to install, such as EXTRAS=openvino,webgpu. CUDA's libraries come by themselves where nvidia-smi works.
EXTRAS ?=

BIN := $(VENV)/bin
WANTED := $(strip $(EXTRAS) $(shell nvidia-smi >/dev/null 2>&1 && echo cuda))
COMMA := ,
SPACE := $() $()
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python
PROJECT := --editable ".$(if $(WANTED),[$(subst $(SPACE),$(COMMA),$(WANTED))])"

.PHONY: run test install install-dev

run: install
	$(BIN)/onnx-debugger app $(ARGS)

test: install-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(ARGS)

install: $(BIN)/uv
	$(INSTALL) --requirement requirements.txt $(PROJECT)

install-dev: $(BIN)/uv
	$(INSTALL) --requirement requirements-dev.txt $(PROJECT)

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet $(shell grep '^uv==' requirements.txt)
