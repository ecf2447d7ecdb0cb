"""Resources, prompts, completion, and lists that change."""

from typing import Annotated

import toolpen
from toolpen import complete, prompt, resource, store, tool


@resource("scenario://text", title="Text", mime_type="text/plain")
def text() -> str:
    """A fixed text."""
    return "Some text."


@resource("scenario://bytes", name="bytes", mime_type="application/octet-stream")
def read_bytes() -> bytes:
    """Fixed bytes."""
    return bytes([7, 8, 9])


@resource("scenario://data")
def data() -> dict[str, int]:
    """Fixed JSON."""
    return {"count": 3}


@resource("scenario://notes/{title}", mime_type="text/plain")
def note(title: str) -> str:
    """A stored note."""
    if (stored_note := store.get(f"note:{title}")) is None:
        raise toolpen.NotFound(f"There is no note {title}.")
    return stored_note


@tool
def save_note(title: str, text: str) -> None:
    """Stores a note and notifies its subscribers."""
    store.set(f"note:{title}", text)
    toolpen.resource_changed(f"scenario://notes/{title}")


@complete(note, "title")
def complete_title(typed: str) -> list[str]:
    return [key.removeprefix("note:") for key in store.keys() if key.startswith(f"note:{typed}")]  # noqa: SIM118


@prompt(title="Visit")
def visit(city: Annotated[str, "Where to go."], country: str | None = None) -> str:
    """Asks about a city."""
    return f"Tell me about {city}, {country}." if country else f"Tell me about {city}."


@complete(visit, "city")
def complete_city(typed: str, context: dict[str, str]) -> list[str]:
    countries = {"Paris": "France", "Parma": "Italy", "Rome": "Italy"}
    return [
        city
        for city, city_country in countries.items()
        if city.startswith(typed) and context.get("country", city_country) == city_country
    ]


@prompt
def conversation() -> list[toolpen.Message]:
    """A conversation with a picture."""
    return [toolpen.user(toolpen.image(bytes([1, 2, 3]), "image/png")), toolpen.assistant("A fine picture.")]


def is_unlocked() -> bool:
    return store.get("unlocked", False)


@tool
def unlock() -> None:
    """Enables the hidden tool, resource and prompt."""
    store.set("unlocked", True)
    toolpen.list_changed()


@tool(when=is_unlocked)
@resource("scenario://hidden", when=is_unlocked)
@prompt(when=is_unlocked)
def hidden() -> str:
    """Listed once unlocked."""
    return "Found."
