PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
# mypy and import-linter cannot follow an editable install, so they read a copy laid out like the wheel.
LAYOUT := .wheel-layout

.PHONY: demo test lint format bench lock

demo: $(READY)
	$(BIN)/cefrflow demo

test: lint
	$(BIN)/pytest

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf $(LAYOUT) && mkdir $(LAYOUT) && cp -R include/cefrflow $(LAYOUT) && cp -R dags operators plugins $(LAYOUT)/cefrflow
	MYPYPATH=$(LAYOUT) $(BIN)/mypy -p cefrflow
	PYTHONPATH=$(LAYOUT) $(BIN)/lint-imports --no-cache --no-logo

format: $(READY)
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

bench: $(READY)
	$(BIN)/python benchmarks/prototype.py

# Needs uv. torch pins its own CUDA libraries, and its CPU build needs none, so they are left out.
lock:
	echo "torch==2.13.0" | uv pip compile pyproject.toml --all-extras --constraints - --universal --python-version 3.11 \
		--no-header --no-annotate --quiet | grep -Ev '^(nvidia-|cuda-|triton)' > requirements.lock

$(READY): requirements.lock pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements.lock
	$(BIN)/pip install --quiet --no-deps -e .
	touch $@
