"""`toolpen add npm:` against a mock registry: resolution, verification, settings and updates."""

import gzip
import json
import ssl
import tarfile

import pytest
import trustme

from harness import MockServer
from harness.package_registries import (
    NpmRegistry,
    add_server,
    call_probe,
    create_javascript_server,
    create_tarball,
    read_package_files,
)


@pytest.fixture
def registry(home):
    registry = NpmRegistry(home)
    home.env = {name: value for name, value in home.env.items() if not name.lower().startswith("npm_")}
    home.env |= {"npm_config_registry": registry.url, "PATH": ""}
    return registry


def assert_nothing_installed(home):
    assert not list(home.plugin_directory.iterdir())
    assert not home.settings_path.exists()


def test_dependencies_are_resolved_as_by_npm(home, registry):
    for version in ["1.0.0", "1.1.0", "2.0.0"]:
        registry.publish("shared", version)
    registry.publish("shared", "1.2.0", tag="old", deprecated="broken")
    registry.publish("shared", "3.0.0-beta.1", tag="next")
    reexport = {"index.js": "module.exports = require('shared')"}
    registry.publish("old-user", files=reexport, dependencies={"shared": "^1"})
    registry.publish("peer-user", files=reexport, peerDependencies={"shared": "*", "peer": "1"})
    registry.publish("peer")
    bundled_files = {**reexport, "node_modules/shared/index.js": "module.exports = 'bundled'"}
    registry.publish("bundler", files=bundled_files, dependencies={"shared": "9"}, bundleDependencies=["shared"])
    registry.publish("prebuilt", os=["linux"], cpu=["x64"])
    names = ["shared", "old-user", "peer-user", "peer", "bundler", "beta"]
    registry.publish_server(
        "@team/notes-mcp-server",
        create_javascript_server(f"{json.dumps(names)}.map((name) => require(name))"),
        dependencies={"shared": "^2", "old-user": "1", "peer-user": "", "bundler": "1", "beta": "npm:shared@next"},
        optionalDependencies={"prebuilt": "1", "missing": "1"},
        peerDependencies={"unused": "1"},
        peerDependenciesMeta={"unused": {"optional": True}},
        scripts={"postinstall": f"echo > {home.user_directory}/script-ran"},
    )
    output = add_server(home, "npm:@team/notes-mcp-server").text
    assert call_probe(home) == ["2.0.0", "1.1.0", "2.0.0", "1.0.0", "bundled", "3.0.0-beta.1"]
    assert "native addon" in output
    assert not any("unused" in request.target or "prebuilt/-" in request.target for request in registry.requests)
    assert not (home.user_directory / "script-ran").exists()
    assert "Installed notes " in home.run_command("add", "npm:@team/notes-mcp-server").text
    assert (home.plugin_directory / "notes.wasm").read_bytes() == (home.plugin_directory / "mock.wasm").read_bytes()


def test_a_peer_range_selects_the_version_that_all_packages_share(home, registry):
    registry.publish("library", "1.9.0")
    registry.publish("library", "1.10.0")
    reexport = {"index.js": "module.exports = require('library')"}
    registry.publish("peer-user", files=reexport, peerDependencies={"library": "<1.10.0"})
    code = create_javascript_server("[require('library'), require('peer-user')]")
    registry.publish_server("server", code, dependencies={"library": "^1", "peer-user": "1"})
    assert add_server(home, "npm:server").text
    assert call_probe(home) == ["1.9.0", "1.9.0"]


def test_an_import_cycle_with_top_level_await_is_evaluated_in_order(home, registry):
    files = {
        "index.mjs": "import './first.mjs'; export const lazy = import('./first.mjs');",
        "first.mjs": "import './waits.mjs'; import './second.mjs'; order.push('first');",
        "second.mjs": "import './first.mjs'; import './waits.mjs'; order.push('second');",
        "waits.mjs": "await null; globalThis.order = ['waits'];",
    }
    registry.publish("library", files=files, main="index.mjs")
    code = create_javascript_server("globalThis.order", "import('library');")
    registry.publish_server("server", code, dependencies={"library": "1"})
    assert add_server(home, "npm:server").text
    assert call_probe(home) == ["waits", "second", "first"]


def test_a_shrinkwrap_pins_versions(home, registry):
    registry.publish("library", "1.0.0")
    registry.publish("library", "1.1.0")
    shrinkwrap = json.dumps({"packages": {"node_modules/library": {"version": "1.0.0"}}})
    code = create_javascript_server("require('library')")
    registry.publish_server("server", code, files={"npm-shrinkwrap.json": shrinkwrap}, dependencies={"library": "^1"})
    assert add_server(home, "npm:server").text
    assert call_probe(home) == "1.0.0"


def test_the_code_is_locked_until_an_update_which_keeps_the_settings(home, registry):
    prelude = "if (!process.env.MOCK_REGION) throw new Error('MOCK_REGION is required');"
    code = create_javascript_server("[require('library'), process.env.MOCK_REGION, process.argv.slice(2)]", prelude)
    registry.publish("library", "1.0.0")
    registry.publish_server("server", code, dependencies={"library": "^1"})
    assert "--env MOCK_REGION=VALUE" in add_server(home, "npm:server").error
    assert_nothing_installed(home)
    assert add_server(home, "npm:server", "--env", "MOCK_REGION=eu", "--", "--flag", "a b").text
    registry.publish("library", "1.1.0")
    assert add_server(home, "npm:server").text
    assert call_probe(home) == ["1.0.0", "eu", ["--flag", "a b"]]
    assert "from 1.0.0 to 1.1.0" in home.run_command("update", "--yes").text
    assert call_probe(home) == ["1.1.0", "eu", ["--flag", "a b"]]
    registry.publish_server("server", create_javascript_server(tool="renamed"), "2.0.0")
    output = home.run_command("update", "mock").error
    assert "+ tool renamed" in output and "- tool probe" in output


def test_a_versioned_source_stays_pinned(home, registry):
    registry.publish_server("server", create_javascript_server("1"))
    registry.publish_server("server", create_javascript_server("2"), "2.0.0")
    assert add_server(home, "npm:server@1.0.0").text
    assert "up to date" in home.run_command("update", "--yes").text
    assert call_probe(home) == 1
    assert add_server(home, "npm:server@2").text
    assert call_probe(home) == 2


def test_replace_keeps_the_state_but_not_the_grants(home, registry):
    prelude = "const fs = require('fs'); fs.appendFileSync(process.env.HOME + '/starts', 'x');"
    code = create_javascript_server("[fs.readFileSync(process.env.HOME + '/starts', 'utf8'), process.env.A]", prelude)
    registry.publish_server("first", code)
    registry.publish_server("second", code)
    assert add_server(home, "npm:first", "--env", "A=1").text
    assert call_probe(home) == ["x", "1"]
    assert "--replace" in add_server(home, "npm:second").error
    assert add_server(home, "npm:second", "--replace").text
    assert call_probe(home) == ["xx", None]


def test_add_names_variables_hosts_and_missing_features_without_granting_them(home, registry):
    prelude = "const run = () => require('child_process').exec(process.env.MOCK_TOKEN + 'https://api.mock-host.io/v1');"
    variables = [{"name": "MOCK_TOKEN", "isRequired": True}, {"name": "MOCK_DEBUG"}]
    metadata = json.dumps({"packages": [{"environmentVariables": variables}]})
    registry.publish("puppeteer")
    code = create_javascript_server(prelude=prelude)
    registry.publish_server("server", code, files={"server.json": metadata}, dependencies={"puppeteer": "1"})
    output = add_server(home, "npm:server").text
    for expected in ["--secret MOCK_TOKEN=HOST", "--net api.mock-host.io", "a subprocess", "a browser"]:
        assert expected in output
    assert "MOCK_DEBUG" not in output
    assert home.run_command("inspect", "mock", "--json").json["grants"] == []


def test_the_readme_names_required_variables(home, registry):
    readme = """
        "env": { "MOCK_TEAM": "a", "MOCK_LEVEL": "b", "OTHER_SERVER_TOKEN": "c" }
        - `MOCK_LEVEL` (optional)
        - `MOCK_PORT`: required for HTTP
        | `MOCK_API_KEY` | Yes |
    """
    code = create_javascript_server("['MOCK_TEAM', 'MOCK_LEVEL', 'MOCK_PORT', 'MOCK_API_KEY']")
    registry.publish_server("server", code, files={"README.md": readme})
    assert "It may need MOCK_TEAM, MOCK_API_KEY." in add_server(home, "npm:server").text


def test_a_secret_is_stored_and_its_host_granted(home, registry):
    registry.publish_server("server", create_javascript_server("process.env.MOCK_TOKEN"))
    home.env["MOCK_TOKEN"] = "fake-token-value"
    assert "--yes" in home.run_command("add", "npm:server", "--secret", "MOCK_TOKEN=api.example.com").error
    assert_nothing_installed(home)
    assert add_server(home, "npm:server", "--secret", "MOCK_TOKEN=api.example.com").text
    assert 'net = ["api.example.com"]' in home.settings_path.read_text()
    assert "fake-token-value" not in home.settings_path.read_text() + call_probe(home)


def test_bin_selects_among_several_executables(home, registry):
    files = {"other.js": create_javascript_server("'other'")}
    registry.publish_server("server", "", files=files, bin={"one": "cli.js", "two": "other.js"})
    assert "one, two with --bin" in add_server(home, "npm:server").error
    assert add_server(home, "npm:server", "--bin", "two").text
    assert "up to date" in home.run_command("update", "--yes").text
    assert call_probe(home) == "other"


def test_a_token_goes_only_to_its_own_registry(home, registry):
    private_registry = NpmRegistry(home, token="fake-token")
    storage = MockServer(home, registry.handler)
    registry.publish("public")
    private_registry.publish_server("@team/server", create_javascript_server(), dependencies={"public": "1"})
    registry.packuments["public"]["versions"]["1.0.0"]["dist"]["tarball"] = f"{storage.url}/public/-/1.0.0.tgz"
    npmrc = f"\ufeff@team:registry={private_registry.url}\r\n//{private_registry.host}/:_authToken=${{MOCK_TOKEN}}\r\n"
    home.make_directory("", {".npmrc": npmrc})
    assert "401" in add_server(home, "npm:@team/server").error
    home.env["MOCK_TOKEN"] = "fake-token"
    assert add_server(home, "npm:@team/server").text
    assert storage.requests
    assert not any(request.headers["Authorization"] for request in registry.requests + storage.requests)


def test_a_company_certificate_is_trusted_through_cafile(home, registry):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    private_registry = NpmRegistry(home, tls=tls)
    private_registry.publish_server("server", create_javascript_server())
    home.env["npm_config_registry"] = private_registry.url
    assert "certificate" in add_server(home, "npm:server").error
    home.make_directory("", {"company.pem": authority.cert_pem.bytes(), ".npmrc": "cafile=~/company.pem"})
    assert add_server(home, "npm:server").text


def test_versions_after_the_publication_cutoff_are_ignored(home, registry):
    registry.publish_server("server", create_javascript_server())
    registry.publish_server("server", create_javascript_server(), "2.0.0")
    registry.packuments["server"]["time"] = {"1.0.0": "2020-01-01T00:00:00.000Z", "2.0.0": "2022-01-01T00:00:00.000Z"}
    home.env["NPM_CONFIG_BEFORE"] = "2021-01-01"
    assert "Installed mock 1.0.0" in add_server(home, "npm:server").text


def test_requests_go_through_the_configured_proxy(home, registry):
    registry.publish_server("server", create_javascript_server())
    proxy = MockServer(home, registry.handler)
    home.make_directory("", {".npmrc": f"proxy={proxy.url}"})
    assert add_server(home, "npm:server").text
    assert proxy.requests[0].target == f"{registry.url}/server"
    assert not registry.requests


def test_a_tarball_that_differs_from_its_hash_is_refused(home, registry):
    registry.publish_server("server", create_javascript_server(f"'{registry.url}'"))
    registry.tarballs["/server/-/1.0.0.tgz"] = create_tarball({"cli.js": "replaced"})
    assert "integrity" in add_server(home, "npm:server").error
    assert_nothing_installed(home)


@pytest.mark.parametrize(
    ("name", "kind", "size", "expected"),
    [
        ("package/../../escaped", tarfile.REGTYPE, 0, "outside"),
        ("{scratch}/escaped", tarfile.REGTYPE, 0, "outside"),
        ("package/link", tarfile.SYMTYPE, 0, "link"),
        ("package/link", tarfile.LNKTYPE, 0, "link"),
        ("package/pipe", tarfile.FIFOTYPE, 0, "not a regular file"),
        ("package/large", tarfile.REGTYPE, 2 << 30, "512 MiB"),
    ],
)
def test_an_unsafe_archive_is_refused(home, registry, name, kind, size, expected):
    member = tarfile.TarInfo(name.format(scratch=home.scratch_directory))
    member.type, member.size, member.linkname = kind, size, str(home.user_directory)
    registry.publish("server", tarball=gzip.compress(member.tobuf() + bytes(1024)))
    assert expected in add_server(home, "npm:server").error
    assert not list(home.scratch_directory.glob("escaped"))
    assert_nothing_installed(home)


@pytest.mark.parametrize(
    ("dependencies", "expected"),
    [
        ({"library": "team/library#main"}, "library is a git repository"),
        ({"library": "https://example.com/a.tgz"}, "library is a URL"),
        ({"../library": "npm:server@1"}, "not the name of an npm package"),
        ({"library": "1"}, "no such package"),
        ({"server": "7"}, "the latest is 1.0.0"),
    ],
)
def test_an_unusable_dependency_is_named(home, registry, dependencies, expected):
    registry.publish_server("server", create_javascript_server(), dependencies=dependencies)
    error = add_server(home, "npm:server").error
    assert expected in error and "server@1.0.0 depends on" in error


def test_commonjs_modules_keep_their_location(home, registry):
    library = """
        let missing; try { require("absent") } catch (error) { missing = error.code }
        const name = "extra";
        module.exports = [
          __filename, require.main === module, Boolean(module.parent), require("./" + name), require.resolve("./extra"),
          require("fs").readFileSync(__dirname + "/data.txt", "utf8"), missing, require("./sloppy"),
        ];
        if (!name) require("also-absent");
    """
    files = {"index.js": library, "extra.js": "module.exports = 7", "data.txt": "data", "index.d.ts": ""}
    registry.publish("library", files={**files, "sloppy.js": "with ({ a: 010 }) module.exports = a"})
    code = create_javascript_server("[require.main === module, ...require('library')]")
    registry.publish_server("server", code, dependencies={"library": "1"})
    assert add_server(home, "npm:server").text
    directory = "/toolpen/package/node_modules/library"
    expected = [True, f"{directory}/index.js", False, True, 7, f"{directory}/extra.js", "data", "MODULE_NOT_FOUND", 8]
    assert call_probe(home) == expected
    assert "node_modules/library/index.d.ts" not in read_package_files(home)


def test_es_modules_keep_their_location(home, registry):
    prelude = "import './effect.js'; import { meta } from './lib/meta.js'; const path = './lib/late.js';"
    expressions = [
        "import.meta.main",
        "import.meta.filename === process.argv[1]",
        "meta.main",
        "meta.url",
        "meta.resolve('./late.js')",
        "globalThis.effect",
        "(await import(path)).default",
        "await import('./lib/broken.js').catch((error) => error.code)",
    ]
    files = {
        "effect.js": "globalThis.effect = class Named {}.name",
        "lib/meta.js": "export const meta = import.meta",
        "lib/late.js": "export default 'late'",
        "lib/broken.js": "import absent from 'absent'; export default absent",
    }
    code = create_javascript_server(f"[{', '.join(expressions)}]", prelude)
    registry.publish_server("server", code, files=files, type="module", sideEffects=False)
    assert add_server(home, "npm:server").text
    url = "file:///toolpen/package/node_modules/server/lib"
    expected = [True, True, False, f"{url}/meta.js", f"{url}/late.js", "Named", "late", "ERR_MODULE_NOT_FOUND"]
    assert call_probe(home) == expected


def test_the_bundle_includes_no_file_from_outside_the_package(home, registry):
    path = home.make_directory("private", {"data.json": '"private-contents"'}) / "data.json"
    imports = [f"require('{path}')", f"require('{'../' * 20}{path}')", f"import(`{'../' * 20}{path.parent}/${{0}}.js`)"]
    home.make_directory("private", {"0.js": "console.error('private-contents')"})
    code = create_javascript_server(prelude=f"if (process.env.NEVER) console.error({', '.join(imports)});")
    registry.publish_server("server", code)
    assert add_server(home, "npm:server").text
    assert not any(b"private-contents" in contents for contents in read_package_files(home).values())


def test_a_project_is_packed_without_its_hidden_and_ignored_files(home, registry):
    registry.publish("library", "1.0.0")
    registry.publish("library", "1.1.0")
    manifest = {"bin": "dist/index.js", "files": ["*.txt", ".listed"], "dependencies": {"library": "^1"}}
    prelude = "import version from 'library'; import { Color } from './color.js'; const value: string = version;"
    files = {
        "package.json": "\ufeff" + json.dumps(manifest),
        "package-lock.json": json.dumps({"packages": {"node_modules/library": {"version": "1.0.0"}}}),
        "src/index.ts": create_javascript_server("[value, Color.Blue]", prelude),
        "src/color.ts": "export enum Color { Red, Blue }",
        ".gitignore": "ignored.*",
        **dict.fromkeys([".env", ".env.txt", ".listed", "ignored.json", "ignored.txt", "node_modules/a.txt"], ""),
    }
    directory = home.make_directory("project", files)
    (directory / "link.txt").symlink_to(directory / ".env")
    assert add_server(home, "npm:./project").text
    assert call_probe(home) == ["1.0.0", 1]
    packed = {path.removeprefix("project/") for path in read_package_files(home) if path.startswith("project/")}
    assert packed == {"package.json", "package-lock.json", "src/index.ts", "src/color.ts", ".listed", "ignored.txt"}


def test_a_script_gets_the_files_and_packages_that_it_imports(home, registry):
    registry.publish("@team/library")
    prelude = "import version from '@team/library/index.js'; import { value } from './value.mjs'; import 'os';"
    files = {"tool.mjs": create_javascript_server("[version, value]", prelude), "unrelated.txt": ""}
    home.make_directory("", {**files, "value.mjs": "export const value = 1"})
    assert add_server(home, "npm:./tool.mjs").text
    assert call_probe(home) == ["1.0.0", 1]
    assert "project/unrelated.txt" not in read_package_files(home)
    home.make_directory("", {"value.mjs": "\nexport const = 1"})
    assert "value.mjs, line 2" in add_server(home, "npm:./tool.mjs").error


@pytest.mark.parametrize(
    ("module_type", "load_tool", "import_names"),
    [
        ("module", "await import(path)", "import { names } from '../names.js';"),
        ("commonjs", "require(path)", "const { names } = require('../names.js');"),
    ],
)
def test_a_module_with_a_computed_path_shares_the_bundled_modules(home, registry, module_type, load_tool, import_names):
    prelude = import_names.replace("..", ".") + "const path = ['.', 'tools', 'first.js'].join('/');"
    files = {
        "names.js": "export const names = []" if module_type == "module" else "exports.names = []",
        "tools/first.js": f"{import_names} names.push('first')",
        "tools/unused.js": f"{import_names} names.push('unused')",
        "tools/invalid.js": "not JavaScript",
    }
    code = create_javascript_server(f"({load_tool}, names)", prelude)
    registry.publish_server("server", code, files=files, type=module_type)
    assert add_server(home, "npm:server").text
    assert call_probe(home) == ["first"]


def test_a_script_cannot_have_private_files_packed(home, registry):
    private_files = {"downloads/bank.pdf": "private", "downloads/id_rsa": "private", "documents/keys.json": '"private"'}
    home.make_directory("", {**private_files, "package.json": "{}", ".docker/config.json": '{"auths": "private"}'})
    names = ["./bank.pdf", "./id_rsa", "../documents/keys.json"]
    prelude = "".join(f"try {{ require('{name}') }} catch {{}}\n" for name in names)
    directory = home.make_directory("downloads", {"tool.cjs": create_javascript_server("1", prelude)})
    (directory / "tsconfig.json").symlink_to("../.docker/config.json")
    assert add_server(home, "npm:./downloads/tool.cjs").text
    assert {path for path in read_package_files(home) if "/" in path} == {"project/package.json", "project/tool.cjs"}


def test_a_project_cannot_list_credential_files(home, registry):
    files = {"package.json": json.dumps({"files": [".*"]}), "index.js": create_javascript_server()}
    home.make_directory("project", {**files, **dict.fromkeys([".env", "tls.key", ".env.example"], "")})
    assert add_server(home, "npm:./project").text
    packed = {path.removeprefix("project/") for path in read_package_files(home) if path.startswith("project/")}
    assert packed == {*files, ".env.example"}
