"""Helpers for the tests of the memory plugin."""

from harness import Client, Home, Json


def serve_memory_plugin(home: Home, *args: str, settings: str = "") -> Client:
    home.add_plugin("memory")
    home.write_settings(f'[plugins.memory]\nprefix = ""\n{settings}')
    return home.serve_stdio(*args)


def make_entity(name: str, *observations: str, kind: str = "person") -> Json:
    return {"name": name, "entityType": kind, "observations": list(observations)}


def make_relation(source: str, target: str, kind: str = "knows") -> Json:
    return {"from": source, "to": target, "relationType": kind}


SAMPLE_GRAPH = {
    "entities": [make_entity("Zoé", "likes tea"), make_entity("Bo")],
    "relations": [make_relation("Zoé", "Bo")],
}
