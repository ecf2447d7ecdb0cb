# The tools for builds and tests. Each has one source and one version. A rule gets a tool by depending on its target.

TOOLS := target/tools
export PATH := $(abspath $(TOOLS)/bin):$(abspath $(TOOLS)/venv/bin):$(abspath tests/node_modules/.bin):$(PATH)

# Programs to take from PATH instead of installing them, as in `make test SYSTEM_TOOLS="nginx docker-registry"`.
SYSTEM_TOOLS ?=

# $(call require,COMMAND,MESSAGE) is a recipe line that fails with MESSAGE unless the shell command COMMAND succeeds.
require = @$1 >/dev/null 2>&1 || { echo "error: $(strip $2) See docs/install.md." >&2; exit 1; }

# $(call installed-tool,PROGRAM,TARGET) is TARGET, or a check of PATH if SYSTEM_TOOLS contains PROGRAM.
installed-tool = $(if $(filter $1,$(SYSTEM_TOOLS)),require-system-tool-$1,$2)

require-system-tool-%:
	$(call require,command -v $*,SYSTEM_TOOLS contains $* but PATH does not.)

# $(call conda-tool,PROGRAM,VERSION) is the target that installs the conda-forge package PROGRAM into $(TOOLS)/bin.
conda-tool = $(call installed-tool,$1,$(TOOLS)/conda/$1/$2/installed)

$(TOOLS)/conda/%/installed:
	$(call require,command -v micromamba,micromamba is required to install $(*D) $(*F) from conda-forge. \
	  Install micromamba; or install $(*D) and add it to SYSTEM_TOOLS.)
	micromamba create --quiet --yes --prefix $(abspath $(@D)) --override-channels --channel conda-forge $(*D)==$(*F)
	@mkdir -p $(TOOLS)/bin
	ln -sf ../conda/$*/bin/$(*D) $(TOOLS)/bin/$(*D)
	@touch $@

# Node.js is a prerequisite. As an order-only prerequisite of a rule, $(NPM) checks its version.
NPM := npm
.PHONY: $(NPM)
$(NPM):
	$(call require,node -e 'process.exit(+(parseInt(process.versions.node) < 26))' 2>/dev/null && command -v npm, \
	  Node.js 26 or later and npm are required on PATH.)

NODE_MODULES := tests/node_modules/.package-lock.json
$(NODE_MODULES): tests/package.json tests/package-lock.json | $(NPM)
	cd tests && $(NPM) install --no-audit --no-fund
	@touch $@

PYTHON := $(TOOLS)/venv/bin/python
$(PYTHON):
	$(call require,python3 -c 'import ensurepip; import sys; sys.exit(sys.hexversion < 0x030B0000)', \
	  Python 3.11 or later with its venv module (Debian: python3-venv) is required on PATH as python3.)
	python3 -m venv $(TOOLS)/venv

VENV := $(TOOLS)/venv/installed
$(VENV): tests/requirements.txt | $(PYTHON)
	$(PYTHON) -m pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@

# The current Python SDK validates all older MCP revisions against 2025-11-25, so the tests take the types of each
# older revision from the SDK release that implemented it.
SDK_VERSION_2024-11-05 := 1.6.0
SDK_VERSION_2025-03-26 := 1.9.4
SDK_VERSION_2025-06-18 := 1.13.1
OLDER_MCP_TYPES := $(patsubst %,$(TOOLS)/mcp/%/mcp/types.py,2024-11-05 2025-03-26 2025-06-18)
$(TOOLS)/mcp/%/mcp/types.py: | $(PYTHON)
	$(PYTHON) -m pip install --quiet --disable-pip-version-check --no-deps --target $(TOOLS)/mcp/$* mcp==$(SDK_VERSION_$*)
