# Installation and the release archive.

PREFIX ?= ~/.local
# Not every shell expands `~` after `PREFIX=`.
override PREFIX := $(patsubst ~/%,$(HOME)/%,$(PREFIX))

# Cargo names a profile's output directory after the profile, and target/dist is reserved for the archives.
DIST_BINARY := target/lto/dist/toolpen
BINARY ?= $(if $(filter dist,$(MAKECMDGOALS)),$(DIST_BINARY),target/release/toolpen)
STAGE ?= target/stage
DIST ?= target/dist

FIRST_PARTY := files fetch memory github

.PHONY: first-party stage dist install uninstall schema FORCE

target/release/toolpen: FORCE
	cargo build --release --locked

$(DIST_BINARY): FORCE
	cargo build --profile dist --locked --target-dir target/lto

first-party: RUST_PACKAGES := $(addprefix -p ,$(FIRST_PARTY))
first-party: rust-plugins ## Build the first-party plugins to target/plugins/NAME.wasm

# The binary locates its plugins and runtimes relative to its own path, so the tree is relocatable.
stage: $(BINARY) first-party runtimes
	rm -rf $(STAGE)
	mkdir -p $(STAGE)/bin $(addprefix $(STAGE)/share/,toolpen/plugins doc/toolpen bash-completion/completions \
	  zsh/site-functions fish/vendor_completions.d)
	cp $(BINARY) $(STAGE)/bin/toolpen
	cp $(FIRST_PARTY:%=target/plugins/%.wasm) $(STAGE)/share/toolpen/plugins
	cp -R target/share/toolpen/runtimes $(STAGE)/share/toolpen
	cp LICENSE $(STAGE)/share/doc/toolpen
	$(BINARY) generate schema >$(STAGE)/share/toolpen/toolpen.schema.json
	$(BINARY) generate completions bash >$(STAGE)/share/bash-completion/completions/toolpen
	$(BINARY) generate completions zsh >$(STAGE)/share/zsh/site-functions/_toolpen
	$(BINARY) generate completions fish >$(STAGE)/share/fish/vendor_completions.d/toolpen.fish
	$(BINARY) generate man $(STAGE)/share/man/man1
	chmod -R u=rwX,go=rX $(STAGE)

dist: stage ## Pack the binary, the first-party plugins, the runtimes, completions and man pages into target/dist/
	mkdir -p $(DIST)
	set -e; name=$$($(BINARY) --version | tr ' ' -)-$$(rustc --print host-tuple); \
	  rm -rf $(DIST)/$$name; cp -R $(STAGE) $(DIST)/$$name; \
	  tar -czf $(DIST)/$$name.tar.gz -C $(DIST) $$name; rm -r $(DIST)/$$name

# `tar` replaces each file. `cp` would write into it, which fails for the binary of a running server.
install: stage ## Install the same files under PREFIX, by default ~/.local
	mkdir -p "$(DESTDIR)$(PREFIX)"
	cd $(STAGE) && find bin share -type f | tar -cf files.tar -T -
	tar -xopf $(STAGE)/files.tar -C "$(DESTDIR)$(PREFIX)"
	rm $(STAGE)/files.tar
	@echo "Installed $(PREFIX)/bin/toolpen."
	@case ":$$PATH:" in *":$(PREFIX)/bin:"*) ;; *) echo "Add $(PREFIX)/bin to your PATH.";; esac

uninstall: ## Delete the installed files, but not ~/.toolpen
	cd "$(DESTDIR)$(PREFIX)" && rm -rf bin/toolpen share/toolpen share/doc/toolpen share/man/man1/toolpen.1 \
	  share/man/man1/toolpen-*.1 share/bash-completion/completions/toolpen share/zsh/site-functions/_toolpen \
	  share/fish/vendor_completions.d/toolpen.fish

schema: host ## Regenerate docs/toolpen.schema.json
	$(TOOLPEN) generate schema >docs/toolpen.schema.json
