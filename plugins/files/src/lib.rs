//! The tools of the reference filesystem server, with the same names and parameters, and some additions.

mod edit;
mod grep;
mod lines;
mod list;
mod media;
mod output;
mod paths;
mod range_arguments;
mod read;
mod resources;
mod search;
mod text;
mod unreadable;
mod walk;
mod write;

toolpen::plugin! {
    summary: "Reads, searches and edits the files in the open directories.",
    asks: [toolpen::Ask::write_files("to read and change the files that you name")],
}
