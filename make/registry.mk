# The OCI registry, client and signer for the tests of `toolpen add`.

REGISTRY := $(TOOLS)/bin/docker-registry
REGISTRY_DIRECTORY := $(abspath $(TOOLS)/registry)

TEST_TOOLS += $(call conda-tool,oras,1.2.3) $(call conda-tool,cosign,3.0.4) \
  $(call installed-tool,docker-registry,$(REGISTRY))

# conda-forge has no docker-registry. Debian's package is extracted, because installing it would start a service.
# With a private package index, apt-get needs no root privileges.
APT_GET := apt-get -qq -o Dir::State::Lists=$(REGISTRY_DIRECTORY)/lists -o Dir::Cache=$(REGISTRY_DIRECTORY)/cache
$(REGISTRY):
	$(call require,command -v apt-get,apt-get is required to download Debian's docker-registry package. \
	  On other systems install docker-registry (CNCF Distribution) and add it to SYSTEM_TOOLS.)
	rm -rf $(REGISTRY_DIRECTORY)
	mkdir -p $(@D) $(REGISTRY_DIRECTORY)/lists/partial $(REGISTRY_DIRECTORY)/cache
	cd $(REGISTRY_DIRECTORY) && $(APT_GET) update && $(APT_GET) download docker-registry
	dpkg-deb --extract $(REGISTRY_DIRECTORY)/docker-registry_*.deb $(REGISTRY_DIRECTORY)
	ln -sf ../registry/usr/bin/docker-registry $@
