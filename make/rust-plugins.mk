PLUGIN_TARGETS += rust-plugins

# Override it to build a subset, as in `make rust-plugins RUST_PACKAGES="-p demo"`.
RUST_PACKAGES ?= --workspace

.PHONY: rust-plugins demo-plugins wasm-target

# An unchanged plugin's file is not rewritten, so a server that watches target/plugins does not reload it.
rust-plugins: wasm-target
	cd plugins && cargo build --release $(RUST_PACKAGES)
	@mkdir -p target/plugins
	@set -e; for built in target/guests/wasm32-wasip2/release/*.wasm; do \
	  plugin=target/plugins/$$(basename $$built | tr _ -); \
	  cmp -s $$built $$plugin || { cp $$built $$plugin.part; mv $$plugin.part $$plugin; }; \
	done

target/plugins/demo.wasm target/plugins/files.wasm: demo-plugins ;

demo-plugins:
	@$(MAKE) --no-print-directory rust-plugins RUST_PACKAGES="-p demo -p files"

wasm-target:
	@ls "$$(rustc --print target-libdir --target wasm32-wasip2)"/libstd-*.rlib >/dev/null 2>&1 \
	  || rustup target add wasm32-wasip2
