PYTHON ?= python3
BIN := .venv/bin
PIP_INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
OLDEST := .venv/oldest
SAFETY_TESTS := $(patsubst %,tests/tasks/test_%.py,internals replays submitted_work unknown_outcomes events handlers redaction stores) \
	tests/proof/test_personal_data.py

.PHONY: demo demo-ui robot docs test lint test-install test-oldest test-windows benchmark

demo: .venv/installed
	$(BIN)/python demo.py

demo-ui: .venv/installed
	$(BIN)/python demo.py --ui

# Needs Chromium or Chrome on the PATH.
robot: .venv/installed-robot
	$(BIN)/python -m examples.browser_robot

# Rewrites the tables of options in docs/.
docs: .venv/installed
	$(BIN)/python docs/reference.py

# The tests start hundreds of processes, which need not each compile the source. Reordered, the slowest would come last.
test: lint
	$(BIN)/python -m compileall -q src
	$(BIN)/python -m pytest -q -n 2 --dist loadfile --no-loadscope-reorder

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Downloads every dependency again, for each Python in INSTALL_PYTHONS.
test-install: .venv/installed-dev
	$(BIN)/python -m pytest -q -m install tests/project/test_install.py

# The safety tests and the README's example, on the lowest versions of Prefect and all else. Needs Python 3.11.
test-oldest: .venv/installed-dev
	$(BIN)/uv venv --quiet --clear --no-python-downloads --python $(BIN)/python $(OLDEST)
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(OLDEST) -r tests/project/oldest.txt -e .
	$(OLDEST)/bin/python -m pytest -q -n 2 --dist loadfile --disable-warnings $(SAFETY_TESTS) \
		'tests/project/test_docs.py::test_a_pages_snippets_run_in_order[README.md]'

# Windows' Python under Wine. Needs Debian 12 and micromamba, and downloads into .windows/.
# Emulation is slow, so one test uses Prefect, and those of spreadsheets are the ones that handle files.
test-windows: .venv/installed
	tests/windows/python -m pytest -v -p no:cacheprovider --timeout 1800 --durations 10 \
		-k 'not (postgres or pgbouncer or [http or -http or _api or wheel or until_the_handler or the_command[True)' \
		tests/windows tests/conformance tests/store/test_sqlite_locks.py tests/cli \
		$(patsubst %,tests/spreadsheets/test_%.py,drop_folder export formats intake reader workbook_copy) \
		'tests/flows/test_invoice_job.py::test_the_sample_meets_every_outcome[process]'

# Compiled first, as an installed copy is, so that no command is timed with its compiling.
benchmark: .venv/installed-bench
	$(BIN)/python -m compileall -q src
	$(BIN)/python -m benchmarks

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP_INSTALL) -e .
	touch $@

.venv/installed-%: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP_INSTALL) -e '.[$*]'
	touch $@ .venv/installed
