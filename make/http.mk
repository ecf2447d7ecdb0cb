# The load balancer and the shared store for the replica tests.

TEST_TOOLS += $(call conda-tool,nginx,1.31.1) $(call conda-tool,valkey-server,9.1.0)
