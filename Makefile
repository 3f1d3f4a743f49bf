STUDY ?= quickstart
ifeq ($(OS),Windows_NT)
PYTHON ?= python
BIN := .venv/Scripts
else
PYTHON ?= python3
BIN := .venv/bin
endif
PEERS := .venv-bench/peers
QLIB := .venv-bench/qlib
PIP_INSTALL := -m pip install --quiet --disable-pip-version-check

.PHONY: run ui test lint bench bench-kernels bench-interfaces bench-qlib install

run: install
	$(BIN)/ml4t run $(STUDY)

ui: install
	$(BIN)/ml4t ui

test: install
	$(BIN)/pytest -n auto --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# One after another even under -j, since each times itself. ARGS goes to a single one: ARGS='gbm --size large'.
bench:
	$(MAKE) -j1 --keep-going bench-kernels bench-interfaces bench-qlib

bench-kernels: $(PEERS)/installed
	$(PEERS)/bin/python -m benchmarks $(ARGS)

bench-interfaces: install
	$(BIN)/python -m benchmarks.interfaces $(ARGS)

bench-qlib: install $(QLIB)/installed
	$(BIN)/python -m benchmarks.versus_qlib $(ARGS)

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable '.[dev]'
	touch $@

# The peers' environment sees the product's packages through a .pth file.
$(PEERS)/installed: benchmarks/peers/requirements.txt benchmarks/peers/requirements-newer-python.txt | .venv/installed
	test -x $(PEERS)/bin/python || $(BIN)/python -m venv $(PEERS)
	$(BIN)/python -c 'import site; print(f"import site; site.addsitedir({site.getsitepackages()[0]!r})")' \
		> "$$($(PEERS)/bin/python -c 'import site; print(site.getsitepackages()[0])')/product.pth"
	$(PEERS)/bin/python $(PIP_INSTALL) --constraint constraints.txt -r benchmarks/peers/requirements.txt
	$(PEERS)/bin/python $(PIP_INSTALL) --no-deps --ignore-requires-python -r benchmarks/peers/requirements-newer-python.txt
	$(PEERS)/bin/python benchmarks/peers/backport.py
	touch $@

$(QLIB)/installed: benchmarks/peers/requirements-qlib.txt | .venv/installed
	test -x $(QLIB)/bin/python || $(BIN)/python -m venv $(QLIB)
	$(QLIB)/bin/python $(PIP_INSTALL) -r $<
	touch $@
