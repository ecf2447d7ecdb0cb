# The benchmark, which docs/performance.md describes. Its peers are installed under target/bench/.

.PHONY: bench bench-setup bench-docs bench-harness bench-toolpen bench-rust-plugins lint-bench \
  $(addprefix bench-peer-,rmcp node python hyper-mcp act)

LINT_TARGETS += lint-bench

# Rows and options, as in `make bench BENCH="paced --against rmcp"`.
BENCH ?= --save

HYPER_MCP_VERSION := 0.8.3
ACT_VERSION := 0.14.6

BENCH_DIRECTORY := target/bench
HARNESS := $(BENCH_DIRECTORY)/build/release/toolpen-bench
HARNESS_CARGO_FLAGS := --locked --target-dir $(BENCH_DIRECTORY)/build --manifest-path tests/bench/Cargo.toml
PEER_CARGO_FLAGS := --release --locked --target-dir $(BENCH_DIRECTORY)/peers --manifest-path tests/bench/peers/Cargo.toml
PEER_WASM_DIRECTORY := $(BENCH_DIRECTORY)/peers/wasm32-wasip2/release

bench: $(if $(filter -h --help,$(BENCH)),bench-harness,bench-setup) ## Run the benchmark; BENCH selects rows and options
	$(HARNESS) $(BENCH)

bench-docs: bench-harness ## Write the saved benchmark runs into docs/performance.md and docs/benchmark.svg
	$(HARNESS) --publish

# The harness prints the goals that the selected rows and peers require.
bench-setup: bench-harness
	goals=$$($(HARNESS) --list-make-goals $(BENCH)) && $(MAKE) --no-print-directory $$goals
	$(HARNESS) --prepare $(BENCH)

bench-harness:
	cargo build --release $(HARNESS_CARGO_FLAGS)

bench-toolpen: target/release/toolpen

bench-rust-plugins: RUST_PACKAGES := -p demo -p files -p ten-tools -p workload
bench-rust-plugins: rust-plugins

bench-peer-rmcp:
	cargo build $(PEER_CARGO_FLAGS) -p rmcp-echo

# The TypeScript SDK, the reference file server and the Python SDK are shared with the tests.
bench-peer-node: $(NODE_MODULES) | $(NPM)
bench-peer-python: $(VENV)

HYPER_MCP_DIRECTORY := $(BENCH_DIRECTORY)/hyper-mcp
HYPER_MCP_PLUGIN := $(BENCH_DIRECTORY)/plugins/hyper-mcp-echo.wasm
bench-peer-hyper-mcp: $(HYPER_MCP_PLUGIN)
	cargo install hyper-mcp@$(HYPER_MCP_VERSION) --locked --root $(HYPER_MCP_DIRECTORY) \
	  --target-dir $(HYPER_MCP_DIRECTORY)/build
	echo '{"plugins": {"bench": {"url": "file://$(abspath $<)"}}}' >$(HYPER_MCP_DIRECTORY)/config.json

$(HYPER_MCP_PLUGIN): tests/bench/peers/hyper-mcp-echo/src/lib.rs | wasm-target
	cargo rustc $(PEER_CARGO_FLAGS) -p hyper-mcp-echo --target wasm32-wasip2 -- -C link-arg=--skip-wit-component
	install -D -m 644 $(PEER_WASM_DIRECTORY)/hyper_mcp_echo.wasm $@

ACT_DIRECTORY := $(BENCH_DIRECTORY)/act
ACT_INSTALLED := $(ACT_DIRECTORY)/installed-$(ACT_VERSION)
ACT_ECHO := tests/bench/peers/act-echo
bench-peer-act: $(BENCH_DIRECTORY)/plugins/act-echo.wasm

$(ACT_INSTALLED):
	python3 -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check act-cli==$(ACT_VERSION) act-build==$(ACT_VERSION)
	@touch $@

# ACT's SDK requires its WIT files. `cargo info` extracts the act-runtime crate, which contains them.
$(ACT_ECHO)/wit/deps:
	cargo info --quiet act-runtime@$(ACT_VERSION) >/dev/null
	cp -R "$${CARGO_HOME:-$$HOME/.cargo}"/registry/src/*/act-runtime-$(ACT_VERSION)/wit/deps $@

$(BENCH_DIRECTORY)/plugins/act-echo.wasm: $(ACT_ECHO)/src/lib.rs $(ACT_INSTALLED) | $(ACT_ECHO)/wit/deps wasm-target
	cargo build $(PEER_CARGO_FLAGS) -p act-echo --target wasm32-wasip2
	install -D -m 644 $(PEER_WASM_DIRECTORY)/act_echo.wasm $@
	$(ACT_DIRECTORY)/bin/act-build pack --set std.name=echo $@

# An example plugin, rebuilt with one word changed.
$(BENCH_DIRECTORY)/plugins/edited-%.wasm: target/plugins/%.wasm | host
	rm -rf $(BENCH_DIRECTORY)/edited-$*
	cp -R examples/$* $(BENCH_DIRECTORY)/edited-$*
	sed -i 's/Hello,/Welcome,/' $(BENCH_DIRECTORY)/edited-$*/plugin.*
	TOOLPEN_HOME=$(BUILD_HOME) $(TOOLPEN) build $(BENCH_DIRECTORY)/edited-$* --plugins $(@D)

# Clippy skips the peers, whose dependencies take minutes to build.
lint-bench:
	cd tests/bench && cargo fmt --check
	cd tests/bench/peers && cargo fmt --all --check
	cargo clippy $(HARNESS_CARGO_FLAGS) -- -D warnings
