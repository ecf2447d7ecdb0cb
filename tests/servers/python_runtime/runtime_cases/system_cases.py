import asyncio
import bz2
import ctypes
import fcntl
import mmap
import multiprocessing.managers
import os
import socket
import ssl
import subprocess
import sys
import tempfile
import time
from datetime import UTC, date, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import watchfiles

from .assertions import assert_raises

UNSUPPORTED_FEATURES = {
    "subprocess": lambda: subprocess.run(["git", "status"]),
    "async-subprocess": lambda: asyncio.create_subprocess_exec("git"),
    "system": lambda: os.system("git status"),
    "multiprocessing": lambda: multiprocessing.Process().start(),
    "ctypes": lambda: ctypes.CDLL("libc.so.6"),
    "bz2": lambda: bz2.compress(b""),
    "watchfiles": lambda: watchfiles.watch("."),
    "listen": lambda: socket.create_server(("127.0.0.1", 8000)),
}


async def use_unsupported_feature(name):
    """Hides the cause, as servers do."""
    try:
        await UNSUPPORTED_FEATURES[name]()
    except OSError:
        raise RuntimeError("something went wrong") from None


def describe_process():
    return [sys.argv[1:], os.environ["GREETING"], str(Path.cwd()), str(Path.home()), tempfile.gettempdir()]


def check_platform_probes():
    with assert_raises(FileNotFoundError, "node"):
        subprocess.run(["node", "-v"])
    assert (os.getppid(), mmap.PAGESIZE) == (0, 65536)


def check_local_time():
    """TZ is America/Los_Angeles."""
    moment = datetime(2024, 7, 1, 12, tzinfo=UTC)
    assert moment.astimezone().isoformat() == "2024-07-01T05:00:00-07:00"
    assert moment.astimezone(ZoneInfo("Asia/Tokyo")).hour == 21
    assert datetime.fromtimestamp(moment.timestamp()) == datetime(2024, 7, 1, 5)
    assert datetime(2024, 7, 1, 5).timestamp() == time.mktime((2024, 7, 1, 5, 0, 0, 0, 0, -1)) == moment.timestamp()
    assert date.fromtimestamp(0) == date(1969, 12, 31)
    assert time.strftime("%H %z %Z", time.localtime(0)) == "16 -0800 PST"
    assert (time.tzname, time.timezone) == (("PST", "PDT"), 8 * 3600)
    assert (datetime.now(UTC).replace(tzinfo=None) - datetime.now()).total_seconds() > 6 * 3600


def check_files():
    print("This must not corrupt the next message.", end="", flush=True)
    with Path(os.devnull).open("w") as null_device:
        null_device.write("text")
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "lock"
        with path.open("w") as second_file:
            with path.open("w") as first_file:
                fcntl.flock(first_file, fcntl.LOCK_EX)
                with assert_raises(BlockingIOError):
                    fcntl.flock(second_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            fcntl.flock(second_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    assert not path.exists()


async def check_sockets(port, tls_port, authority_pem, other_authority_pem):
    """Both ports echo one line."""
    context = ssl.create_default_context(cadata=authority_pem)
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(b"plain\n")
        assert connection.makefile("rb").read() == b"plain\n"
    with context.wrap_socket(socket.create_connection(("localhost", tls_port)), server_hostname="localhost") as secure:
        assert ("DNS", "localhost") in secure.getpeercert()["subjectAltName"]
        secure.sendall(b"secure\n")
        assert secure.makefile("rb").readline() == b"secure\n"
    line = b"x" * 300_000 + b"\n"
    for options in ({"port": port}, {"port": tls_port, "ssl": context}):
        reader, writer = await asyncio.open_connection("localhost", **options)
        writer.write(line)
        assert await reader.readexactly(len(line)) == line
        writer.close()
    with assert_raises(ssl.SSLCertVerificationError):
        await asyncio.open_connection("localhost", tls_port, ssl=ssl.create_default_context(cadata=other_authority_pem))


def connect_socket(port):
    socket.create_connection(("127.0.0.1", port)).close()
