"""Tools that use the host's imports: notifications, files, HTTP, the store and the client."""

import os
import random
import time
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import toolpen
from toolpen import client, files, http, store, tool


@tool
def work(steps: int) -> str:
    """Reports each of its steps as progress."""
    for step in range(1, steps + 1):
        toolpen.progress(step, steps, f"step {step}")
    return "done"


@tool
def log(message: str) -> str:
    """Logs a message at the levels debug and warning, and prints it."""
    toolpen.log("debug", message)
    toolpen.log("warning", message)
    print(message)
    return "logged"


@tool
def surroundings() -> dict[str, Any]:
    """Returns the time in seconds, a random number below 1, and the variable SCENARIO_NAME."""
    return {"time": time.time(), "random": random.random(), "name": os.environ.get("SCENARIO_NAME")}


@tool
def folders() -> list[files.Folder]:
    """Lists the open directories."""
    return files.folders()


@tool
def locate(path: str) -> str:
    """Makes a path absolute."""
    return str(files.locate(path))


@tool
def read(path: str) -> str:
    """Returns a file's bytes in hexadecimal."""
    return files.read(path).hex()


@tool
def read_text(path: str) -> str:
    """Returns a file's text."""
    return files.read_text(path)


@tool
def write(path: str, text: str) -> None:
    """Replaces a file's text."""
    files.write(path, text)


@tool(name="list")
def list_directory(path: str) -> str:
    """Lists a directory, one name per line, with `/` after each subdirectory."""
    return "\n".join(name + "/" * (kind == "folder") for name, kind in files.list(path))


@tool
def fetch(
    url: str, method: str | None = None, headers: dict[str, str] | None = None, body: str | None = None
) -> dict[str, Any]:
    """Sends an HTTP request."""
    response = http.fetch(url, method=method, headers=headers, body=body)
    return {
        "status": response.status,
        "url": response.url,
        "type": response.headers.get("content-type"),
        "text": response.text(),
    }


@tool
def store_get(key: str) -> dict[str, Any]:
    """Returns `{"value": …}`, which is null for a key that is not stored."""
    return {"value": store.get(key)}


@tool
def store_set(key: str, value: str) -> None:
    """Stores a string."""
    store.set(key, value)


@tool
def store_delete(key: str) -> None:
    """Deletes a key."""
    store.delete(key)


@tool
def store_keys() -> list[str]:
    """Lists the keys."""
    return store.keys()


@tool
def store_append(key: str, item: str) -> int:
    """Appends to a stored list, and returns its new length."""
    return len(store.update(key, lambda items: [*(items or []), item]))


@tool
def store_increment(key: str, delta: int) -> int:
    """Adds to a counter."""
    return store.increment(key, delta)


@tool
def can() -> dict[str, bool]:
    """Returns the kinds of question that the client supports."""
    return {ability: client.can(ability) for ability in ("form", "url", "sampling", "roots")}


@dataclass
class Order:
    name: Annotated[str, "Who it is for."]
    size: Literal["small", "large"]
    count: int | None = None


@tool
def ask_form() -> str:
    """Takes an order by form, as in "2 large for Ada"."""
    reply = client.ask_form("order", "What would you like?", Order)
    return f"{order.count or 1} {order.size} for {order.name}" if (order := reply.value) else reply.action


@tool
def ask_url(url: str) -> str:
    """Asks the user to open a URL."""
    return client.ask_url("visit", "Please sign in.", url).action


@tool
def sample(question: str) -> str:
    """Asks the client's model, and returns "MODEL: ANSWER"."""
    answer = client.sample("answer", question, system_prompt="Be brief.", max_tokens=50)
    return f"{answer.model}: {answer.text}"


@tool
def sample_both(first: str, second: str) -> str:
    """Asks the client's model two questions in one round, and returns one answer per line."""
    answers = client.together(lambda: client.sample("first", first), lambda: client.sample("second", second))
    return "\n".join(answer.text for answer in answers)


@tool
def roots() -> list[str]:
    """Lists the URIs of the client's roots."""
    return [root.uri for root in client.roots()]
