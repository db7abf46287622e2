# Needs only Python, pip and make. uv goes in .tools and finds or fetches Python 3.12 for .venv.
PYTHON ?= python3
UV := .tools/bin/uv
RUN := $(UV) run --quiet

.PHONY: demo test lint check-install

demo: $(UV)
	$(RUN) python models/henry_hub.py $(ARGS)

test: $(UV)
	$(RUN) pytest -n 2 --dist loadgroup $(ARGS)

lint: $(UV)
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy

# Runs the demo outside the checkout, from a wheel and from a git URL of the last commit.
check-install: $(UV)
	$(UV) build --quiet --wheel --clear
	set -e; for source in "$$(ls dist/*.whl)" "git+file://$(CURDIR)"; do \
		folder=$$(mktemp -d); \
		$(UV) venv --quiet "$$folder/env"; \
		$(UV) pip install --quiet --python "$$folder/env" "$$source"; \
		cp models/henry_hub.py "$$folder"; \
		(cd "$$folder" && env/bin/python henry_hub.py && test -s henry_hub.png); \
		rm -r "$$folder"; \
	done

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet uv
