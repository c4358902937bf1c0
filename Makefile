# Every target builds the environment it needs. Only `real` and `image-test` want more than
# Python 3.11+ and make.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check

# Prints the extras that the config calls for; a platform's has its name. A broken config is left
# for `sluice` to explain.
define NEEDED_EXTRAS
import tomllib
from contextlib import suppress
from gateway.config import ConfigError, load_config
with suppress(ConfigError):
    settings = load_config().settings
    models = (settings.model, *settings.model.fallbacks, settings.goals.judge)
    local = any(getattr(model, "provider", "") == "local" for model in models)
    needs = {"local": local, "mcp": settings.mcp_servers, "postgres": settings.storage.url}
    needs |= {name: platform.configured for name, platform in settings.platforms.items()}
    extras = tomllib.load(open("pyproject.toml", "rb"))["project"]["optional-dependencies"]
    print(*(extra for extra in extras if needs.get(extra)))
endef
export NEEDED_EXTRAS

.PHONY: run test lint lock synapse chaos soak bench real image-test

run: $(VENV)/.base
	@for extra in $$($(BIN)/python -c "$$NEEDED_EXTRAS"); do \
		$(MAKE) --silent $(VENV)/.extra-$$extra || exit; \
	done
	@exec $(BIN)/sluice

test: $(VENV)/.dev
	$(BIN)/python -m compileall -q adapters agent gateway hooks  # or each child process may do so anew
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -n 4 --dist worksteal -ra $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

chaos soak bench: $(VENV)/.dev
	$(BIN)/python -m checks.$@ $(ARGS)

# The Matrix server for tests and `chaos`, in an environment of its own, where they look for it.
synapse: $(VENV)/.dev
	$(BIN)/python -m tests.synapse

# Needs micromamba. `ARGS='-m "not slow"'` is the part that CI runs.
real: $(VENV)/.dev
	$(BIN)/pytest checks/real --verbose --timeout 1800 $(ARGS)

# Needs root, buildah and debootstrap. `ARGS=folder` keeps the base and the layers there.
image-test: $(VENV)/.dev
	$(BIN)/python -m checks.image $(ARGS)

# Keeps the versions that still fit. `make lock ARGS=--upgrade` takes the newest.
lock: $(BIN)/pip
	$(INSTALL) uv
	$(BIN)/uv pip compile pyproject.toml --all-extras --group dev --universal --quiet \
		--python-version 3.11 --no-header --no-annotate --output-file requirements.lock $(ARGS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Sluice needs Python 3.11 or newer. Name one with: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

# As constraints, the lock pins what is asked for and installs nothing else.
$(VENV)/.base: pyproject.toml requirements.lock | $(BIN)/pip
	@echo "Installing Sluice into $(VENV)"
	@$(INSTALL) --constraint requirements.lock --editable .
	@touch $@

$(VENV)/.extra-%: $(VENV)/.base
	@echo "Installing the '$*' extra"
	@$(INSTALL) --constraint requirements.lock --editable '.[$*]'
	@touch $@

$(VENV)/.dev: pyproject.toml requirements.lock | $(BIN)/pip
	@echo "Installing Sluice, its extras and its development tools into $(VENV)"
	@$(INSTALL) --requirement requirements.lock --editable .
	@touch $@ $(VENV)/.base
