PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench

# The demo needs only tftrim itself. The tests also need TensorFlow, which is their oracle.
.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	$(BIN)/python -m compileall -q src
	touch $@

.venv/.installed-dev: .venv/.installed
	$(BIN)/pip install --quiet --editable '.[dev]'
	$(BIN)/pip install --quiet --no-deps tf-keras==2.22.0  # it would put tensorflow over tensorflow-cpu
	touch $@

demo: .venv/.installed
	mkdir -p build
	$(BIN)/python examples/make_demo_model.py build/demo.pb
	$(BIN)/tftrim optimize build/demo.pb -o build/demo-small.pb

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/pytest --quiet --numprocesses 2 --dist loadfile

# An environment of its own, since the models' libraries are of no use to the tests.
.venv-bench/.installed: pyproject.toml
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/pip install --quiet --editable '.[bench]'
	touch $@

bench: .venv-bench/.installed
	TF_CPP_MIN_LOG_LEVEL=3 TRANSFORMERS_VERBOSITY=error .venv-bench/bin/python benchmarks/run.py $(if $(ONLY),--only $(ONLY))
