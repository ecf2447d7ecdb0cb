// Every feature of the SDK. The Rust and Python scenario plugins have the same tools, except for those in library.ts.

import { asks, plugin } from "toolpen";
import "./host_imports.js";
import "./library.js";
import "./listing.js";
import "./values.js";

plugin({
  summary: "Shows every feature of the SDK.",
  version: "1.2.3",
  asks: [
    asks.writeFiles("to read and write the files that you name"),
    asks.host("api.example.com", "to fetch pages"),
    asks.header("api.example.com", "Authorization", "Bearer ", "to sign in"),
    asks.variable("SCENARIO_NAME", "to greet you"),
    asks.secret("SCENARIO_TOKEN", "to sign in"),
    asks.sampling("to summarise text"),
  ],
});
