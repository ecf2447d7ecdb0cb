"""Errors whose message is sent to the model unchanged. State the cause and the remedy."""


class Failed(Exception):
    """The call failed."""


class BadArguments(Failed):
    """The arguments are invalid, and the caller can correct them."""


class NotFound(Failed):
    """The requested item does not exist."""
