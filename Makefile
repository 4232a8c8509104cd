BIN := .venv/bin
# One thread per pytest worker: more would only compete for the cores.
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest
# Bytecode is cached on first import: compiling all of torch at install, or sinknode in every subprocess of the
# tests, takes minutes.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-unit lint

demo: .venv/demo.installed
	$(BIN)/sinknode demo $(ARGS)

test: .venv/dev.installed
	$(PYTEST) --numprocesses auto --dist worksteal $(ARGS)

test-unit: .venv/test.installed
	$(PYTEST) --numprocesses auto --dist worksteal tests/unit $(ARGS)

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

.venv/%.installed: pyproject.toml
	test -x $(BIN)/pip || bootstrap/create-venv.sh .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --no-compile --editable ".[$*]"
	touch $@
