PYTHON ?= python3
PORT ?= 8080
FLEET ?= include/fleet.yaml
BIN := .venv/bin
INSTALLED := .venv/.installed
LIGHT := .venv-light
PIP_INSTALL := $(BIN)/python -m pip install --quiet --no-deps
TORCH := $(shell grep -o '^torch==[0-9.]*' requirements.txt)

.PHONY: install demo up test test-quick test-light lint bench schema requirements

install: $(INSTALLED)

# requirements.txt is complete, so pip has nothing to resolve. torch's default Linux wheel needs 3 GB of CUDA
# libraries: take a CPU build that pip is set up to find, or else the one from PyTorch's CPU index.
$(INSTALLED): requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "traintender needs Python 3.11 or newer: make PYTHON=python3.11 ...")'
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	grep -v '^torch==' requirements.txt > .venv/without-torch.txt
	$(PIP_INSTALL) -r .venv/without-torch.txt
ifeq ($(shell uname -s),Linux)
	$(PIP_INSTALL) '$(TORCH)+cpu' 2>/dev/null || $(BIN)/uv pip install --python $(BIN)/python --no-deps --torch-backend cpu '$(TORCH)'
else
	$(PIP_INSTALL) '$(TORCH)'
endif
	$(PIP_INSTALL) --no-build-isolation --editable .
	touch $@

# Without the extras, which is what lets tokenizers 1.0 in: transformers needs an older one.
$(LIGHT)/.installed: requirements.txt pyproject.toml
	$(PYTHON) -m venv $(LIGHT)
	grep -v '^tokenizers==' requirements.txt > $(LIGHT)/pins.txt
	$(LIGHT)/bin/python -m pip install --quiet --constraint $(LIGHT)/pins.txt --editable . tokenizers==1.0.0 pytest hypothesis
	touch $@

demo: install
	@exec $(BIN)/traintender up --demo --port '$(PORT)'

up: install
	@exec $(BIN)/traintender up --fleet '$(FLEET)' --port '$(PORT)'

# Secrets for docker-compose.yaml. It has no prerequisite, so make never replaces it.
.env:
	@$(PYTHON) deploy/first_files.py

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile --durations 15

test-quick: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m 'not e2e and not slow'

test-light: $(LIGHT)/.installed
	$(LIGHT)/bin/pytest tests/responses -k 'not s3 and not transformers'

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install $(LIGHT)/.installed
	$(BIN)/python -m benchmarks.scan
	$(BIN)/python -m benchmarks.scale_s3
	$(BIN)/python -m benchmarks.scale_airflow
	$(BIN)/python -m benchmarks.live_logs
	$(BIN)/python -m benchmarks.many_shards
	$(BIN)/python -m benchmarks.event_files
	$(BIN)/python -m benchmarks.console_logs
	$(BIN)/python benchmarks/history.py
	$(BIN)/python benchmarks/evals.py
	$(BIN)/python -m benchmarks.scorecard
	$(BIN)/python benchmarks/responses.py
	$(BIN)/python -m benchmarks.publish
	$(BIN)/python benchmarks/mixtures.py
	$(BIN)/python benchmarks/mixtures_fit.py
	$(BIN)/python benchmarks/mixtures_scale.py
	$(BIN)/python -m benchmarks.dashboard

schema: install
	$(BIN)/python -m traintender.cli.schema > include/traintender/fleet.schema.json
	$(BIN)/python -m traintender.cli.findings_index > docs/findings.md

# Keeps the pins that still fit; `make requirements UPGRADE=--upgrade` moves them all.
requirements:
	test -x $(BIN)/uv || $(MAKE) install
	cp requirements.txt .venv/pins.txt
	$(BIN)/uv pip compile pyproject.toml --quiet --system-certs --all-extras --group dev --universal --python-version 3.11 \
		--no-annotate --custom-compile-command 'make requirements' --output-file .venv/pins.txt $(UPGRADE)
	grep -Ev '^(nvidia-|cuda-|triton==)' .venv/pins.txt > requirements.txt
