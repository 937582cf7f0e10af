# make run                       the portal, with sample traffic
# make run LOGS=/var/log/nginx   the portal, with real logs
# make test                      every test, on real Postgres and Redis
# make lint                      ruff and mypy
# make bench                     ingest, side by side with Analog; see docs/performance.md for more

PYTHON ?= python3
VENV ?= .venv
PORT ?= $(or $(DAYBOOK_PORT),8000)
export PYTHON LOGS
INSTALL = $(VENV)/bin/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: run test lint bench programs

# Sample traffic has a data folder of its own, inside the one that real logs use.
run: programs $(VENV)/.installed
ifdef LOGS
	@set -f; exec $(VENV)/bin/daybook up --port $(PORT) -- $$LOGS
else
	@DAYBOOK_DATA="$$($(VENV)/bin/python -c 'import portal.home as h; print(h.data_folder())')/sample" \
		exec $(VENV)/bin/daybook up --port $(PORT) --sample
endif

test: programs $(VENV)/.installed-dev
	$(VENV)/bin/python -m pytest --numprocesses 3 --dist worksteal $(ARGS)

lint: $(VENV)/.installed-dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	DAYBOOK_DATA=.mypy_cache/data $(VENV)/bin/mypy

bench: programs $(VENV)/.installed
	@scripts/install-programs analog
	$(VENV)/bin/python benchmarks/ingest_speed.py $(ARGS)

programs:
	@scripts/install-programs postgres redis

$(VENV)/bin/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Daybook needs Python 3.11 or later: pass PYTHON=")'
	@scripts/install-programs venv
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(VENV)/bin/pip
	$(INSTALL) --editable .
	@touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(VENV)/bin/pip
	$(INSTALL) --editable '.[dev]'
	@touch $@ $(VENV)/.installed
