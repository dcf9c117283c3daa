# Each target sets up what it needs in .venv or .tox. They need Python 3.10+ and a C compiler.
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
PACKAGES := core $(wildcard plugins/*)
COMPILED := $(shell find core/src plugins/*/src -name "*.[ch]" -o -name "*.map")

.PHONY: demo test bench soak fuzz published compilers hardware-kit clean

demo: .venv/.packages
	@$(BIN)/python examples/saxpy/demo.py

test: .venv/.tox
	$(BIN)/tox run $(TOX)

bench soak fuzz published hardware-kit: .venv/.tox
	$(BIN)/tox run -e $@ -- $(ARGS)

compilers: .venv/.tox
	bash .ci/install-tools
	bash .ci/install-compilers
	$(BIN)/tox run -e $@,gcc13,gcc14 -- $(ARGS)

clean:
	rm -rf .venv .tox build

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.packages: $(PACKAGES:=/pyproject.toml) $(COMPILED) | $(BIN)/python
	$(PIP) numpy $(PACKAGES:%=--editable ./%)
	@touch $@

.venv/.tox: | $(BIN)/python
	$(PIP) 'tox>=4.22'
	@touch $@
