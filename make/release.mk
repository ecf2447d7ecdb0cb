# Plugins of the pinned release for tests/release. The Python and JS ones are too large to commit, so these rules run
# the commands of that commit's `toolpen build` on its SDK, WIT and toolchain versions.

PINNED_COMMIT := 9fdc1cdf45f53114d1ad32dea4d170f7d29f2ed4
PINNED_DIRECTORY := $(abspath target/pinned-release)
PINNED_SOURCE := $(PINNED_DIRECTORY)/source
PINNED_PLUGINS := $(PINNED_DIRECTORY)/scenario-python.wasm $(PINNED_DIRECTORY)/scenario-js.wasm

# The tests of interrupted commands kill toolpen at a system call with strace.
TEST_TOOLS += $(call conda-tool,strace,7.2)
TEST_TARGETS += pinned-plugins

.PHONY: pinned-plugins pinned-fixtures

pinned-plugins: $(PINNED_PLUGINS)

# `toolpen build` merged the two WIT directories for Python and JS.
$(PINNED_SOURCE):
	@git cat-file -e $(PINNED_COMMIT) || \
	  { echo "The release tests need commit $(PINNED_COMMIT); run: git fetch --unshallow" >&2; exit 1; }
	rm -rf $@.part
	mkdir -p $@.part/merged-wit
	git archive $(PINNED_COMMIT) | tar -x -C $@.part
	cp -R $@.part/wit/. $@.part/sdk/wit/. $@.part/merged-wit
	mv $@.part $@

PINNED_PIP_INSTALL = $(PYTHON) -I -m pip install --quiet --disable-pip-version-check --no-compile --upgrade --target
PINNED_PACKAGES := $(PINNED_DIRECTORY)/packages/lib/site-packages

$(PINNED_DIRECTORY)/scenario-python.wasm: | $(PINNED_SOURCE) $(PYTHON)
	$(PINNED_PIP_INSTALL) $(PINNED_DIRECTORY)/componentize-py --only-binary=:all: componentize-py==0.25.1
	$(PINNED_PIP_INSTALL) $(PINNED_PACKAGES) python-dateutil==2.9.0.post0 six==1.17.0
	PYTHONPATH=$(PINNED_DIRECTORY)/componentize-py $(PYTHON) $(PINNED_SOURCE)/sdk/python/build.py \
	  $(PINNED_SOURCE)/merged-wit $(PINNED_SOURCE)/tests/guests/scenario-python $(PINNED_PACKAGES) $@

PINNED_NPM_INSTALL := $(NPM) ci --ignore-scripts --no-audit --no-fund --no-update-notifier --loglevel=error
PINNED_JS_PROJECT := $(PINNED_SOURCE)/tests/guests/scenario-js
PINNED_JS_SDK := $(PINNED_JS_PROJECT)/.toolpen/sdk/js

$(PINNED_DIRECTORY)/scenario-js.wasm: | $(PINNED_SOURCE) $(NPM)
	mkdir -p $(PINNED_JS_SDK) $(PINNED_DIRECTORY)/jco
	cp -R $(PINNED_SOURCE)/sdk/js/. $(PINNED_JS_SDK)
	cp $(PINNED_JS_SDK)/toolchain/package*.json $(PINNED_DIRECTORY)/jco
	cd $(PINNED_DIRECTORY)/jco && $(PINNED_NPM_INSTALL)
	cd $(PINNED_JS_PROJECT) && $(PINNED_NPM_INSTALL)
	cd $(PINNED_JS_PROJECT) && TOOLPEN_SOURCE=$(PINNED_JS_PROJECT)/plugin.ts TOOLPEN_SDK=$(PINNED_JS_SDK) \
	  node $(PINNED_DIRECTORY)/jco/node_modules/@bytecodealliance/jco/dist/jco.js componentize \
	  $(PINNED_JS_SDK)/toolchain/entry.ts --bundle-config $(PINNED_JS_SDK)/toolchain/bundle.config.mjs \
	  --world-name js-plugin --disable fetch-event --wit $(PINNED_SOURCE)/merged-wit --out $@

# Set it to a toolpen that was built from the pinned commit, to skip compiling one.
PINNED_BINARY ?= $(PINNED_SOURCE)/target/debug/toolpen
$(PINNED_SOURCE)/target/debug/toolpen: | $(PINNED_SOURCE)
	cd $(PINNED_SOURCE) && cargo build --locked

pinned-fixtures: $(PINNED_BINARY) | $(PINNED_SOURCE) ## Regenerate tests/release/fixtures.tar.xz with the pinned release
	PYTHONPATH=tests $(PYTHON) -m release.generate_fixtures $(PINNED_BINARY) $(PINNED_SOURCE)
