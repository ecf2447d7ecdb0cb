"""Tests of the fetch plugin against mock servers on loopback."""

import base64
import gzip
import itertools
import re
from collections.abc import Iterator

import pytest

from harness import Home, Json, MockResponse, MockServer, ToolResult

HTML_PAGE = """<!doctype html><html><head><title>Tea &amp; more</title><style>p { color: red }</style></head><body>
<header><h1>Site name</h1></header><nav><a href="/">Menu</a></nav>
<article><header><h2 id="b">Brewing<a href="#b">¶</a></h2></header><script>alert(1)</script>
<p>Use <b>soft</b> water, says <a href="../guide (new)?a=1&amp;b=2">the guide </a>here.<span hidden>Hidden</span></p>
<div class="lang-dropdown"><a href="/de">Deutsch</a></div>
<ul class="menu"><li>Green<li>Black</ul><pre><code class="language-py">if hot:
    <a href="/pour">pour</a>(1 &lt; 2)</code></pre>
<table><tr><th>Tea<th>Minutes<tr><th>Green<td>2|3</table><table><tr><th>Cup<td>1<tr><td>Pot<td>4</table>
<p><img src="pot.png" alt="A pot"> <img src="data:image/png;base64,AAAA" alt="A cup"></p></article>
<footer>Imprint</footer></body></html>"""

EXPECTED_MARKDOWN = """# Tea & more

## Brewing

Use **soft** water, says [the guide](URL/guide%20%28new%29?a=1&b=2) here.

- Green
- Black

```py
if hot:
    pour(1 < 2)
```

| Tea | Minutes |
| - | - |
| Green | 2\\|3 |

Cup | 1

Pot | 4

![A pot](URL/a/pot.png) A cup"""


class FetchPluginHarness:
    """A mock server that the fetch plugin may access, and a client connected to the plugin."""

    def __init__(self, home: Home) -> None:
        self.home = home
        self.pages: dict[str, MockResponse] = {}
        self.mock = MockServer(home, lambda request: self.pages[request.target])
        self.url = f"{self.mock.url}/a/page"
        home.add_plugin("fetch")
        home.write_settings(f'[plugins.fetch]\nnet = ["{self.mock.host}"]\nprefix = ""')
        self.client = home.serve_stdio()

    def fetch_response(self, response: MockResponse, **arguments: Json) -> ToolResult:
        self.pages["/a/page"] = response
        return self.client.call_tool("fetch", arguments, url=self.url)

    def fetch_body(self, body: str | bytes, content_type: str | None = "text/html", **arguments: Json) -> ToolResult:
        headers = {"Content-Type": content_type} if content_type else {}
        return self.fetch_response(
            MockResponse(body.encode() if isinstance(body, str) else body, headers=headers), **arguments
        )

    def fetch_text(self, body: str | bytes, content_type: str | None = "text/html", **arguments: Json) -> str:
        heading, text = self.fetch_body(body, content_type, **arguments).text.split("\n", 1)
        assert heading == f"Contents of {self.url}:"
        return text


@pytest.fixture(scope="module")
def fetch_plugin_harness(tmp_path_factory: pytest.TempPathFactory) -> Iterator[FetchPluginHarness]:
    with Home(tmp_path_factory.mktemp("fetch")) as home:
        yield FetchPluginHarness(home)


def test_arguments_match_reference_server(fetch_plugin_harness: FetchPluginHarness) -> None:
    (tool,) = fetch_plugin_harness.client.list_tools().values()
    defaults = {name: item.get("default") for name, item in tool["inputSchema"]["properties"].items()}
    assert defaults == {"url": None, "max_length": 5000, "start_index": 0, "raw": False}
    assert tool["annotations"].items() >= {"readOnlyHint": True, "openWorldHint": True}.items()
    assert (
        fetch_plugin_harness.fetch_body("text", max_length=0).failed
        and fetch_plugin_harness.fetch_body("text", max_length=1_000_000).failed
    )


def test_page_is_returned_as_markdown_or_raw(fetch_plugin_harness: FetchPluginHarness) -> None:
    expected = EXPECTED_MARKDOWN.replace("URL", fetch_plugin_harness.mock.url)
    for html in (HTML_PAGE, "\ufeff" + HTML_PAGE.replace("\n", "\r\n")):
        for content_type in ("text/html", "Text/HTML; charset=UTF-8", None):
            assert fetch_plugin_harness.fetch_text(html, content_type) == expected
    prompt = fetch_plugin_harness.client.request(
        "prompts/get", {"name": "fetch", "arguments": {"url": fetch_plugin_harness.url}}
    )
    assert prompt["messages"][0]["content"]["text"].endswith(expected)
    assert (
        fetch_plugin_harness.fetch_text(HTML_PAGE, raw=True)
        == fetch_plugin_harness.fetch_text(HTML_PAGE, "text/plain")
        == HTML_PAGE
    )


def test_main_content_is_extracted_with_fallbacks(fetch_plugin_harness: FetchPluginHarness) -> None:
    assert fetch_plugin_harness.fetch_text("<div>Advert</div><main><h1>A</h1><aside>B</aside></main>") == "# A\n\nB"
    assert fetch_plugin_harness.fetch_text("<main></main><p>Outside</p>") == "Outside"
    assert fetch_plugin_harness.fetch_text("<nav>Only a menu</nav>") == "Only a menu"
    assert (
        fetch_plugin_harness.fetch_text('<base href="/b/"><a href="c">C</a>')
        == f"[C]({fetch_plugin_harness.mock.url}/b/c)"
    )
    assert "run its scripts" in fetch_plugin_harness.fetch_text("<script>render()</script>")
    assert fetch_plugin_harness.fetch_text("<blockquote>" * 390 + "deep").endswith("> deep")
    nested_text = fetch_plugin_harness.fetch_text("<div>" * 500 + "deep")
    assert "<div>deep" in nested_text and "nested more than 400 deep" in nested_text


def test_large_page_fits_default_memory_limit(fetch_plugin_harness: FetchPluginHarness) -> None:
    paragraph = (
        '<p class="text">Some words of <a href="/a/link" title="A link">a paragraph</a>, and then some more.</p>'
    )
    assert fetch_plugin_harness.fetch_text(paragraph * 99_000).startswith("Some words of [a paragraph]")
    assert "more than 400000 tags" in fetch_plugin_harness.fetch_text("<b></b>" * 201_000)


def test_pagination_returns_every_character_once(fetch_plugin_harness: FetchPluginHarness) -> None:
    text, parts, start_indexes = "aé€😀\n" * 2500, [], [0]
    while start_indexes:
        part, _, note = fetch_plugin_harness.fetch_text(
            text, "text/plain", start_index=int(start_indexes[0])
        ).partition("\n\n[")
        parts.append(part)
        start_indexes = re.findall(r"start_index=(\d+)", note)
    assert [len(part) for part in parts] == [5000, 5000, 2500] and "".join(parts) == text
    assert fetch_plugin_harness.fetch_text(text, "text/plain", max_length=12500) == text
    assert "No more content" in fetch_plugin_harness.fetch_text(text, "text/plain", start_index=12500)


@pytest.mark.parametrize(
    ("text", "encoding", "content_type", "declaration"),
    [
        ("café €", "utf-8", "text/html", ""),
        ("café €", "cp1252", 'text/html; Charset="ISO-8859-1"', ""),
        ("привет", "koi8-r", "text/html;charset=koi8-r", '<meta charset="utf-8">'),
        ("привет", "cp1251", "text/html", '<!-- <meta charset="koi8-r"> --><META CHARSET=windows-1251>'),
        ("日本語", "sjis", "text/html", "<meta http-equiv=content-type content='text/html; charset=Shift_JIS'>"),
        ("日本語", "iso2022_jp", "text/html", f"<!--{' ' * 3000}--><meta charset=iso-2022-jp>"),
        ("中文", "gbk", "application/xhtml+xml", "<?xml version='1.0' encoding='GBK'?>"),
        ("café €", "utf-16", "text/html; charset=utf-8", ""),
        ("café €", "utf-8", "text/html; charset=nonsense", "<meta charset=utf-16>"),
    ],
    ids=lambda value: value[:20],
)
def test_declared_charset_is_used(
    fetch_plugin_harness: FetchPluginHarness, text: str, encoding: str, content_type: str, declaration: str
) -> None:
    assert fetch_plugin_harness.fetch_text(f"{declaration}<p>{text}".encode(encoding), content_type) == text


def test_uncertain_charset_is_reported(fetch_plugin_harness: FetchPluginHarness) -> None:
    assert re.fullmatch(r"café\n\n\[.*windows-1252.\]", fetch_plugin_harness.fetch_text(b"caf\xe9", "text/plain"))
    assert re.fullmatch(
        r"caf\ufffd\n\n\[.*not valid.*UTF-8.*\]",
        fetch_plugin_harness.fetch_text(b"caf\xe9", "text/plain; charset=utf-8"),
    )


def test_image_type_is_detected_and_other_binary_is_rejected(fetch_plugin_harness: FetchPluginHarness) -> None:
    for data, declared_type, detected_type in [
        (b"\x89PNG\r\n\x1a\n\0", "image/png", "image/png"),
        (b"\xff\xd8\xff\xe0\0", "image/png", "image/jpeg"),
        (b"RIFF\0\0\0\0WEBP", "application/octet-stream", "image/webp"),
        (b"BM\0\0", "image/bmp; q=1", "image/bmp"),
    ]:
        image = {"type": "image", "mimeType": detected_type, "data": base64.b64encode(data).decode()}
        assert fetch_plugin_harness.fetch_body(data, declared_type).raw["content"] == [image]
    assert fetch_plugin_harness.fetch_text("<svg/>", "image/svg+xml") == "<svg/>"
    assert (
        "binary file (application/pdf, 9 bytes)"
        in fetch_plugin_harness.fetch_body(b"%PDF-1.7\n", "application/pdf").error
    )
    assert "binary file" in fetch_plugin_harness.fetch_body(b"PK\3\4\0\0", None).error


def test_redirects_are_followed_only_to_granted_hosts(fetch_plugin_harness: FetchPluginHarness) -> None:
    def fetch_redirect(location: str) -> ToolResult:
        return fetch_plugin_harness.fetch_response(MockResponse(b"", 302, {"Location": location}))

    fetch_plugin_harness.pages["/b/new"] = MockResponse(
        b'<a href="next">Next</a>', headers={"Content-Type": "text/html"}
    )
    assert (
        fetch_redirect("../b/new").text
        == f"Contents of {fetch_plugin_harness.mock.url}/b/new:\n[Next]({fetch_plugin_harness.mock.url}/b/next)"
    )
    assert "redirects more than" in fetch_redirect("page").error
    other_server = MockServer(fetch_plugin_harness.home)
    assert f"--net {other_server.host}" in fetch_redirect(other_server.url).error
    assert other_server.connection_count == 0


def test_compressed_and_oversized_bodies_are_handled(fetch_plugin_harness: FetchPluginHarness) -> None:
    def fetch_compressed(body: bytes, content_encoding: str = "gzip") -> ToolResult:
        return fetch_plugin_harness.fetch_response(MockResponse(body, headers={"Content-Encoding": content_encoding}))

    assert fetch_compressed(gzip.compress("café".encode())).text.endswith("\ncafé")
    assert "Cannot read" in fetch_compressed(gzip.compress(b"text" * 99)[:-12]).error
    assert "compressed with br" in fetch_compressed(b"\x0b\x01\x80", "br").error
    assert "larger than 16 MB" in fetch_compressed(gzip.compress(b"a" * (17 << 20), 1)).error
    assert (
        "larger than 16 MB" in fetch_plugin_harness.fetch_response(MockResponse(itertools.repeat(b"a" * 65536))).error
    )
    assert (
        "Cannot read"
        in fetch_plugin_harness.fetch_response(MockResponse([b"part"], headers={"Content-Length": "99"})).error
    )


def test_error_includes_cause(fetch_plugin_harness: FetchPluginHarness) -> None:
    error = fetch_plugin_harness.fetch_response(
        MockResponse(b"<h1>Gone away</h1>" + b"x" * 9000, 404, {"Content-Type": "text/html"})
    ).error
    assert "status 404" in error and "# Gone away" in error and len(error) < 700
    assert "start with https://" in fetch_plugin_harness.client.call_tool("fetch", url="page").error
    assert (
        "only http and https"
        in fetch_plugin_harness.client.call_tool("fetch", url=fetch_plugin_harness.home.settings_path.as_uri()).error
    )


def test_denial_error_gives_grant_command(home: Home) -> None:
    mock = MockServer(home)
    home.add_plugin("fetch")
    assert "toolpen grant fetch" in home.serve_stdio().call_tool("fetch_fetch", url=mock.url).error
    assert mock.connection_count == 0
