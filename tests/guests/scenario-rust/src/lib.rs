//! Every feature of the SDK, one tool each. The Python and JS scenario plugins offer the same.

mod imports;
mod listing;
mod values;

use toolpen::Ask;

toolpen::plugin! {
    summary: "Shows every feature of the SDK.",
    version: "1.2.3",
    asks: [
        Ask::write_files("to read and write the files that you name"),
        Ask::host("api.example.com", "to fetch pages"),
        Ask::header("api.example.com", "Authorization", "Bearer ", "to sign in"),
        Ask::variable("SCENARIO_NAME", "to greet you"),
        Ask::secret("SCENARIO_TOKEN", "to sign in"),
        Ask::sampling("to summarise text"),
    ],
}
