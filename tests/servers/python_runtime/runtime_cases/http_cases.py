"""Each client makes a request and yields the status, and then the lines of the body as they arrive."""

import asyncio
import json
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing

import aiohttp
import httplib2
import httpx
import httpx2
import requests
import urllib3

from .assertions import assert_raises


def request_with_urllib(url, body, timeout):
    with urllib.request.urlopen(url, body, timeout) as response:
        yield response.status
        yield from map(bytes.strip, response)


def request_with_urllib3(url, body, timeout):
    retries = urllib3.Retry(connect=False, read=False)
    options = {"body": body, "timeout": timeout, "preload_content": False, "retries": retries}
    response = urllib3.request("POST" if body else "GET", url, **options)
    yield response.status
    yield from split_lines(response.stream(None))


def request_with_requests(url, body, timeout):
    with requests.request("POST" if body else "GET", url, data=body, timeout=timeout, stream=True) as response:
        yield response.status_code
        yield from response.iter_lines(1 << 16)


def request_with_httpx(url, body, timeout):
    with httpx.stream("POST" if body else "GET", url, content=body, timeout=timeout, follow_redirects=True) as response:
        yield response.status_code
        yield from map(str.encode, response.iter_lines())


async def request_with_async_httpx(url, body, timeout, module=httpx):
    async with (
        module.AsyncClient(timeout=timeout, follow_redirects=True) as client,
        client.stream("POST" if body else "GET", url, content=body) as response,
    ):
        yield response.status_code
        async for line in response.aiter_lines():
            yield line.encode()


def request_with_async_httpx2(url, body, timeout):
    return request_with_async_httpx(url, body, timeout, httpx2)


async def request_with_aiohttp(url, body, timeout):
    async with (
        aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(timeout)) as session,
        session.request("POST" if body else "GET", url, data=body) as response,
    ):
        yield response.status
        async for line in response.content:
            yield line.strip()


def split_lines(chunks):
    pending = b""
    for chunk in chunks:
        *lines, pending = (pending + chunk).split(b"\n")
        yield from lines


# The function, and the library's errors for a timeout and for a failure to connect.
CLIENTS = {
    "urllib": (request_with_urllib, TimeoutError, urllib.error.URLError),
    "urllib3": (request_with_urllib3, urllib3.exceptions.ReadTimeoutError, urllib3.exceptions.NewConnectionError),
    "requests": (request_with_requests, requests.ReadTimeout, requests.ConnectionError),
    "httpx": (request_with_httpx, httpx.ReadTimeout, httpx.ConnectError),
    "async-httpx": (request_with_async_httpx, httpx.ReadTimeout, httpx.ConnectError),
    "async-httpx2": (request_with_async_httpx2, httpx2.ReadTimeout, httpx2.ConnectError),
    "aiohttp": (request_with_aiohttp, TimeoutError, aiohttp.ClientConnectorError),
}


async def send_request(client, url, body=None, timeout=60):
    """A blocking client runs in a thread."""
    items = CLIENTS[client][0](url, body, timeout)
    if not hasattr(items, "__anext__"):
        return await asyncio.get_running_loop().run_in_executor(ThreadPoolExecutor(), list, items)
    async with aclosing(items):
        return [item async for item in items]


async def check_http_client(client, url, secure_url, closed_url):
    _, timeout_error, connection_error = CLIENTS[client]
    for base_url in (url, secure_url):
        status, line = await send_request(client, f"{base_url}/echo?a=%20b", b"body")
        assert (status, json.loads(line)) == (200, ["POST", "/echo?a=%20b", "body"])
    assert json.loads((await send_request(client, f"{url}/redirect"))[1]) == ["GET", "/echo", ""]
    lines = [b"%d" % index * 1000 for index in range(300)]
    assert await send_request(client, f"{url}/reflect", b"\n".join(lines) + b"\n") == [200, *lines]
    if client != "urllib":
        assert await send_request(client, f"{url}/gzip") == [200, b"compressed"]
        assert await send_request(client, f"{url}/missing") == [404]
    with assert_raises(timeout_error):
        await send_request(client, f"{url}/hang", timeout=0.05)
    with assert_raises(connection_error):
        await send_request(client, closed_url)


async def check_streaming(client, url):
    """The mock sends the second line only after the request that acknowledges the first."""
    items = CLIENTS[client][0](f"{url}/stream/{client}", None, 60)

    async def get_next_item():
        return await anext(items, None) if hasattr(items, "__anext__") else next(items, None)

    assert [await get_next_item(), await get_next_item()] == [200, b"first"]
    await send_request(client, f"{url}/acknowledge/{client}")
    assert [await get_next_item(), await get_next_item()] == [b"second", None]


async def wait_at_barrier(client, url, request_count):
    """The mock responds only when three requests are waiting."""
    return [x[0] for x in await asyncio.gather(*(send_request(client, f"{url}/barrier") for _ in range(request_count)))]


def check_connection_reuse_and_chunked_upload(url):
    with requests.Session() as session:
        assert session.head(f"{url}/missing").status_code == 404
        assert session.post(f"{url}/reflect", data=iter([b"a", b"bc"])).content == b"abc"
        assert session.get(f"{url}/gzip").content == b"compressed\n"
    assert httplib2.Http().request(f"{url}/reflect", "PUT", b"abc")[1] == b"abc"


def get_status(url):
    return requests.get(url).status_code
