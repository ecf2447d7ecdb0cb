# Checks the licenses, sources and duplicate versions of Rust dependencies against deny.toml.

.PHONY: lint-dependencies

LINT_TARGETS += lint-dependencies

lint-dependencies: $(call conda-tool,cargo-deny,0.19.0)
	cargo deny --locked check --hide-inclusion-graph licenses bans sources
	cargo deny --locked --manifest-path plugins/Cargo.toml check --config deny.toml --hide-inclusion-graph licenses sources
