FUZZ_SECONDS ?= 600
FUZZ_TARGETS ?= message uri-template root-uri host-rule

.PHONY: fuzz

$(TOOLS)/bin/cargo-fuzz:
	cargo install --locked --debug --root $(TOOLS) cargo-fuzz@0.13.2

# The parsers are safe Rust, so no sanitizer is needed, and without one cargo-fuzz runs on a stable toolchain.
fuzz: $(TOOLS)/bin/cargo-fuzz ## Run each fuzz target for FUZZ_SECONDS
	set -e; cd fuzz; for name in $(FUZZ_TARGETS); do \
	  mkdir -p ../target/corpus/$$name; \
	  cargo fuzz run --sanitizer none --codegen-units 16 --fuzz-dir . --target-dir ../target/fuzz \
	    $$name ../target/corpus/$$name -- \
	    -dict=words.dict -max_total_time=$(FUZZ_SECONDS) -artifact_prefix=../target/corpus/$$name-; \
	done
