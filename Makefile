# Each goal installs its tools under target/; docs/install.md lists the prerequisites. make/ has one file per job.

.DEFAULT_GOAL := help
.DELETE_ON_ERROR:

TOOLPEN := target/debug/toolpen

# The files in make/ append to these lists.
PLUGIN_TARGETS :=
TEST_TOOLS :=
TEST_TARGETS :=
LINT_TARGETS :=

find-sources = $(shell find $1 \( -name '.*' -o -name node_modules -o -name __pycache__ \) -prune -o -type f -print)

include make/tools.mk
include $(filter-out make/tools.mk,$(sort $(wildcard make/*.mk)))

.PHONY: help host demo plugins test test-tools lint

help:
	@grep -h '^[a-z-]*:.*## ' $(MAKEFILE_LIST) | sed 's/:.*## /:/' | awk -F: '{ printf "make %-13s %s\n", $$1, $$2 }'

host: ## Build target/debug/toolpen
	cargo build --locked

demo: RUST_PACKAGES := -p demo -p files
demo: $(VENV) host rust-plugins ## Call toolpen's tools from the official Python SDK
	@$(PYTHON) examples/tour.py $(TOOLPEN) target/plugins target/demo

plugins: $(PLUGIN_TARGETS) ## Build every plugin to target/plugins/NAME.wasm

test-tools: $(TEST_TOOLS)

# test-tools comes first, so that a missing prerequisite is reported before the host is compiled.
test: test-tools host plugins $(TEST_TARGETS) ## Run every test; PYTEST_ARGS selects end-to-end tests
	$(PYTHON) -m pytest --numprocesses=auto --dist=loadfile $(PYTEST_ARGS)

lint: $(LINT_TARGETS) ## Check formatting, lints and types in every language
