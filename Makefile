PYTHON ?= python3
VERSION := $(shell cat .python-version)
BIN := .venv/bin
# The user's own uv, or else one that pip installs for this checkout alone.
UV := $(or $(shell command -v uv),.venv-uv/bin/uv)
INSTALL := $(UV) pip install --quiet
export UV_COMPILE_BYTECODE ?= 1
# Many tests wait for a server, so a third process keeps two cores busy. Huge pages speed up their many imports.
PYTEST := OMP_NUM_THREADS=1 GLIBC_TUNABLES=glibc.malloc.hugetlb=1 $(BIN)/pytest --numprocesses 3 --dist worksteal

.PHONY: run ui install test test-all lint format bench constraints

run: .venv/installed
	@$(BIN)/lookalike run

ui: .venv/installed
	@$(BIN)/lookalike ui

install: .venv/installed

test: .venv/installed-dev
	$(PYTEST) -m "not slow"

test-all: .venv/installed-dev
	$(PYTEST)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

format: .venv/installed-dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

bench: .venv/installed-bench .venv-peers/installed .venv-fbgemm/installed
	$(BIN)/python -m benchmarks.whole_job
	$(BIN)/python -m benchmarks.training
	$(BIN)/python -m benchmarks.encoding
	$(BIN)/python -m benchmarks.campaigns

constraints: | $(UV)
	$(UV) pip compile --quiet --upgrade --all-extras --python-version $(VERSION) --no-annotate \
		--custom-compile-command "make constraints" --output-file constraints.txt pyproject.toml

# From /, since pyenv would take .python-version here for the Python to start.
.venv-uv/bin/uv:
	cd / && $(PYTHON) -m venv "$(CURDIR)/.venv-uv"
	.venv-uv/bin/pip install --quiet uv

# An environment that is missing, broken or from another Python is made anew.
version_in = $(shell $(1)/bin/python -c 'import sys; print("%d.%d" % sys.version_info[:2])' 2>/dev/null)
ENVIRONMENTS := .venv .venv-peers .venv-fbgemm
.PHONY: $(foreach each,$(ENVIRONMENTS),$(if $(filter $(VERSION),$(call version_in,$(each))),,$(each)/pyvenv.cfg))

$(ENVIRONMENTS:%=%/pyvenv.cfg): | $(UV)
	@$(UV) venv --quiet --clear --no-project --python $(VERSION) $(@D) 2>/dev/null || { \
		echo "Lookalike needs Python $(VERSION), and uv could not find or fetch it. Install python$(VERSION), and run make again." >&2; \
		exit 1; }

.venv/installed: pyproject.toml constraints.txt .venv/pyvenv.cfg | $(UV)
	$(INSTALL) --python .venv --constraint constraints.txt --editable .
	@touch $@

.venv/installed-%: pyproject.toml constraints.txt .venv/pyvenv.cfg | $(UV)
	$(INSTALL) --python .venv --constraint constraints.txt --editable ".[$*]"
	@touch $@ .venv/installed

.venv-peers/installed .venv-fbgemm/installed: .venv-%/installed: benchmarks/peers/%.txt .venv-%/pyvenv.cfg | $(UV)
	$(INSTALL) --python $(@D) --requirement $<
	@touch $@
