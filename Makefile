PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint web lint-web

demo: .venv/.demo
	$(BIN)/python app.py --open $(ARGS)

test: .venv/.test
	$(BIN)/python -m pytest -n 2 --dist loadfile $(ARGS)

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The manual as a site: open build/site/index.html.
.PHONY: docs
docs: .venv/.test
	$(BIN)/python -m mkdocs build --strict

# Only these two need Node.js.
web: web/node_modules/.package-lock.json
	npm --prefix web run build

lint-web: web/node_modules/.package-lock.json
	npm --prefix web run lint

web/node_modules/.package-lock.json: web/package-lock.json
	npm --prefix web ci --ignore-scripts --no-audit --no-fund

$(BIN)/python:
	$(PYTHON) -m venv .venv

# The full install has all that the demo needs, and the two must not share an environment.
.venv/.demo: slim/pyproject.toml $(wildcard handkb/*/*.py) | $(BIN)/python
	$(BIN)/python -m pip show --quiet handkb 2>/dev/null || $(BIN)/python -m pip install "./slim[demo]"
	touch $@

.venv/.test: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip uninstall --quiet --yes handkb-slim 2>/dev/null
	$(BIN)/python -m pip install -e ".[test,lint]"
	touch $@
