# The steps of `make test` and `make lint`.

.PHONY: test-host test-guests lint-rust lint-python lint-js

TEST_TOOLS += $(VENV) $(OLDER_MCP_TYPES) $(NODE_MODULES)
TEST_TARGETS += test-host test-guests
LINT_TARGETS += lint-rust lint-python lint-js

test-host:
	cargo test --locked

# The guests' unit tests run natively.
test-guests:
	cd plugins && cargo test --locked --workspace --tests --target host-tuple

lint-rust: wasm-target
	cargo fmt --all --check
	cd plugins && cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	cd plugins && cargo clippy --locked --workspace -- -D warnings

lint-python: $(VENV)
	$(PYTHON) -m ruff check
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m mypy

lint-js: $(NODE_MODULES)
	tests/node_modules/.bin/biome ci --error-on-warnings
	tests/node_modules/.bin/tsc --project tests
