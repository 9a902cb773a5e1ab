PYTHON ?= python3
PORT ?= 8080
FLEET ?= include/fleet.yaml
BIN := .venv/bin
LIGHT := .venv-light
PINS := requirements.txt pyproject.toml
INSTALL = @$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "traintender needs Python 3.11 or newer: make PYTHON=python3.11 ...")' && $(PYTHON) deploy/install.py
# Airflow and the tests start hundreds of processes, each of which would otherwise compile what it imports.
RUN := env -u PYTHONDONTWRITEBYTECODE $(BIN)

.PHONY: install demo up test test-quick test-light lint bench schema requirements

install: .venv/.installed

.venv/.installed: $(PINS)
	$(INSTALL) everything .venv
	@touch .venv/.product $@

# What `make demo` and `make up` need, without the tools for tests.
.venv/.product: $(PINS)
	$(INSTALL) product .venv
	@touch $@

$(LIGHT)/.installed: $(PINS)
	$(INSTALL) light $(LIGHT)
	@touch $@

demo: .venv/.product
	@exec $(RUN)/traintender up --demo --port '$(PORT)'

up: .venv/.product
	@exec $(RUN)/traintender up --fleet '$(FLEET)' --port '$(PORT)'

# Secrets for docker-compose.yaml. It has no prerequisite, so make never replaces it.
.env:
	@$(PYTHON) deploy/first_files.py

test: install
	$(RUN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder --durations 15

test-quick: install
	$(RUN)/pytest --numprocesses 2 --dist loadfile -m 'not e2e and not slow'

test-light: $(LIGHT)/.installed
	$(LIGHT)/bin/pytest tests/responses -k 'not s3 and not transformers'

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install $(LIGHT)/.installed
	$(RUN)/python -m benchmarks.install
	$(RUN)/python -m benchmarks.scan
	$(RUN)/python -m benchmarks.scale_s3
	$(RUN)/python -m benchmarks.scale_airflow
	$(RUN)/python -m benchmarks.live_logs
	$(RUN)/python -m benchmarks.many_shards
	$(RUN)/python -m benchmarks.event_files
	$(RUN)/python -m benchmarks.console_logs
	$(RUN)/python benchmarks/history.py
	$(RUN)/python benchmarks/evals.py
	$(RUN)/python -m benchmarks.scorecard
	$(RUN)/python benchmarks/responses.py
	$(RUN)/python -m benchmarks.publish
	$(RUN)/python benchmarks/mixtures.py
	$(RUN)/python benchmarks/mixtures_fit.py
	$(RUN)/python benchmarks/mixtures_scale.py
	$(RUN)/python -m benchmarks.dashboard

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
