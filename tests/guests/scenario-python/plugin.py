"""Shows every feature of the SDK.

The Rust and JS scenario plugins have the same tools, except for those in `library`.
"""

import host_imports  # noqa: F401
import library  # noqa: F401
import listing  # noqa: F401
import values  # noqa: F401
from toolpen import asks, plugin

plugin(
    version="1.2.3",
    asks=[
        asks.write_files("to read and write the files that you name"),
        asks.host("api.example.com", "to fetch pages"),
        asks.header("api.example.com", "Authorization", "Bearer ", "to sign in"),
        asks.variable("SCENARIO_NAME", "to greet you"),
        asks.secret("SCENARIO_TOKEN", "to sign in"),
        asks.sampling("to summarise text"),
    ],
)
