//! Searches GitHub, reads its files, and reads and writes its issues and pull requests.

mod api;
mod contents;
mod create;
mod cursor;
mod error_response;
mod issues;
mod rate_limit;
mod records;
mod search;

toolpen::plugin! {
    summary: "Searches GitHub, reads files, and reads, opens and comments on issues and pull requests.",
    asks: [
        toolpen::Ask::host("api.github.com", "to use GitHub's API"),
        toolpen::Ask::header("api.github.com", "Authorization", "Bearer ", "to act as you, with your GitHub token"),
    ],
}
