"""Permission requests for `plugin(asks=[...])`. Each takes a `reason`, such as "to read your notes"."""

from toolpen_wit.exports import about

Ask = about.Ask


def read_files(reason: str) -> Ask:
    return Ask(about.Right_ReadFiles(), reason)


def write_files(reason: str) -> Ask:
    """Includes read access."""
    return Ask(about.Right_WriteFiles(), reason)


def host(pattern: str, reason: str) -> Ask:
    """`pattern` is `host`, `*.domain`, `host:port`, or `*` for every public address."""
    return Ask(about.Right_Host(pattern), reason)


def header(host: str, name: str, prefix: str, reason: str) -> Ask:
    """A secret header that toolpen adds to requests, so that the plugin never sees it. `prefix` precedes the secret."""
    return Ask(about.Right_Header(about.Header(host, name, prefix)), reason)


def variable(name: str, reason: str) -> Ask:
    """An environment variable."""
    return Ask(about.Right_Variable(about.Variable(name, False)), reason)


def secret(name: str, reason: str) -> Ask:
    """An environment variable that `toolpen grant` reads without echo and stores under `secrets/`."""
    return Ask(about.Right_Variable(about.Variable(name, True)), reason)


def sampling(reason: str) -> Ask:
    """Permission to use the client's model through `client.sample`."""
    return Ask(about.Right_Sampling(), reason)
