# Every command sets up what it needs in .venv, given Python 3.11 or later and a C++20 compiler.
PYTHON ?= python3
DATA ?= data
PROBLEMS ?= 2000
WERROR ?= OFF
# Only this CPU's widest SIMD target is built, unless TARGETS=all.
TARGETS ?= native
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet
LOWEST := build/lowest
SETTINGS = --no-build-isolation --config-settings=build-dir=build/dev \
	--config-settings=cmake.define.IBFAST_WERROR=$(WERROR) \
	--config-settings=cmake.define.IBFAST_TARGETS=$(TARGETS)
PYTEST := -m pytest --numprocesses auto --maxprocesses 8 --dist worksteal
NATIVE := CMakeLists.txt pyproject.toml $(shell find cpp -type f)
REQUIREMENTS := $(BIN)/python -c 'import sys, tomllib; \
	settings = tomllib.load(open("pyproject.toml", "rb")); \
	groups = settings["project"]["optional-dependencies"]; \
	groups["build"] = settings["build-system"]["requires"] + settings["project"]["dependencies"]; \
	print(*groups[sys.argv[1]], sep="\n")'

.PHONY: demo test campaign lowest sanitize portability lint docs gallery bench build clean
.PRECIOUS: .venv/%.txt

demo: build
	$(BIN)/ibfast demo

test: build .venv/test.txt
	$(BIN)/python $(PYTEST) $(ARGS)

# Random problems for the solvers and the flow, with every claim checked by plain arithmetic.
campaign: build .venv/test.txt
	IBFAST_CAMPAIGN=$(PROBLEMS) $(BIN)/python $(PYTEST) -rP -k campaign $(ARGS)

# The tests on the oldest versions that pyproject.toml allows. The wheel reuses the usual build.
lowest: build $(LOWEST)/installed
	rm -f $(LOWEST)/*.whl
	$(BIN)/python -m pip wheel --quiet --no-deps --wheel-dir $(LOWEST) $(SETTINGS) .
	$(LOWEST)/bin/python -m pip install --quiet --no-deps --force-reinstall $(LOWEST)/*.whl
	$(LOWEST)/bin/python $(PYTEST) $(ARGS)

# These two try every SIMD target.
sanitize: .venv/installed-all .venv/test.txt
	$(BIN)/python tools/builds.py address thread

portability: .venv/installed-all .venv/test.txt
	$(BIN)/python tools/builds.py no_avx clang aarch64 macos wheel

lint: build .venv/lint.txt
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	find cpp tests/native -type f | xargs $(BIN)/clang-format --dry-run --Werror
	$(BIN)/python tools/tidy.py build/dev

docs: build .venv/docs.txt
	rm -rf build/manual site
	mkdir -p build/manual
	$(BIN)/sphinx-build --quiet --fail-on-warning --conf-dir tools/manual \
		--doctree-dir build/manual/.doctrees build/manual site
	@echo "Open site/index.html"

gallery: build
	$(BIN)/python tools/gallery.py $(ARGS)

bench: build .venv/test.txt .venv/bench.txt
	$(BIN)/python -m pytest -q bench --data=$(DATA) $(ARGS)

build: .venv/installed-$(TARGETS)

clean:
	rm -rf .venv build site

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"ibfast needs Python 3.11 or later. Name one, as in: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

# Installs one group of requirements from pyproject.toml.
.venv/%.txt: pyproject.toml | $(BIN)/python
	$(REQUIREMENTS) $* > $@.new
	$(PIP) --requirement $@.new
	mv $@.new $@

.venv/installed-all: override TARGETS = all

# Without build isolation the include paths stay put, so a rebuild compiles only what changed.
# The dependencies are installed apart, since one of them is built from source and needs isolation.
.venv/installed-%: $(NATIVE) .venv/build.txt
	@echo "Building ibfast. The first build takes a few minutes."
	$(PIP) cmake ninja
	$(PIP) $(SETTINGS) --no-deps --editable .
	rm -f .venv/installed*
	touch $@

$(LOWEST)/installed: pyproject.toml
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/python -m pip install --quiet "uv>=0.5"
	$(LOWEST)/bin/uv pip install --python $(LOWEST) --resolution lowest-direct --only-binary :all: \
		--no-binary liac-arff --requirement pyproject.toml --extra test
	touch $@
