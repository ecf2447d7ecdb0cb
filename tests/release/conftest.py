import pytest

from harness import MockResponse, MockServer
from harness.oauth import MockIssuer
from install.publishing import block_external_requests
from release.pinned_home import extract_fixtures


@pytest.fixture
def oauth_issuer(home):
    return MockIssuer(home)


@pytest.fixture
def mock_download_server(home):
    """The host that the fixtures' grants and download URL name. It serves the plugin `scenario-c` for a .wasm path."""

    def handle_request(request):
        is_download = request.target.endswith(".wasm")
        return MockResponse((home.plugin_directory / "scenario-c.wasm").read_bytes() if is_download else request.body)

    return MockServer(home, handle_request)


@pytest.fixture
def pinned_release_home(home, oauth_issuer, mock_download_server):
    """The home that commit 9fdc1cd wrote."""
    extract_fixtures(home, issuer=oauth_issuer.mock.host, site=mock_download_server.host)
    home.make_directory("open", {"a.txt": "from open"})
    home.make_directory("granted", {"b.txt": "from granted"})
    block_external_requests(home)
    return home
