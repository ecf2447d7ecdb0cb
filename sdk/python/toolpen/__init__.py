"""Write a toolpen plugin as ordinary Python functions.

Top-level code runs once, at build time. Each call then starts from that state, in a fresh instance.
"""

from . import asks, client, files, http, store
from ._content import Content, Message, PromptResult, ToolResult, assistant, audio, embedded, image, link, text, user
from ._declare import complete, plugin, prompt, resource, tool
from ._errors import BadArguments, Failed, NotFound
from ._report import list_changed, log, progress, resource_changed

__all__ = [
    "BadArguments",
    "Content",
    "Failed",
    "Message",
    "NotFound",
    "PromptResult",
    "ToolResult",
    "asks",
    "assistant",
    "audio",
    "client",
    "complete",
    "embedded",
    "files",
    "http",
    "image",
    "link",
    "list_changed",
    "log",
    "plugin",
    "progress",
    "prompt",
    "resource",
    "resource_changed",
    "store",
    "text",
    "tool",
    "user",
]
