"""Resources disclose no more than the settings allow, and `toolpen read` prints them."""

import json

import pytest

from harness import RpcError, build_hostile_plugin


@pytest.mark.parametrize(
    ("tools", "is_readable"),
    [(["list_*", "write_file"], False), (["read_media_file"], False), (["read_*"], True), (["list_*", "file:*"], True)],
)
def test_filter_that_hides_the_read_tools_hides_file_resources(home, tools, is_readable):
    home.add_plugin("files")
    home.write_settings(f'folders = ["~/notes"]\n[plugins.files]\nfiles = "write"\ntools = {json.dumps(tools)}')
    uri = (home.make_directory("notes", {"a.txt": "hello"}) / "a.txt").as_uri()
    client = home.serve_stdio()
    assert bool(client.list_resource_templates()) == is_readable
    if is_readable:
        assert client.read_resource(uri)[0]["text"] == "hello"
    else:
        with pytest.raises(RpcError, match="no resource"):
            client.read_resource(uri)


def test_content_security_policy_names_only_granted_hosts(home):
    allowed = ["https://api.example.com", "wss://api.example.com/live", "https://*.cdn.test"]
    denied = ["https://other.test", "https://*.example.com", "*", "https:", "https://api.example.com/ other.test"]
    policy = {"connectDomains": denied + allowed, "resourceDomains": denied, "frameDomains": "https://other.test"}
    resource = {"uri": "ui://p/app", "name": "app", "extra": {"_meta": {"ui": {"csp": policy}}}}
    home.add_plugin(build_hostile_plugin(resources=[resource]), "p")
    home.write_settings('[plugins.p]\nnet = ["api.example.com", "*.cdn.test"]')
    client = home.serve_stdio()

    expected = {"ui": {"csp": {"connectDomains": allowed, "resourceDomains": []}}}
    assert client.list_resources()["ui://p/app"]["_meta"] == expected
    (link,) = client.call_tool("p_result", content=[resource | {"type": "link"}]).raw["content"][:1]
    assert link["_meta"] == expected


def test_read_command_prints_a_resource_unchanged(home):
    home.add_plugin("files")
    home.write_settings('[plugins.files]\nfiles = "read"')
    text = "caf\u00e9\r\n\x1b[1m"
    directory = home.make_directory("notes", {"a.txt": text})
    uri = (directory / "a.txt").as_uri()
    assert home.run_command("read", uri, "--folder", directory).text == text
    assert home.run_command("read", uri, "--folder", directory, "--json").json["contents"][0]["text"] == text
    assert "No directory is open" in home.run_command("read", uri).error
    assert "There is no resource" in home.run_command("read", "notes://absent").error
