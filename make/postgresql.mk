# A real database and its MCP server, for tests/servers/test_postgresql.py.

# The conda-forge package is named differently from its program, which is what SYSTEM_TOOLS names.
TEST_TOOLS += $(call installed-tool,postgres,$(call conda-tool,postgresql,18.6))
TEST_TARGETS += target/postgres-server/plugins/postgres.wasm

# The server exits without a URL, but connects only for a call.
target/postgres-server/plugins/postgres.wasm: | host runtimes
	mkdir -p target/postgres-server target/test-cache
	ln -sfn $(abspath target/test-cache) target/postgres-server/cache
	TOOLPEN_HOME=target/postgres-server $(TOOLPEN) add npm:@modelcontextprotocol/server-postgres@0.6.2 --name postgres \
	  --replace --yes -- postgresql://localhost/postgres
