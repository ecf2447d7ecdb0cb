# The language runtimes, in the directory where target/debug/toolpen looks for them.

RUNTIME_NAMES := javascript python
RUNTIMES := $(RUNTIME_NAMES:%=target/share/toolpen/runtimes/%/runtime.json)

PLUGIN_TARGETS += $(RUNTIMES)
LINT_TARGETS += lint-javascript-runtime lint-python-runtime

.PHONY: runtimes lint-javascript-runtime lint-python-runtime

runtimes: $(RUNTIMES) ## Build the language runtimes to target/share/toolpen/runtimes/NAME

# The recipes that are named after another runtime do not affect this one.
list-runtime-sources = runtimes/build.py $(call find-sources,runtimes/$1 runtimes/wit) \
  $(filter-out $(patsubst %,runtimes/recipes/%\%,$(filter-out $1,$(RUNTIME_NAMES))),$(wildcard runtimes/recipes/*.py runtimes/recipes/*/*.py))

# A goal that builds an optimised binary does not also build the debug one.
SNAPSHOT_BINARY := $(if $(filter stage install dist corpus,$(MAKECMDGOALS)),$(BINARY),$(TOOLPEN))
$(TOOLPEN): host ;

run-runtime-build = $(PYTHON) runtimes/build.py $1 --toolpen $(SNAPSHOT_BINARY) --output target/share/toolpen/runtimes/$1 \
  --work target/runtimes/$1 --toolchains target/test-cache/toolchains

define runtime
target/share/toolpen/runtimes/$1/runtime.json: $(call list-runtime-sources,$1) | $(SNAPSHOT_BINARY) wasm-target $(PYTHON)
	$(call run-runtime-build,$1)
endef
$(foreach name,$(RUNTIME_NAMES),$(eval $(call runtime,$(name))))

# The types are checked in the build's copy of the scripts, which has their npm packages.
JAVASCRIPT_SCRIPTS := target/runtimes/javascript/scripts
lint-javascript-runtime: target/share/toolpen/runtimes/javascript/runtime.json $(NODE_MODULES)
	rustfmt --check --edition 2024 runtimes/javascript/generator/src/main.rs runtimes/javascript/native/src/lib.rs
	$(call run-runtime-build,javascript) --clippy
	cp runtimes/javascript/tsconfig.json $(JAVASCRIPT_SCRIPTS)
	tests/node_modules/.bin/tsc --project $(JAVASCRIPT_SCRIPTS) --typeRoots tests/node_modules/@types

PYTHON_RUNTIME_WORK := target/runtimes/python
lint-python-runtime: target/share/toolpen/runtimes/python/runtime.json
	rm -rf $(PYTHON_RUNTIME_WORK)/bindings
	$(TOOLS)/venv/bin/componentize-py -d $(PYTHON_RUNTIME_WORK)/wit -w python-runtime --world-module toolpen_wit \
	  bindings $(PYTHON_RUNTIME_WORK)/bindings
	MYPYPATH=$(PYTHON_RUNTIME_WORK)/bindings $(PYTHON) -m mypy --python-version 3.14 --follow-imports=silent runtimes/python
