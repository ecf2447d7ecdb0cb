"""Starts a real, empty database server on loopback."""

import socket
import subprocess
from pathlib import Path

from harness import Home, wait_until

from .definition import DATABASE_PORTS, Database
from .installation import get_program_path

# PostgreSQL refuses to run as root, which is the only user in the corpus's namespace.
_RUN_AS_OTHER_USER = ["unshare", "--map-user=65534", "--map-group=65534"]

_POSTGRESQL_FIXTURE = """\
CREATE TABLE cities (id integer PRIMARY KEY, name text, area numeric, founded timestamptz, tags jsonb);
INSERT INTO cities VALUES (1, 'Zürich', 87.88, '1218-01-01Z', '["lake"]'), (2, '東京', 2194.07, NULL, '[]');
"""


def start_database(home: Home, database: Database) -> None:
    """Returns when the server accepts connections. It runs until `home` exits."""
    port, data_directory = DATABASE_PORTS[database], home.scratch_directory / database
    command: list[str | Path]
    if database == "postgresql":
        command = _initialize_postgresql(home, data_directory)
        command += ["-p", str(port), "-h", "127.0.0.1", "-k", ""]
    else:
        data_directory.mkdir()
        command = [get_program_path("mongodb", "mongod"), "--dbpath", data_directory, "--nounixsocket"]
        command += ["--port", str(port), "--bind_ip", "127.0.0.1"]
    log_path = home.scratch_directory / f"{database}.log"
    log_file = home.enter_context(log_path.open("w"))
    process = home.enter_context(subprocess.Popen(command, stdout=log_file, stderr=log_file))
    home.callback(process.terminate)

    def is_ready() -> bool:
        assert process.poll() is None, f"{database} exited:\n{log_path.read_text()[-2000:]}"
        if database == "postgresql":
            return "ready to accept connections" in log_path.read_text()
        with socket.socket() as connection:
            return connection.connect_ex(("127.0.0.1", port)) == 0

    wait_until(is_ready)


def _initialize_postgresql(home: Home, data_directory: Path) -> list[str | Path]:
    """Creates the user `corpus`, who logs in with SCRAM, and the table `cities`. Returns the server's command."""
    password_path = home.scratch_directory / "password"
    password_path.write_text("fake-password")
    options = ["--username=corpus", f"--pwfile={password_path}", "--auth=scram-sha-256", "--encoding=UTF8"]
    initdb = get_program_path("postgresql", "initdb")
    subprocess.run(
        [*_RUN_AS_OTHER_USER, initdb, *options, "--no-locale", "--no-sync", data_directory],
        check=True,
        stdout=subprocess.DEVNULL,
    )
    command: list[str | Path] = [*_RUN_AS_OTHER_USER, get_program_path("postgresql", "postgres")]
    subprocess.run(
        [*command, "--single", "-D", data_directory, "postgres"],
        input=_POSTGRESQL_FIXTURE.encode(),
        check=True,
        capture_output=True,
    )
    return [*command, "-D", data_directory]
