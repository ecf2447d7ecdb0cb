# The public servers, compared with Node and CPython. corpus/README.md describes the harness.

.PHONY: corpus corpus-tools

# Servers and options, as in `make corpus CORPUS="github notion --reinstall"`. Without them, every server is checked and
# measured, and docs/servers.md is rewritten.
CORPUS ?=
CORPUS_CACHE ?= target/corpus

CORPUS_PACKAGES := postgresql/installed-18.6 mongodb/installed-8.3.7 python/installed-3.14 uv/installed-0.12.21
RUN_CORPUS := TOOLPEN_BIN=target/release/toolpen $(PYTHON) -m corpus --cache $(CORPUS_CACHE)

corpus: corpus-tools target/release/toolpen runtimes ## Compare public servers with Node and CPython; CORPUS selects them
ifeq ($(CORPUS),)
	$(RUN_CORPUS) --save; status=$$?; $(RUN_CORPUS) --save --measure && exit $$status
else
	$(RUN_CORPUS) $(CORPUS)
endif

corpus-tools: $(VENV) $(addprefix $(TOOLS)/corpus/,$(CORPUS_PACKAGES)) | $(NPM)

# These programs stay off PATH, where `python` would shadow the tests' interpreter.
$(TOOLS)/corpus/%:
	$(call require,command -v micromamba,micromamba is required to install $(*D) from conda-forge.)
	micromamba create --quiet --yes --prefix $(abspath $(@D)) --override-channels --channel conda-forge \
	  $(*D)=$(patsubst installed-%,%,$(*F))
	@touch $@
