BIN := tools/venv/bin
SHELL_SCRIPTS := .ci/run $(wildcard tools/*.sh utils/*.sh egs2/TEMPLATE/*.sh egs2/*/*/run.sh egs2/*/*/local/*.sh)

.PHONY: install demo test lint

install: tools/venv/.demo

demo: tools/venv/.demo
	egs2/mini/stpt1/run.sh

test: lint
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: tools/venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/shellcheck $(SHELL_SCRIPTS)

# The suffix names the extra to install.
.PRECIOUS: tools/venv/.%
tools/venv/.%: pyproject.toml setup.py
	tools/install.sh $*
	touch $@
