"""Uses each MCP feature of `server-everything` that a plain tool call does not show."""

import base64
import gzip
import json
import re

from harness import Json, RpcError, wait_until

from .connection import Connection
from .definition import ServerDefinition

_DOCUMENT_URI = "demo://resource/static/document/features.md"
_SIMULATED_LOG_PATTERN = re.compile(r"(\w+)[- ]level[- ]message")

# How long a notification may take, in seconds. The server repeats the simulated ones every 5 s.
_NOTIFICATION_TIMEOUT = 30


def build_client_options(server: ServerDefinition) -> Json:
    """Returns the options of a `Client` that declares roots, elicitation and sampling."""

    def answer_elicitation(params: Json) -> Json:
        form = {"content": {"name": "Ada Lovelace", "check": True, "integer": 36}}
        return {"action": "accept"} | ({} if params.get("mode") == "url" else form)

    def answer_sampling(params: Json) -> Json:
        text = f"A reply to: {params['messages'][0]['content']['text']}"
        return {
            "role": "assistant",
            "model": "mock",
            "stopReason": "endTurn",
            "content": {"type": "text", "text": text},
        }

    return {"roots": [server.directory / "first"], "elicit": answer_elicitation, "sample": answer_sampling}


def observe_features(connection: Connection, server: ServerDefinition, features: dict[str, Json]) -> None:
    """Adds to `features` what the client sees of each. A feature that fails is recorded as `{"error": …}`."""
    # In toolpen the server starts at its first call, and only then lists the tools that depend on the client.
    connection.call_tool("echo", {"message": "start"})
    for name, observe in _OBSERVERS.items():
        try:
            features[name] = _decode_blobs(observe(connection, server))
        except (AssertionError, LookupError, ValueError, RpcError) as error:
            features[name] = {"error": f"{type(error).__name__}: {str(error).split('; server log:')[0]}"}


def _observe_environment(connection: Connection, server: ServerDefinition) -> Json:
    """The other variables describe the machine, which the sandbox hides."""
    variables = json.loads(connection.call_tool("get-env")["content"][0]["text"])
    return {name: variables[name] for name in server.env}


def _observe_resources(connection: Connection, server: ServerDefinition) -> Json:
    resources = connection.client.list_resources()
    assert _DOCUMENT_URI in resources
    return {"listing": resources, "contents": {uri: connection.client.read_resource(uri) for uri in resources}}


def _observe_templates(connection: Connection, server: ServerDefinition) -> Json:
    templates = connection.client.list_resource_templates()
    uris = [re.sub(r"\{\w+\}", "7", template) for template in sorted(templates)]
    assert uris
    return {"listing": templates, "contents": [connection.client.read_resource(uri) for uri in uris]}


def _observe_resource_list_change(connection: Connection, server: ServerDefinition) -> Json:
    client = connection.client
    previous_count = len(client.get_notifications("resources/list_changed"))
    result = connection.call_tool("gzip-file-as-resource", {"name": "a.gz", "data": "https://example.com/a.txt"})
    uri = result["content"][0]["uri"]
    wait_until(lambda: len(client.get_notifications("resources/list_changed")) > previous_count, _NOTIFICATION_TIMEOUT)
    return {"result": result, "listing": client.list_resources()[uri], "contents": client.read_resource(uri)}


def _observe_subscriptions(connection: Connection, server: ServerDefinition) -> Json:
    client = connection.client
    client.request("resources/subscribe", {"uri": _DOCUMENT_URI})
    started = connection.call_tool("toggle-subscriber-updates")
    updates = wait_until(lambda: client.get_notifications("resources/updated"), _NOTIFICATION_TIMEOUT)
    stopped = connection.call_tool("toggle-subscriber-updates")
    client.request("resources/unsubscribe", {"uri": _DOCUMENT_URI})
    return [started, updates[0], stopped]


def _observe_prompts(connection: Connection, server: ServerDefinition) -> Json:
    arguments_by_prompt = {
        "simple-prompt": {},
        "args-prompt": {"city": "Zürich"},
        "completable-prompt": {"department": "Engineering", "name": "Alice"},
        "resource-prompt": {"resourceType": "Text", "resourceId": "3"},
    }
    listing = connection.client.list_prompts()
    assert len(listing) == len(arguments_by_prompt)
    return {
        name: {
            # No arguments and an empty list of them mean the same.
            "listing": {"arguments": []} | listing[connection.get_listed_name(name)] | {"name": name},
            "result": connection.client.request(
                "prompts/get", {"name": connection.get_listed_name(name), "arguments": arguments}
            ),
        }
        for name, arguments in arguments_by_prompt.items()
    }


def _observe_completion(connection: Connection, server: ServerDefinition) -> Json:
    prompt = {"type": "ref/prompt", "name": connection.get_listed_name("completable-prompt")}
    template = {"type": "ref/resource", "uri": "demo://resource/dynamic/text/{resourceId}"}
    requests = [
        {"ref": prompt, "argument": {"name": "department", "value": "S"}},
        {"ref": prompt, "argument": {"name": "name", "value": ""}, "context": {"arguments": {"department": "Sales"}}},
        {"ref": template, "argument": {"name": "resourceId", "value": "12"}},
    ]
    values = [connection.client.request("completion/complete", params)["completion"]["values"] for params in requests]
    assert all(values), f"an empty completion in {values}"
    return values


def _observe_progress(connection: Connection, server: ServerDefinition) -> Json:
    result = connection.call_tool("trigger-long-running-operation", {"duration": 1, "steps": 3}, {"progressToken": "p"})
    notifications = connection.client.get_notifications("progress")
    assert notifications, "no progress notification"
    return [result, notifications]


def _observe_logging(connection: Connection, server: ServerDefinition) -> Json:
    """The server picks a random level, so this checks that a message has the level that its text names."""
    client = connection.client
    client.request("logging/setLevel", {"level": "debug"})
    started = connection.call_tool("toggle-simulated-logging")

    def find_simulated_message() -> tuple[str, str] | None:
        for message in client.get_notifications("message"):
            if match := _SIMULATED_LOG_PATTERN.fullmatch(str(message["data"])):
                return message["level"], match[1].lower()
        return None

    level, level_in_text = wait_until(find_simulated_message, _NOTIFICATION_TIMEOUT)
    assert level == level_in_text, f"a message of level {level_in_text} arrived as {level}"
    return [started, connection.call_tool("toggle-simulated-logging")]


def _observe_roots(connection: Connection, server: ServerDefinition) -> Json:
    before = connection.call_tool("get-roots-list")
    assert "/first" in json.dumps(before), before
    second_root = server.directory / "second"
    connection.client.set_roots([second_root])

    def get_changed_roots() -> Json:
        result = connection.call_tool("get-roots-list")
        return result if second_root.as_uri() in json.dumps(result) else None

    return [before, wait_until(get_changed_roots, _NOTIFICATION_TIMEOUT)]


def _observe_elicitation(connection: Connection, server: ServerDefinition) -> Json:
    url_arguments = {"url": "https://example.com/sign-in", "elicitationId": "one"}
    results = [
        connection.call_tool("trigger-elicitation-request"),
        connection.call_tool("trigger-url-elicitation", url_arguments),
    ]
    # toolpen starts each question with the plugin's name, and may give a URL question an id of its own.
    requests = [
        {
            "mode": params.get("mode", "form"),
            "message": re.sub(rf"^Plugin {server.name} asks:\s", "", params["message"]),
            "subject": params.get("url") or params["requestedSchema"],
        }
        for params in connection.client.get_server_requests("elicitation/create")
    ]
    assert len(requests) == 2, f"{len(requests)} elicitation requests, and the results {results}"
    return [requests, results]


def _observe_sampling(connection: Connection, server: ServerDefinition) -> Json:
    result = connection.call_tool("trigger-sampling-request", {"prompt": "Say hello", "maxTokens": 20})
    requests = connection.client.get_server_requests("sampling/createMessage")
    assert requests, f"no sampling request, and the result {result}"
    return [[{key: value for key, value in params.items() if key != "_meta"} for params in requests], result]


def _observe_task(connection: Connection, server: ServerDefinition) -> Json:
    """Calls a tool that requires a task, in the way that its listing asks for."""
    client, name = connection.client, connection.get_listed_name("simulate-research-query")
    params = {"name": name, "arguments": {"topic": "tides"}}
    if client.list_tools()[name].get("execution", {}).get("taskSupport") == "required":
        task = client.request("tools/call", params | {"task": {}})["task"]
        result = client.request("tasks/result", {"taskId": task["taskId"]})
    else:
        result = client.request("tools/call", params)
    assert not result.get("isError"), result
    return result["content"]


def _decode_blobs(value: Json) -> Json:
    """Replaces each `blob` with its text, since it may contain the time, or come from another gzip encoder."""
    if isinstance(value, list):
        return [_decode_blobs(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "blob" in value:
        data = base64.b64decode(value["blob"])
        return value | {"blob": (gzip.decompress(data) if value["mimeType"] == "application/gzip" else data).decode()}
    return {key: _decode_blobs(item) for key, item in value.items()}


_OBSERVERS = {
    "environment": _observe_environment,
    "resources": _observe_resources,
    "templates": _observe_templates,
    "resource list change": _observe_resource_list_change,
    "subscriptions": _observe_subscriptions,
    "prompts": _observe_prompts,
    "completion": _observe_completion,
    "progress": _observe_progress,
    "logging": _observe_logging,
    "roots": _observe_roots,
    "elicitation": _observe_elicitation,
    "sampling": _observe_sampling,
    "task": _observe_task,
}
