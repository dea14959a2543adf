# `make run` opens the app, and `make test` checks everything. Both set up .venv first, and touch no other environment.
PYTHON ?= python3
# Not `?=`: a shell's own VENV often names the user's environment.
VENV := .venv
# More to install, such as EXTRAS=openvino,webgpu. CUDA's libraries come by themselves where nvidia-smi works.
EXTRAS ?=

BIN := $(VENV)/bin
WANTED := $(strip $(EXTRAS) $(shell nvidia-smi >/dev/null 2>&1 && echo cuda))
COMMA := ,
SPACE := $() $()
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python
PROJECT := --editable ".$(if $(WANTED),[$(subst $(SPACE),$(COMMA),$(WANTED))])"

# The install would replace the ONNX Runtime in an environment that the user made.
SITE := $(VENV)/lib/python*/site-packages
ifneq ($(if $(wildcard $(SITE)/onnx_debugger-*.dist-info),,$(wildcard $(SITE)/onnxruntime)),)
$(error $(VENV) has an ONNX Runtime of yours, so it is left alone. Choose another folder: make VENV=.venv-debugger)
endif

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
	@$(PYTHON) -B -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -B -m venv $(VENV)
	$(BIN)/python -m pip install --quiet $(shell grep '^uv==' requirements.txt)
