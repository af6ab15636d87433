VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
JOBS ?= 2
BIN := .venv/bin
PYTEST = OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses $(JOBS) --dist loadfile --no-loadscope-reorder
READY := .venv/.installed
# mypy and import-linter cannot follow an editable install, so they read a copy laid out like the wheel.
LAYOUT := .wheel-layout

.PHONY: demo test quick lint format bench gpu-check lock compose-env

demo: $(READY)
	$(BIN)/cefrflow demo

test: lint
	$(PYTEST) --durations 15

quick: lint
	$(PYTEST) --quiet -m "not (airflow or downloads or servers or slow)"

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
	$(BIN)/python benchmarks/engine.py

# With whichever Python has torch. It installs nothing.
gpu-check:
	$(if $(wildcard $(READY)),$(BIN)/python,python3) benchmarks/gpu_check.py

# Needs uv. torch pins its own CUDA libraries, and its CPU build needs none, so they are left out.
lock:
	uv pip compile pyproject.toml --all-extras --universal --python-version $(VERSION) \
		--no-header --no-annotate --quiet | grep -Ev '^(nvidia-|cuda-|triton)' > requirements.lock

# What docker-compose.yaml needs. It adds what .env lacks and changes nothing that is there.
compose-env:
	@mkdir -p -m 700 deployment
	@[ -s deployment/cefrflow.yaml ] || ln -sf ../include/cefrflow.yaml deployment/cefrflow.yaml
	@mkdir -p $(addprefix deployment/,$(shell grep -o 'inbox/[a-z]*' include/cefrflow.yaml))
	@set -e; touch .env; chmod 600 .env; [ -z "$$(tail -c 1 .env)" ] || echo >> .env; \
	add() { grep -q "^$$1=" .env || echo "$$1=$${2:?openssl is needed}" >> .env; }; \
	add COMPOSE_PROFILES cpu; \
	add CEFRFLOW_UID "$$(id -u)"; \
	add FERNET_KEY "$$(openssl rand -base64 32 | tr +/ -_)"; \
	for name in ADMIN_PASSWORD POSTGRES_PASSWORD REDIS_PASSWORD S3_SECRET SESSION_SECRET JWT_SECRET; do \
		add $$name "$$(openssl rand -hex 32)"; \
	done
	@echo "The UI's login is admin, with ADMIN_PASSWORD from .env."
	@[ ! -d deployment/data ] || echo "deployment/data holds a store. Before starting, move it to S3: see docs/deployment.md."

# The lock lacks only torch's CUDA libraries, so nothing else is resolved. pip would compile on one core, and this uses
# them all. Like pip, it passes over files that are written for another Python.
$(READY): requirements.lock pyproject.toml .python-version
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --no-compile --no-deps -r requirements.lock
	$(BIN)/pip install --quiet --no-compile --constraint requirements.lock torch
	$(BIN)/pip install --quiet --no-deps --no-build-isolation -e .
	$(BIN)/python -m compileall -qq -j 0 -x /tests/ .venv/lib || true
	touch $@
