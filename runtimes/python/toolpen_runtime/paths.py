"""The guest paths from runtimes/README.md."""

PACKAGE_PATH = "/toolpen/package"
SITE_PACKAGES_PATH = f"{PACKAGE_PATH}/site-packages"
PROJECT_PATH = f"{PACKAGE_PATH}/project"
RUNTIME_PATH = "/toolpen/runtime"
STANDARD_LIBRARY_PATH = f"{RUNTIME_PATH}/stdlib"
RUNTIME_PACKAGES_PATH = f"{RUNTIME_PATH}/site-packages"
CACHE_PATH = "/toolpen/cache"
