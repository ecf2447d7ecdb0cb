"""`grant` and `revoke` with `--secret` and `--env`. No test here opens a connection."""

import json
import tomllib

import pytest

from harness import TOOLPEN_BINARY, Home, Json
from harness.terminal import run_in_pseudoterminal

TOKEN = "s3cret-token"


@pytest.fixture(autouse=True)
def add_hostile_plugin(home: Home) -> None:
    home.add_plugin("hostile")


def read_plugin_settings(home: Home) -> Json:
    settings = tomllib.loads(home.settings_path.read_text())["plugins"]["hostile"]
    return {key: value for key, value in settings.items() if key != "sha256"}


def read_guest_variables(home: Home) -> Json:
    return json.loads(home.run_command("call", "hostile_environment").text)["variables"]


def test_secret_is_stored_once_for_all_its_hosts(home: Home) -> None:
    home.env["TOKEN"] = TOKEN
    options = ["--secret", "TOKEN=a.example", "--secret", "TOKEN=b.example:8443"]
    output = home.run_command("grant", "hostile", *options, "--yes").text
    assert "have the secret TOKEN sent to b.example:8443" in output and TOKEN not in output
    hosts, path = ["a.example", "b.example:8443"], home.path / "secrets/hostile/TOKEN"
    secret = {"value": "${file:secrets/hostile/TOKEN}", "hosts": hosts}
    assert read_plugin_settings(home) == {"net": hosts, "secrets": {"TOKEN": secret}}
    assert (path.read_text(), path.stat().st_mode & 0o777) == (TOKEN, 0o600)

    del home.env["TOKEN"]
    assert home.run_command("grant", "hostile", "--secret", "TOKEN=c.example", "--yes").status == 0
    assert home.run_command("revoke", "hostile", "--secret", "TOKEN=a.example").status == 0
    assert read_plugin_settings(home)["secrets"]["TOKEN"] == {**secret, "hosts": ["b.example:8443", "c.example"]}
    assert path.read_text() == TOKEN
    assert home.run_command("grant", "hostile", "--token", "TOKEN", "--yes", input="replaced\r\n").status == 0
    assert path.read_text() == "replaced"
    assert home.run_command("revoke", "hostile", "--secret", "TOKEN").status == 0
    assert "secrets" not in read_plugin_settings(home) and not path.exists()
    assert read_guest_variables(home) == {}


def test_secret_is_prompted_for_without_its_variable(home: Home) -> None:
    result = run_in_pseudoterminal(
        home,
        "--wait",
        "--ctty",
        TOOLPEN_BINARY,
        "grant",
        "hostile",
        "--secret",
        "TOKEN=a.example",
        "--yes",
        input=f"{TOKEN}\n",
        program="setsid",
    )
    assert "The value of TOKEN" in result.text
    assert (home.path / "secrets/hostile/TOKEN").read_text() == TOKEN


def test_secret_does_not_narrow_a_wildcard(home: Home) -> None:
    home.write_settings('[plugins.hostile]\nnet = ["*"]')
    assert home.run_command("grant", "hostile", "--secret", "TOKEN=a.example", "--yes", input=TOKEN).status == 0
    assert read_plugin_settings(home)["net"] == ["*"]


def test_env_and_secret_replace_each_other(home: Home) -> None:
    home.env["TOKEN"] = TOKEN
    assert home.run_command("grant", "hostile", "--env", "TOKEN", "--env", "URL=a=${b}", "--yes").status == 0
    assert read_guest_variables(home) == {"TOKEN": TOKEN, "URL": "a=${b}"}
    assert TOKEN not in home.settings_path.read_text()
    assert home.run_command("grant", "hostile", "--secret", "TOKEN=a.example", "--yes").status == 0
    assert read_guest_variables(home)["TOKEN"].startswith("toolpen")
    assert home.run_command("grant", "hostile", "--env", "TOKEN=", "--yes").status == 0
    assert home.run_command("revoke", "hostile", "--env", "URL").status == 0
    assert read_guest_variables(home) == {"TOKEN": ""}
    assert not (home.path / "secrets/hostile").exists()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--secret", "TOKEN"], "--secret TOKEN=HOST"),
        (["--secret", f"TOKEN={TOKEN}"], "the host that receives the token"),
        (["--secret", f"{TOKEN}=a.example"], "a variable's name"),
        (["--secret", "TOKEN=*.example"], "only to named hosts"),
        (["--secret", "UNSET=a.example"], "UNSET has no value"),
        (["--secret", "LINES=a.example"], "line break"),
        (["--secret", "TOKEN=a.example", "--env", "TOKEN=x"], "both --env and --secret"),
        (["--tcp", "a.example"], "not one host and port"),
        (["--tcp", "*:5432"], "no wildcard"),
    ],
)
def test_invalid_option_names_the_remedy(home: Home, options: list[str], expected: str) -> None:
    home.env |= {"TOKEN": TOKEN, "LINES": "a\nb"}
    error = home.run_command("grant", "hostile", *options, "--yes").error
    assert expected in error and TOKEN not in error
    assert not home.settings_path.exists()


def test_variable_under_env_and_secrets_is_refused(home: Home) -> None:
    home.write_settings('[plugins.hostile]\nenv.KEY = "x"\nsecrets.KEY = { value = "y", hosts = ["a.example"] }')
    assert "KEY is under both `env` and `secrets`" in home.run_command("list").text


def test_inspect_and_list_show_who_holds_each_value(home: Home) -> None:
    home.write_settings(f"""
        [plugins.hostile]
        args = ["--url", "postgres://user:{TOKEN}@db.example/main"]
        tcp = ["db.example:5432"]
        env.PASSWORD = "{TOKEN}"
        secrets.KEY = {{ value = "{TOKEN}", hosts = ["a.example"] }}
    """)
    inspected, listed = home.run_command("inspect", "hostile").text, home.run_command("list").text
    lines = [" ".join(line.split()) for line in inspected.splitlines()]
    assert "args --url 'postgres://user:***@db.example/main'" in lines
    assert "open TCP connections to db.example:5432" in lines
    assert "read the variable PASSWORD it holds this value itself (env)" in lines
    assert "have the secret KEY sent to a.example, without holding it its variable holds a placeholder" in lines
    assert "tcp db.example:5432, secret KEY=a.example, env PASSWORD" in listed
    assert "hostile holds the value of PASSWORD itself" in listed
    assert TOKEN not in inspected + listed + home.run_command("list", "--json").text


def test_remove_deletes_arguments_and_secrets(home: Home) -> None:
    home.write_settings(f'[plugins.hostile]\nargs = ["postgres://user:{TOKEN}@db.example"]\ntimeout = "1m"')
    options = ["--secret", "TOKEN=a.example", "--tcp", "db.example:5432"]
    assert home.run_command("grant", "hostile", *options, "--yes", input=TOKEN).status == 0
    assert home.run_command("remove", "hostile").status == 0
    assert read_plugin_settings(home) == {"timeout": "1m"}
    assert not (home.path / "secrets/hostile").exists()
